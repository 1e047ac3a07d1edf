"""Which incident each flagged frame of a channel belongs to.

One cause should be one incident, and yet an open incident must hide nothing. So IDs that appear
together share one, a pool, which takes further IDs only while it keeps spreading. And a frame
leaves its incident for a new one if it fails a further check, if the rate surges, or if its ID
stands out from its pool. Two IDs whose signals contradict each other are one incident too.
"""

from typing import Any, NamedTuple

import numpy as np

from iceman_edge.checks.check import DISPUTE, EXCUSED, VISIT
from iceman_edge.checks.findings import UNKNOWN_ID
from iceman_edge.checks.passing import borrowed
from iceman_edge.frames import SECOND
from iceman_edge.jit import inline, kernel, wide
from iceman_edge.levels import ATTACK, EVASION, LIKELY_FALSE_ALARM, NAMES

QUIET = 2 * SECOND  # an incident ends after this long without a flagged frame
SUBJECT_QUIET = 5 * SECOND  # or this long, if it has a subject: a tester's session lasts as long
VISIT_QUIET = 300 * SECOND  # or this long, if that is a visit: a person is at work
AT_ONCE = 25_000  # any IDs that start within this share an incident
TOGETHER = 250_000  # and so do unknown ones within this
WINDOW = 500_000  # rates are counts in this; the first one shows what an incident is like
SURGE = 8  # times the usual rate
MANY_IDS = 4  # so many make a pool wide: like fuzzing, it may then hit any ID in any way
PERSISTENT = 12  # frames by which an ID is compared with the rest of its pool
MOST_LISTED = 128  # IDs of one incident
MOST_OPEN = 64  # further incidents share one for each level

OPENED, SURGED, JOINED, CLOSED = range(4)

_NONE = -1
_CELLS = 2048  # one for each 11-bit ID


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, "i8") for name in names])


_SLOT = _record(
    *("level", "serial", "subject", "checks"),  # the level is 0 in a free slot
    *("start", "last", "count"),
    # IDs: how many are listed, whether any is not, and about how many there are in all.
    *("listed", "unlisted", "variety", "formats", "wide"),
    *("grown", "reach"),  # when the last ID joined, and for how long after it another may
    *("window", "recent", "usual", "first_rate"),
)
# One ID's frames in one pool, since the pool's count was `mark`.
_CELL = _record("serial", "id", "count", "mark")
# No slot from `top` on is open. `streak` counts lone frames of new IDs, up to that in `latest`.
_BOOK = _record("top", "serial", "latest", "streak")

Slot = Any


class Groups(NamedTuple):
    """A channel's state, which has a fixed size."""

    slots: np.ndarray
    ids: np.ndarray
    cells: np.ndarray
    book: np.ndarray


def new_groups() -> Groups:
    slots = MOST_OPEN + len(NAMES) - 1
    ids = np.zeros((slots, MOST_LISTED), np.int64)
    return Groups(np.zeros(slots, _SLOT), ids, np.zeros(_CELLS, _CELL), np.zeros(1, _BOOK))


def has_ended(subject: int, last: int, now: int) -> bool:
    return abs(now - last) > (
        VISIT_QUIET if subject & VISIT else SUBJECT_QUIET if subject else QUIET
    )


_has_ended = inline(has_ended)


@inline
def _is_spreading(slot: Slot, now: int) -> bool:
    return abs(now - slot.grown) < slot.reach


@inline
def _takes_level(slot: Slot, level: int, now: int) -> bool:
    fuzzing = slot.wide > 0 and _is_spreading(slot, now)
    return slot.level == level or (fuzzing and 0 < slot.level < LIKELY_FALSE_ALARM)


@inline
def _lists(ids: np.ndarray, at: int, count: int, key: int) -> bool:
    found = False
    for place in range(count):
        found |= ids[np.uintp(at), np.uintp(place)] == key
    return found


