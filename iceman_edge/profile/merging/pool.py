"""The tables of the signal checks, in a form in which rows can be added and left out."""

from dataclasses import dataclass

import numpy as np

from iceman_edge.checks.check import Tables
from iceman_edge.checks.signals.catalogue import owners_of
from iceman_edge.checks.traffic import firsts
from iceman_edge.profile.merging.merger import rows_in_runs
from iceman_edge.signals.learning import Lack


@dataclass(eq=False)
class Pool:
    """Rows in any order. `messages` has each field's, and `targets` each relation's signal."""

    fields: np.ndarray
    signals: np.ndarray
    relations: np.ndarray
    terms: np.ndarray
    messages: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, tables: Tables, places: np.ndarray | None = None) -> "Pool":
        """A copy, in which the messages have the numbers that `places` gives them."""
        places = np.arange(len(tables.messages)) if places is None else places
        own = (tables.fields, tables.signals, tables.relations, tables.terms)
        fields, signals, relations, terms = (table.copy() for table in own)
        messages = places.repeat(tables.messages["fields"])
        return cls(fields, signals, relations, terms, messages, owners_of(tables)[1])

    def __add__(self, other: "Pool") -> "Pool":
        both = Pool(*map(np.append, vars(self).values(), vars(other).values()))
        both.signals["field"][len(self.signals) :] += len(self.fields)
        both.relations["first_term"][len(self.relations) :] += len(self.terms)
        for column in (both.targets, both.relations["gate"]):
            column[len(self.relations) :] += len(self.signals)
        for side in ("first", "second"):
            both.terms[side][len(self.terms) :] += len(self.signals)
        return both

    def renumber(self, numbers: np.ndarray) -> None:
        """Make relations speak of signal `numbers[s]` where they spoke of `s`."""
        self.targets = numbers[self.targets]
        self.relations["gate"] = numbers[self.relations["gate"]] * self.relations["gated"]
        self.terms["first"] = numbers[self.terms["first"]]
        self.terms["second"] = numbers[self.terms["second"]] * self.terms["product"]

    def reads(self) -> tuple[np.ndarray, np.ndarray]:
        """Each reading of a witness: the relation that reads, and the witness."""
        relations = self.relations
        terms = self.terms[rows_in_runs(relations["first_term"], relations["terms"])]
        owners = np.arange(len(relations)).repeat(relations["terms"])
        products, gated = terms["product"] > 0, np.flatnonzero(relations["gated"])
        return (
            np.concatenate([owners, owners[products], gated]),
            np.concatenate([terms["first"], terms["second"][products], relations["gate"][gated]]),
        )

    def involving(self, signals: np.ndarray) -> np.ndarray:
        """Which relations have one of these signals, as their target or as a witness."""
        readers, witnesses = self.reads()
        involved = signals[self.targets]
        involved[readers[signals[witnesses]]] = True
        return involved

    def keep_relations(self, kept: np.ndarray) -> None:
        """A witness's credit shrinks with the demand, so that one that stops is missed as soon."""
        readers, witnesses = self.reads()
        rates = 1 / np.maximum(self.signals["period"][self.targets[readers]], 1)
        before, after, reads = (
            np.bincount(witnesses, weights, len(self.signals))
            for weights in (rates, rates * kept[readers], kept[readers])
        )
        share = np.divide(after, before, out=np.zeros(len(before)), where=before > 0)
        self.signals["credit"] = np.maximum(np.round(self.signals["credit"] * share), reads)
        self.relations, self.targets = self.relations[kept], self.targets[kept]

    def needed(self) -> np.ndarray:
        """The signals that are checked, or are witnesses."""
        needed = self.fields["rate_lack"][self.signals["field"]] == 0
        needed[self.targets] = needed[self.reads()[1]] = True
        return needed

    def install(self, tables: Tables, listed: np.ndarray | bool = True) -> None:
        """Write the signals that are needed, their fields and the `listed` ones. This spends it."""
        self._say_what_is_on()
        rows = np.flatnonzero(self.needed())
        fields = np.flatnonzero(
            np.isin(range(len(self.fields)), self.signals["field"][rows]) | listed
        )
        fields = fields[np.argsort(self.messages[fields], kind="stable")]
        numbers = _inverse(fields, len(self.fields))[self.signals["field"]]
        rows = rows[np.argsort(numbers[rows], kind="stable")]
        self.renumber(_inverse(rows, len(self.signals)))
        tables.fields, tables.signals = self.fields[fields], self.signals[rows]
        tables.signals["field"] = numbers[rows]
        tables.relations = relations = self.relations[np.argsort(self.targets, kind="stable")]
        tables.terms = self.terms[rows_in_runs(relations["first_term"], relations["terms"])]
        relations["first_term"] = firsts(relations["terms"])
        for owners, first, length, own in (
            (tables.messages, "first_field", "fields", self.messages[fields]),
            (tables.messages, "first_signal", "signals", self.messages[fields][numbers[rows]]),
            (tables.signals, "first_relation", "relations", self.targets),
        ):
            owners[length] = np.bincount(own, minlength=len(owners))
            owners[first] = firsts(owners[length])

    def _say_what_is_on(self) -> None:
        """A field's checks against witnesses are those of its relations."""
        fields = self.signals["field"][self.targets]
        for check in ("agreement_lack", "frozen_lack"):
            lacks = self.fields[check]
            lacks[lacks == Lack.NONE], lacks[fields] = Lack.WITNESS, max(Lack)
            np.minimum.at(lacks, fields, self.relations[check])


def _inverse(rows: np.ndarray, count: int) -> np.ndarray:
    places = np.zeros(count, np.intp)
    places[rows] = range(len(rows))
    return places
