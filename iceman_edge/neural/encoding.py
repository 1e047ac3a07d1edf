"""Between a table's records and a network's inputs.

A record is a float32 row: the numeric columns, then the index of a word for each of the others.
An input row is the numeric columns scaled to 0..1, then the words one-hot. A word that training
never saw sets no input.
"""

from dataclasses import dataclass

import numpy as np

from iceman_edge.errors import InputError
from iceman_edge.flows.table import FlowTable

CONTINUOUS = -1
MAX_DECIMALS = 3
MAX_INPUTS = 4096


@dataclass(frozen=True)
class Encoding:
    numeric: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    # Per numeric column: its range in training, and how many decimals it was written with.
    low: np.ndarray
    high: np.ndarray
    decimals: np.ndarray
    logarithmic: bool

    @classmethod
    def learn(cls, table: FlowTable, logarithmic: bool) -> "Encoding":
        numeric = tuple(name for name in table.columns if name not in table.categories)
        categories = {name: tuple(words) for name, words in table.categories.items()}
        numbers = table.aligned(numeric, {}).values
        decimals = np.full(len(numeric), CONTINUOUS, np.int8)
        for places in range(MAX_DECIMALS, -1, -1):
            decimals[(_round(numbers, np.array(places)) == numbers).all(axis=0)] = places
        low, high = numbers.min(axis=0), numbers.max(axis=0)
        encoding = cls(numeric, categories, low, high, decimals, logarithmic)
        if not (high > low).any():
            raise InputError("no column of numbers varies, so an attacker has nothing to change")
        if encoding.width > MAX_INPUTS:
            raise InputError(
                f"the numbers and words make {encoding.width:,} inputs, and the limit is"
                f" {MAX_INPUTS:,}; leave some out with --ignore-columns"
            )
        return encoding

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categories)

    @property
    def owners(self) -> np.ndarray:
        """For each input, the index of the column that it comes from."""
        widths = [1] * len(self.numeric) + [len(values) for values in self.categories.values()]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def width(self) -> int:
        return len(self.owners)

    def records(self, table: FlowTable) -> np.ndarray:
        return table.aligned(self.columns, self.categories).values

    def encode(self, records: np.ndarray) -> np.ndarray:
        inputs = np.zeros((len(records), self.width), np.float32)
        start = len(self.numeric)
        inputs[:, :start] = self.scale(records)
        for column, values in enumerate(self.categories.values(), start):
            known = np.flatnonzero(records[:, column] < len(values))
            inputs[known, start + records[known, column].astype(np.intp)] = 1
            start += len(values)
        return inputs

    def scale(self, records: np.ndarray) -> np.ndarray:
        """The numeric inputs. A value outside the training range counts as the nearer end."""
        low, span = self._range()
        scaled = (self._squeeze(records[:, : len(self.numeric)]) - low) / np.where(span, span, 1)
        return np.clip(scaled, 0, span > 0).astype(np.float32)

    def moved(self, records: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        """The records with these numeric inputs. A cell that did not move keeps its exact value."""
        low, span = self._range()
        numbers = low + np.clip(scaled, 0, 1) * span
        if self.logarithmic:
            numbers = np.sign(numbers) * np.expm1(np.abs(numbers))
        result = records.copy()
        numbers = np.clip(numbers, self.low, self.high)
        np.copyto(result[:, : len(self.numeric)], numbers, where=scaled != self.scale(records))
        return result

    def rounded(self, records: np.ndarray) -> np.ndarray:
        """The nearest valid records: counts are whole, and rates have their usual decimals."""
        result = records.copy()
        numbers = result[:, : len(self.numeric)]
        np.copyto(numbers, _round(numbers, self.decimals), where=self.decimals != CONTINUOUS)
        return result

    def invalid(self, records: np.ndarray) -> np.ndarray:
        return (self.rounded(records) != records).any(axis=1)

    def box(self, records: np.ndarray, budget: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest valid records whose numeric inputs are within `budget`."""
        scaled = self.scale(records)
        low, high = self.moved(records, scaled - budget), self.moved(records, scaled + budget)
        return self.valid_box(records, low, high)

    def valid_box(
        self, records: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Shrink the box around each record until its corners are valid, or the record itself."""
        step = np.zeros(records.shape[1], np.float32)
        step[: len(self.numeric)] = 10.0 ** -self.decimals.astype(np.float32)
        least, greatest = self.rounded(low), self.rounded(high)
        least = self.rounded(least + step * (least < low))
        greatest = self.rounded(greatest - step * (greatest > high))
        return np.minimum(least, records), np.maximum(greatest, records)

    def _squeeze(self, numbers: np.ndarray) -> np.ndarray:
        wide = numbers.astype(np.float64)
        return np.sign(wide) * np.log1p(np.abs(wide)) if self.logarithmic else wide

    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        low = self._squeeze(self.low)
        return low, self._squeeze(self.high) - low


def _round(numbers: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    unit = 10.0 ** decimals.astype(np.float64)
    return (np.rint(numbers * unit) / unit).astype(np.float32)