@inline
def _holder(
    slots: np.ndarray, ids: np.ndarray, top: int, now: int, level: int, key: int, subject: int
) -> int:
    """The newest incident of a subject or an ID. One of its own goes before a pool."""
    found, best = _NONE, 0
    for at in range(top):
        slot = slots[at]
        rank = slot.serial + (1 << 60 if slot.listed == 1 and not subject else 0)
        fits = rank > best and slot.subject == subject and _takes_level(slot, level, now)
        if fits and (subject > 0 or _lists(ids, at, slot.listed, key)):
            found, best = at, rank
    return found


@inline
def _prolongs(slots: np.ndarray, ids: np.ndarray, top: int, now: int, key: int) -> bool:
    """What was urgent before a circumstance began is still that incident."""
    for level in (ATTACK, EVASION):
        at = _holder(slots, ids, top, now, level, key, 0)
        if at != _NONE:
            slots[at].last, slots[at].count = now, slots[at].count + 1
            return True
    return False


@inline
def _opponent(
    slots: np.ndarray, ids: np.ndarray, top: int, now: int, level: int, witness: int, checks: int
) -> int:
    """The incident of a frame's witness, if that is about signals too."""
    at = _NONE if witness == _NONE else _holder(slots, ids, top, now, level, witness, 0)
    return at if at != _NONE and slots[at].checks & checks > 0 else _NONE


@inline
def _pool(slots: np.ndarray, book: Any, now: int, level: int, key: int, checks: int) -> int:
    """The incident that a new ID joins, if any."""
    for at in range(book.top):
        slot = slots[at]
        if _is_spreading(slot, now) and _takes_level(slot, level, now):
            alike = slot.checks & checks & UNKNOWN_ID > 0 or abs(now - slot.grown) <= AT_ONCE
            if slot.formats >> (key >> 31) & 1 > 0 if slot.wide else alike:
                return at
    # Slow fuzzing shows only as one lone frame after another.
    slot = slots[book.latest]
    soon = abs(now - slot.start) <= (QUIET if slot.checks & checks & UNKNOWN_ID else TOGETHER)
    lone = slot.level == level and slot.count == 1 and slot.reach > 0
    book.streak = book.streak + 1 if lone and soon else 1
    if book.streak < MANY_IDS:
        return _NONE
    slot.wide = 1
    return book.latest


