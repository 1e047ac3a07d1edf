"""Lines up the rows of an old profile's tables with those of a draft, and merges their columns."""

import numpy as np

from iceman_edge.checks import registry
from iceman_edge.checks.check import Check, Tables
from iceman_edge.checks.registry import COLUMNS, RUNS
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.profile.keys import message_keys

NEW = -1  # the origin of a row that the old tables lack

_LAYOUT = {(run.owner, name) for run in RUNS.values() for name in (run.first, run.length)}


def rows_in_runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.sum()) + np.repeat(starts - firsts(lengths), lengths)


class Merger:
    """`places` has each old message's row in the draft. `sent` is each message's new traffic, from
    before any protocol withheld it.
    """

    def __init__(self, old: Tables, draft: Draft, traffic: Traffic) -> None:
        self.old, self.draft, self.traffic, self.sent = old, draft, traffic, [*traffic.messages]
        self.places = np.searchsorted(message_keys(draft.messages), message_keys(old.messages))
        self._origins = {"messages": np.full(len(draft.messages), NEW)}
        self._origins["messages"][self.places] = range(len(self.places))

    def origin(self, table: str) -> np.ndarray:
        """Each row's old row. Unless `align` said otherwise, it has the same place in its run."""
        if table in self._origins:
            return self._origins[table]
        rows = len(getattr(self.draft, table))
        if table not in RUNS:
            same = rows == len(getattr(self.old, table))
            return np.arange(rows) if same else np.full(rows, NEW)
        run = RUNS[table]
        lengths, past = getattr(self.draft, run.owner)[run.length], self.past(run.owner)
        places = rows_in_runs(np.zeros_like(lengths), lengths)
        within = places < past[run.length].repeat(lengths)
        return np.where(within, past[run.first].repeat(lengths) + places, NEW)

    def align(self, table: str, origins: np.ndarray) -> None:
        self._origins[table] = origins

    def past(self, table: str) -> np.ndarray:
        """The old row for each row of the draft; a blank one where there is none."""
        return np.append(getattr(self.old, table), registry.blank(table, 1))[self.origin(table)]

    def learn(self, check: Check) -> None:
        """A check that takes a yardstick from the traffic finds the old one in its column."""
        for table in {"messages", "channels"} & check.columns.keys():
            for name, column in check.columns[table].items():
                if column.merge not in (None, np.add) and not column.in_c:
                    getattr(self.draft, table)[name] = self.past(table)[name]
        # A message that a protocol now judges has no frames left, but keeps its rules.
        for index, width in enumerate(self.past("messages")["width"].tolist()):
            if (sent := self.traffic.messages[index]).data.shape[1] < width:
                self.traffic.messages[index] = sent._replace(data=np.zeros((0, width), np.uint8))
        if check.learn:
            check.learn(self.draft, self.traffic)

    def refine(self, check: Check) -> None:
        """What it leaves as it was holds the old observations already."""
        if check.refine:
            before = {table: getattr(self.draft, table).copy() for table in check.columns}
            check.refine(self.draft, self.traffic)
            self.merge(check, before)

    def merge(self, check: Check, since: dict[str, np.ndarray] | None = None) -> None:
        for table, columns in check.columns.items():
            rows, past = getattr(self.draft, table), self.past(table)
            for name, column in columns.items():
                if not column.merge:
                    continue
                known = self.origin(table) != NEW
                if since and len(since[table]) == len(rows):
                    known &= rows[name] != since[table][name]
                merged = column.merge(rows[name].astype(np.int64), past[name])
                rows[name][known] = np.minimum(merged, column.most)[known]

    def keep(self, check: Check, kept: np.ndarray | bool = True) -> None:
        """Put the check's old structure in place of the new, in the `kept` messages that have one.

        That is its columns of `messages`, and its runs of rows without observations.
        """
        kept, past = kept & (self.origin("messages") != NEW), self.past("messages")
        for name, column in check.columns.get("messages", {}).items():
            if not column.merge and ("messages", name) not in _LAYOUT:
                self.draft.messages[name][kept] = past[name][kept]
        for table, run in check.runs.items():
            if table in COLUMNS and not any(column.merge for column in COLUMNS[table].values()):
                self._keep_run(table, kept if run.owner == "messages" else None)

    def _keep_run(self, table: str, kept: np.ndarray | None) -> None:
        run, old = RUNS[table], getattr(self.old, table)
        owners, past = getattr(self.draft, run.owner), self.past(run.owner)
        kept = self.origin(run.owner) != NEW if kept is None else kept
        starts = np.where(kept, past[run.first], len(old) + owners[run.first])
        lengths = np.where(kept, past[run.length], owners[run.length])
        rows = rows_in_runs(starts, lengths)
        setattr(self.draft, table, np.append(old, getattr(self.draft, table))[rows])
        owners[run.first], owners[run.length] = firsts(lengths), lengths
        self.align(table, np.where(rows < len(old), rows, NEW))
