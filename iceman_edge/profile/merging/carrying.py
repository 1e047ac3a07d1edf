"""Keeps the checks of old signals that the sample does not show, and so cannot give again."""

import numpy as np

from iceman_edge.checks.check import Tables
from iceman_edge.profile.merging.pool import Pool
from iceman_edge.signals.fields import chain_from
from iceman_edge.signals.learning import Lack

_REFUTED = (Lack.CYCLES, Lack.STEPS)


def carry_over(tables: Tables, old: Pool) -> None:
    """`tables` have the signals that were just found."""
    found, hidden = Pool.of(tables), old.signals["sampled"] == 0
    shared = _overlaps(old, found)
    related = shared[:, found.signals["field"][found.targets]].sum(axis=1) > 0
    old.keep_relations(old.involving(hidden) & ~related[old.signals["field"][old.targets]])
    settled = shared[:, np.isin(found.fields["rate_lack"], (Lack.NONE, *_REFUTED))].sum(axis=1) > 0
    settled[old.signals["field"][~hidden]] = True
    for check in ("rate_lack", "range_lack"):
        old.fields[check][settled] = Lack.MOVEMENT
    kept = np.isin(range(len(old.fields)), old.signals["field"][old.needed()])
    (old + found).install(tables, np.append(kept, ~shared[kept].any(axis=0)))


def _overlaps(one: Pool, other: Pool) -> np.ndarray:
    """For each field of one and each of the other, whether they share a bit of some frame."""

    def bits(field: np.void) -> set[int]:
        return set(chain_from(field["lowest_bit"], field["width"], field["big_endian"]))

    masks = one.fields["page_mask"][:, None] & other.fields["page_mask"]
    shared = one.messages[:, None] == other.messages
    shared &= (one.fields["page"][:, None] ^ other.fields["page"]) & masks == 0
    for a, b in np.argwhere(shared).tolist():
        shared[a, b] = not bits(one.fields[a]).isdisjoint(bits(other.fields[b]))
    return np.asarray(shared)
