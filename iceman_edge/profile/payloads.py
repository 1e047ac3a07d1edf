"""Learns what a message carries: each byte's habits, a rolling counter and a multiplexer."""

import numpy as np

from iceman_edge.profile.tables import RULE

MAX_PAGES = 16

_NO_HABIT = 255
_STEP_MARGIN = 4
_LEAP_MARGIN = 16
_LEAST_FRAMES = 8
_LEAST_COUNTS = 48
_SAMPLE = 4096
# A counter's shift and width in bits, widest first.
_COUNTER_FIELDS = [(0, 8), *((k, bits) for bits in (6, 5, 4, 3, 2) for k in range(9 - bits))]
_SELECTOR_MASKS = (0x01, 0x03, 0xC0, 0x07, 0x0F, 0xF0, 0xFF)


def steps(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far each byte moved, modulo 256."""
    return np.minimum(after - before, before - after)


def learn_rules(payloads: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """One rule per byte. `stretch` numbers the unbroken stretch of traffic of each payload."""
    rules = np.zeros(payloads.shape[1], RULE)
    if len(payloads) < _LEAST_FRAMES:
        rules["high"], rules["step"], rules["leap"] = 255, 128, _NO_HABIT
        return rules
    columns = np.ascontiguousarray(payloads.T)
    largest = (steps(columns[:, :-1], columns[:, 1:]) * (np.diff(stretch) == 0)).max(axis=1)
    largest = largest.astype(np.int32)
    rules["low"], rules["high"] = columns.min(axis=1), columns.max(axis=1)
    rules["step"] = np.minimum(2 * largest + _STEP_MARGIN, 128)
    # A byte that has crossed its range in small steps measures something, and will leave that
    # range in small steps; so does one that takes the carry from a neighbour. One that never
    # moved, or moves in leaps, shows nothing of the kind.
    span = rules["high"] - rules["low"]
    wraps = np.pad(span >= 192, 1)
    carried = (largest == 1) & (wraps[:-2] | wraps[2:])
    smooth = (largest > 0) & (span >= 4 * largest) | carried
    rules["leap"] = np.where(smooth, np.minimum(rules["step"] + _LEAP_MARGIN, 255), _NO_HABIT)
    rules["constant_mask"] = ~np.bitwise_or.reduce(columns ^ columns[:, :1], axis=1)
    rules["constant_bits"] = columns[:, 0] & rules["constant_mask"]
    return rules


def find_counter(before: np.ndarray, after: np.ndarray) -> tuple[int, int, int, int, int]:
    """The byte, shift, mask, step and modulus of a field that counts in every pair of payloads."""
    if len(before) >= _LEAST_COUNTS:
        restless = np.flatnonzero((before != after).all(axis=0))
        for shift, bits in _COUNTER_FIELDS:
            mask = (1 << bits) - 1
            for byte in restless:
                old, new = ((p[:, byte] >> shift & mask).astype(np.int16) for p in (before, after))
                # AUTOSAR's first end-to-end profile skips the highest value.
                for modulus in (mask + 1, mask):
                    step = int(new[0] - old[0]) % modulus
                    wraps = old.min() == 0 and old.max() == modulus - 1
                    if step and wraps and ((old + step) % modulus == new).all():
                        return int(byte), shift, mask, step, modulus
    return 0, 0, 0, 0, 0


def find_multiplexer(payloads: np.ndarray) -> tuple[int, int]:
    """The byte and mask of a field that chooses what the other bytes mean; mask 0 if none does."""
    sample = payloads[:_SAMPLE]
    if len(sample) < _LEAST_COUNTS:
        return 0, 0
    moves = steps(sample[:-1], sample[1:])
    unrest = moves.mean(axis=0)
    best, most_calmed = (0, 0), 1
    if (unrest > 2 * _STEP_MARGIN).sum() <= most_calmed:
        return best
    for mask in _SELECTOR_MASKS:
        for byte in np.flatnonzero((moves > 0).mean(axis=0) > 0.5):
            selector = sample[:, byte] & mask
            counts = np.bincount(selector)
            counts = counts[counts > 0]
            if not 2 <= len(counts) <= MAX_PAGES or counts.min() < _LEAST_FRAMES:
                continue
            if not _cycles(selector):
                continue
            paged = sample[np.argsort(selector, kind="stable")]
            within = steps(paged[:-1], paged[1:])[np.diff(np.sort(selector)) == 0].mean(axis=0)
            calmed = (unrest > 2 * _STEP_MARGIN) & (8 * within < unrest)
            calmed[byte] = False
            # One calmed byte is most often a checksum that follows a counter.
            if calmed.sum() > most_calmed:
                best, most_calmed = (int(byte), mask), int(calmed.sum())
    return best


def _cycles(selector: np.ndarray) -> bool:
    """Whether each value all but settles the next one."""
    pairs = np.bincount(selector[:-1].astype(np.intp) << 8 | selector[1:], minlength=1 << 16)
    return bool(pairs.reshape(256, 256).max(axis=1).sum() >= 0.95 * (len(selector) - 1))