@inline
def _surges(slot: Slot, now: int) -> bool:
    """Count a frame. The usual rate fades in a lull, and never rises above the first."""
    if abs(now - slot.window) >= WINDOW:
        slot.first_rate = slot.first_rate or slot.recent
        for _ in range(abs(now - slot.window) // WINDOW):
            slot.usual = slot.usual * 7 >> 3
        slot.usual = min(max(slot.usual, slot.recent), slot.first_rate)
        slot.window, slot.recent = now, 0
    slot.recent += 1
    if not 0 < SURGE * slot.usual < slot.recent:
        return False
    slot.usual = slot.first_rate = SURGE * slot.usual
    return True


@inline
def _stands_out(slot: Slot, cells: np.ndarray, key: int, checks: int) -> bool:
    """Count a frame of a pool. Of two IDs that share a cell, the more frequent one keeps it."""
    cell = cells[(key ^ key >> 11 ^ key >> 22) & _CELLS - 1]
    if cell.serial != slot.serial:
        cell.serial, cell.count, slot.variety = slot.serial, 0, min(slot.variety + 1, _CELLS)
    if cell.count and cell.id != key:
        cell.count -= 1
        return False
    if not cell.count:
        cell.id, cell.mark = key, slot.count
    cell.count += 1
    if cell.count < (PERSISTENT if slot.wide or checks & UNKNOWN_ID else 2):
        return False
    own, cell.count = cell.count, 0
    others, peers = slot.count + 1 - cell.mark - own, max(slot.variety, slot.listed) - 1
    # A known ID that is flagged again, beside few others, was no bystander.
    return own < PERSISTENT or own * peers > SURGE * others


@inline
def _free(slots: np.ndarray, level: int) -> int:
    at = 0
    while at < MOST_OPEN and slots[at].level:
        at += 1
    return at if at < MOST_OPEN else MOST_OPEN + level - 1


@inline
def _open(slot: Slot, serial: int, now: int, level: int, subject: int) -> None:
    slot.level, slot.serial, slot.subject = level, serial, subject
    slot.start = slot.window = slot.grown = now
    slot.count = slot.checks = slot.listed = slot.unlisted = slot.variety = 0
    slot.formats = slot.wide = slot.reach = slot.usual = slot.first_rate = 0
    slot.recent = 1


@kernel
def group(
    all_slots: np.ndarray,
    all_ids: np.ndarray,
    all_cells: np.ndarray,
    books: np.ndarray,
    clock: np.ndarray,
    levels: np.ndarray,
    keys: np.ndarray,
    checks: np.ndarray,
    subjects: np.ndarray,
) -> list[tuple[int, int, int, int, int]]:
    """Takes `Groups` field by field, which is several times as quick for a single frame.

    An event has its slot, and then the row, or for CLOSED `last`, `count` and `unlisted`.
    """
    (slots, ids, cells), book = borrowed((all_slots, all_ids, all_cells)), books[0]
    events = [(0, 0, 0, 0, 0) for _ in range(0)]
    for row in range(len(clock)):
        now, level, key, subject = clock[row], wide(levels[row]), keys[row], subjects[row]
        witness, subject = (subject - DISPUTE, 0) if subject >= DISPUTE else (_NONE, subject)
        top = 0
        for at in range(book.top):
            slot = slots[at]
            if slot.level and _has_ended(slot.subject, slot.last, now):
                events.append((CLOSED, at, slot.last, slot.count, slot.unlisted))
                slot.level = 0
            top = at + 1 if slot.level else top
        book.top = top

        if subject & EXCUSED and _prolongs(slots, ids, top, now, key):
            continue
        at = holder = _holder(slots, ids, top, now, level, key, subject)
        opponent = _opponent(slots, ids, top, now, level, witness, checks[row])
        at = opponent if at == _NONE else at
        if at == _NONE and not subject:
            at = _pool(slots, book, now, level, key, checks[row])
        was, surged, leaves = at, False, at == _NONE
        if not leaves:
            slot = slots[at]
            surged = leaves = _surges(slot, now)
            settled = abs(now - slot.start) > WINDOW and not (
                slot.wide > 0 and _is_spreading(slot, now)
            )
            leaves |= settled and checks[row] & ~slot.checks > 0
            leaves &= subject & VISIT == 0
            slot.checks |= checks[row]
            if not subject and (slot.wide > 0 or (key != ids[at, 0] and at != opponent)):
                leaves |= _stands_out(slot, cells, key, checks[row])
        if leaves:
            at = _free(slots, level)
        slot = slots[at]
        if not slot.level:
            book.serial, book.top = book.serial + 1, max(top, at + 1)
            _open(slot, book.serial, now, level, subject if at < MOST_OPEN else 0)
            events.append((SURGED if surged else OPENED, at, row, 0, 0))
            if was == _NONE and not subject:
                book.latest, slot.reach = at, TOGETHER
            elif was != _NONE and (subject > 0 or slots[was].listed == 1):
                slot.checks, slot.recent = slots[was].checks, slots[was].recent

        is_new = holder == _NONE and not leaves
        if is_new or not _lists(ids, at, slot.listed, key):
            if slot.listed == MOST_LISTED:
                slot.unlisted = 1
            else:
                if slot.listed:
                    events.append((JOINED, at, row, 0, 0))
                ids[at, slot.listed] = key
                slot.listed += 1
            slot.formats |= 1 << (key >> 31)
            if slot.reach:
                slot.wide |= slot.listed >= MANY_IDS
                slot.grown, slot.reach = now, min(max(4 * abs(now - slot.start), TOGETHER), QUIET)
        slot.last, slot.count, slot.checks = now, slot.count + 1, slot.checks | checks[row]
    return events
