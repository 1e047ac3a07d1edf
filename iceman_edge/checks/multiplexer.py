"""Which page a frame is of. A message has one for each value of its multiplexer.

Its first page serves every value that has none of its own.
"""

from collections.abc import Iterator

import numpy as np

from iceman_edge.checks.check import (
    NEVER,
    Check,
    Column,
    Frame,
    Payload,
    Payloads,
    Readings,
    Run,
    State,
    States,
    Tables,
)
from iceman_edge.checks.traffic import Draft, Sent, Traffic, firsts
from iceman_edge.jit import inline, inner, wide

MAX_PAGES = 16

_RESTLESS = 8  # a byte's mean step
_LEAST_FRAMES, _LEAST_PER_PAGE = 48, 8
_SAMPLE = 4096
_SELECTOR_MASKS = (0x01, 0x03, 0xC0, 0x07, 0x0F, 0xF0, 0xFF)


def steps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far each byte moved, modulo 256."""
    return np.minimum(after - before, before - after)


def is_declared(sent: Sent) -> bool:
    byte, mask = sent.declared.multiplexer if sent.declared else (0, 0)
    return mask > 0 and byte < sent.data.shape[1]


def learn(tables: Draft, traffic: Traffic) -> None:
    values = []
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        declared = sent.declared and is_declared(sent) and sent.declared.multiplexer
        message["mux_byte"], message["mux_mask"] = byte, mask = declared or _find(sent.data)
        own = np.unique(sent.data[:, byte] & mask)[:MAX_PAGES].tolist() if mask else []
        message["pages"] = 1 + len(own)
        values += [0, *own]
    tables.messages["first_page"] = firsts(tables.messages["pages"])
    tables.create("pages", len(values))["mux_value"] = values


def paged(tables: Draft, traffic: Traffic) -> Iterator[tuple[np.void, Sent, np.ndarray | slice]]:
    """Each page, its message's frames, and which of them it has."""
    for message, sent in zip(tables.messages, traffic.messages, strict=True):
        first, *others = tables.pages[message["first_page"] :][: message["pages"]]
        yield first, sent, slice(0 if message["mux_mask"] else None)
        for page in others:
            selector = sent.data[:, message["mux_byte"]] & message["mux_mask"]
            yield page, sent, selector == page["mux_value"]


def _find(payloads: np.ndarray) -> tuple[int, int]:
    """The byte and mask of a field that chooses what the other bytes mean; mask 0 if none does."""
    sample = payloads[:_SAMPLE]
    if len(sample) < _LEAST_FRAMES:
        return 0, 0
    moves = steps(sample[:-1], sample[1:])
    across = moves.mean(axis=0)
    best, most_calmed = (0, 0), 1
    if (across > _RESTLESS).sum() <= most_calmed:
        return best
    for mask in _SELECTOR_MASKS:
        for byte in np.flatnonzero((moves > 0).mean(axis=0) > 0.5):
            selector = sample[:, byte] & mask
            counts = np.bincount(selector)
            counts = counts[counts > 0]
            if not 2 <= len(counts) <= MAX_PAGES or counts.min() < _LEAST_PER_PAGE:
                continue
            if not is_cycle(selector):
                continue
            by_page = sample[np.argsort(selector, kind="stable")]
            within = steps(by_page[:-1], by_page[1:])[np.diff(np.sort(selector)) == 0].mean(axis=0)
            calmed = (across > _RESTLESS) & (8 * within < across)
            calmed[byte] = False
            # One calmed byte is most often a checksum that follows a counter.
            if calmed.sum() > most_calmed:
                best, most_calmed = (int(byte), mask), int(calmed.sum())
    return best


def is_cycle(selector: np.ndarray, share: float = 0.95) -> bool:
    """Whether each value all but settles the next one."""
    pairs = np.bincount(selector[:-1].astype(np.intp) << 8 | selector[1:], minlength=1 << 16)
    return bool(pairs.reshape(256, 256).max(axis=1).sum() >= share * (len(selector) - 1))


@inline
def page_of(message: np.record, pages: np.ndarray, selector: int) -> int:
    """The page for a value of the multiplexer's byte."""
    for page in range(message.first_page + 1, message.first_page + message.pages):
        if pages[page].mux_value == selector & message.mux_mask:
            return page
    return message.first_page


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    message = tables.messages[frame.message]
    frame.page = page_of(message, tables.pages, payload[message.mux_byte])


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    """The frame can be of any page from the one side's to the other's that `may_be_of` admits."""
    message = tables.messages[frames[0].message]
    frames[0].page, reach = NEVER, 0
    for selector in range(wide(payloads[0][message.mux_byte]), payloads[1][message.mux_byte] + 1):
        page = page_of(message, tables.pages, selector)
        frames[0].page, frames[1].page = min(frames[0].page, page), max(frames[1].page, page)
        reach |= 1 << page - message.first_page
    frames[0].pages_in_reach = reach >> frames[0].page - message.first_page


@inner
def may_be_of(frames: Readings, page: int) -> bool:
    return frames[0].pages_in_reach >> page - frames[0].page & 1 != 0


def within_width(tables: Tables, column: str) -> bool:
    """Whether a column of `messages` names a byte that is tracked."""
    return (tables.messages[column] < np.maximum(tables.messages["width"], 1)).all()


CHECK = Check(
    "multiplexer",
    version=1,
    columns={
        "messages": {
            "mux_byte": Column(),
            "mux_mask": Column(hex=True),  # 0 without a multiplexer
            "first_page": Column(NEVER),
            "pages": Column(MAX_PAGES + 1),
        },
        "pages": {"mux_value": Column(hex=True)},
    },
    runs={"pages": Run("messages", "first_page", "pages")},
    notes=("page",),
    learn=learn,
    is_valid=lambda tables: within_width(tables, "mux_byte") and tables.messages["pages"].all(),
    measure=measure,
    bound=bound,
    bound_notes=("pages_in_reach",),
    c_bytes=150,
)
