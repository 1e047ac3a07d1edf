"""Takes over the signals and relations that new traffic shows, where the old ones leave room.

The old traffic can no longer be asked whether they hold. So unless the new outweighs it, a relation
is only followed until later traffic confirms it, and a rate must have been observed before. Traffic
that is short beside the old adds a check only where bits move that never did.
"""

import numpy as np

from iceman_edge.checks.registry import COLUMNS
from iceman_edge.checks.signals.records import MAX_READING
from iceman_edge.profile.merging.merger import merge_rows
from iceman_edge.profile.merging.pool import Pool
from iceman_edge.signals.fields import chain_from
from iceman_edge.signals.learning import Lack

_READING = ["low_byte", "middle_byte", "high_byte", "shift", "mask", "bias", "page"]
# Of all the frames that a message has had. Training holds out as much as the first.
_TELLING_SHARE, _OUTWEIGHING_SHARE = 0.2, 0.5
_OF_RATE = ("rate_lack", "range_lack")


def adopt(old: Pool, found: Pool, shares: np.ndarray) -> tuple[Pool, np.ndarray]:
    """Both as one, and which of the fields to list. `shares` is the part of each message's frames
    that is new.
    """
    shared, covers, within = _compared(found, old)
    trusted = shares[found.messages] >= _OUTWEIGHING_SHARE
    telling = (shares[found.messages] >= _TELLING_SHARE) | ~within.any(axis=1)
    # A short capture shows only the low bits of a number, and perhaps not its sign.
    whole = trusted | (covers | ~shared).all(axis=1)
    related = shared[:, old.signals["field"][old.targets]].sum(axis=1) > 0
    own = found.signals["field"]
    wanted = ~related[own[found.targets]] & found.involving(telling[own])
    found.keep_relations(wanted & ~found.involving(~whole[own]))
    sure = ~found.involving(~trusted[own])
    found.relations["agreement_lack"][~sure] = Lack.CLOSENESS
    found.relations["frozen_lack"][~sure] = Lack.MOVEMENT

    twins = shared[own][:, old.signals["field"]]
    twins &= found.signals[_READING][:, None] == old.signals[_READING]
    for row, twin in np.argwhere(twins).tolist():
        found.count_from(row, int(old.signals["zero"][twin]))
    twins &= found.signals["zero"][:, None] == old.signals["zero"]
    lacks = old.fields["rate_lack"]
    free = ~((shared & (lacks == 0)) | (within & np.isin(lacks, (Lack.CYCLES, Lack.STEPS)))).any(1)
    free &= trusted | telling & np.isin(range(len(free)), own[twins.any(axis=1)])
    for check in _OF_RATE:
        found.fields[check][~free & (found.fields[check] == 0)] = Lack.MOVEMENT

    pool, numbers = old + found, np.arange(len(old.signals) + len(found.signals))
    listed = whole & ~within.any(axis=1)
    for row in np.flatnonzero(found.needed()).tolist():
        listed[own[row]] = not twins[row].any()
        if twins[row].any():
            numbers[len(old.signals) + row] = twin = int(twins[row].argmax())
            _unite(pool, twin, len(old.signals) + row)
    pool.renumber(numbers)
    return pool, np.append(~shared[listed].any(axis=0), listed)


def _unite(pool: Pool, row: int, twin: int) -> None:
    """Give a signal what was observed of another with the same reading, and its checks."""
    signal, other = pool.signals[row], pool.signals[twin]
    for name in (name for name, column in COLUMNS["signals"].items() if column.merge):
        if name not in ("longest_unavailable", "lapses"):  # of a reading that may differ
            signal[name] = merge_rows("signals", name, signal[name], other[name])
    signal["credit"] = min(signal["credit"] + other["credit"], MAX_READING)
    if twin in pool.targets:
        signal["lag"] = other["lag"]
    field, spare = pool.fields[signal["field"]], pool.fields[other["field"]]
    for check in _OF_RATE:
        field[check], spare[check] = field[check] * (spare[check] > 0), Lack.MOVEMENT


def _compared(new: Pool, old: Pool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each new field and each old one: whether they share a bit of one frame, whether the new
    can read every value of the old, and whether the old holds all bits of the new.
    """

    def bits(field: np.void, spare: int = 0) -> set[int]:
        return set(chain_from(field["lowest_bit"], field["width"] + spare, field["big_endian"]))

    masks = new.fields["page_mask"][:, None] & old.fields["page_mask"]
    shared = new.messages[:, None] == old.messages
    shared &= (new.fields["page"][:, None] ^ old.fields["page"]) & masks == 0
    covers, within = np.zeros((2, *shared.shape), bool)
    for a, b in np.argwhere(shared).tolist():
        ours, theirs = new.fields[a], old.fields[b]
        shared[a, b] = not bits(ours).isdisjoint(bits(theirs))
        covers[a, b] = (
            bits(ours, ours["spare"]) >= bits(theirs) and ours["signed"] >= theirs["signed"]
        )
        within[a, b] = bits(ours) <= bits(theirs) and ours["signed"] <= theirs["signed"]
    return shared, covers, within
