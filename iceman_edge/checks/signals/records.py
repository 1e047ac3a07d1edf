"""The tables and the state of the signal checks.

Values are readings: see `signals.series.Series`. Lengths of time are counted in a signal's own
frames, so that nothing here needs a clock.
"""

from iceman_edge.checks.check import NEVER, Column, Run, Slot
from iceman_edge.frames import FD_BYTES
from iceman_edge.signals.learning import Lack
from iceman_edge.signals.relations import MAX_LAG

MAX_READING = 0xFFFF
MAX_RUN = 0x1FFF  # frames
MAX_AGE = 255
MAX_TERM = 1 << 20
ZERO_OFFSET = 1 << 22  # stands for an offset of 0, so that sums stay unsigned
OFF = MAX_READING  # as a band

_MOST_BITS = 8 * FD_BYTES
_READING, _BYTE, _LACK = Column(MAX_READING), Column(FD_BYTES - 1), Column(max(Lack), in_c=False)


def _described(most: int) -> Column:
    return Column(most, in_c=False)


COLUMNS = {
    "messages": {
        "first_field": _described(NEVER),
        "fields": _described(MAX_READING),
        "first_signal": Column(NEVER),
        "signals": Column(MAX_READING),
    },
    # Every signal that was found or declared, whether it is followed or not.
    "fields": {
        "lowest_bit": _described(_MOST_BITS - 1),
        "width": _described(_MOST_BITS),
        "spare": _described(_MOST_BITS),  # bits above it that never changed, and are read with it
        "big_endian": _described(1),
        "signed": _described(1),
        "page": _described(255),
        "page_mask": _described(255),
        "declared": _described(MAX_READING),  # 1 + its place among the message's signals in the DBC
        **dict.fromkeys(("rate_lack", "range_lack", "frozen_lack", "agreement_lack"), _LACK),
    },
    # Those that are checked, or are witnesses.
    "signals": {
        "field": _described(NEVER),
        "dropped": _described(_MOST_BITS),  # low bits of the field that a reading leaves out
        "period": _described(NEVER),
        "sampled": _described(1),  # whether the profile's sample shows it
        # It is in the frames whose multiplexer byte, under this mask, is `page`.
        "page": Column(hex=True),
        "page_mask": Column(hex=True),
        # reading = ((the three bytes >> shift) + bias) & mask
        **dict.fromkeys(("low_byte", "middle_byte", "high_byte"), _BYTE),
        "shift": Column(7),
        "bias": Column(MAX_READING, hex=True),
        "mask": Column(MAX_READING, hex=True),
        "zero": _READING,  # what terms count from
        "low": _READING,
        "high": _READING,
        "usual_span": _described(MAX_READING),
        "largest_step": _described(MAX_READING),
        "unavailable": Column(MAX_READING, hex=True),  # the reading that stands for "no value"
        "longest_unavailable": _described(NEVER),
        "lapses": Column(1),  # whether that may begin while the message runs
        "unavailable_run": Column(MAX_RUN),  # for how many frames it may last; MAX_RUN for ever
        "scale": Column(14 << 16),  # turns a distance into a grade, with 16 bits of fraction
        "period_shift": Column(30),  # a gap, shifted by this, is at least the frames that it held
        "slope": _READING,  # how far it may move in a frame; 0 if its rate is not checked
        "step": _READING,  # and this much more, however many frames have passed
        "margin": _READING,  # how far it may leave `low` to `high`; 0 if its range is not checked
        "credit": _READING,  # how often one reading may serve as a witness
        "first_relation": Column(NEVER),
        "relations": Column(),  # of which the first whose gate is open applies
        "lag": Column(MAX_LAG),  # what they imply passes through a filter of 1 << lag frames
        "patience": Column(MAX_RUN),  # frames of disagreement that are ordinary
        "time_scale": Column(MAX_READING),  # turns further ones into a grade; 12 bits of fraction
    },
    "relations": {
        "gated": Column(1),
        "gate": Column(NEVER),  # a signal, such as the gear
        "gate_reading": _READING,
        "magnitude": Column(1),  # whether it predicts only the distance from zero
        "first_term": Column(NEVER),
        "terms": Column(2),
        "offset": Column(2 * ZERO_OFFSET),
        # The extremes and the median of what it implied in training.
        "low": _READING,
        "high": _READING,
        "rest": _READING,
        "spread": Column(),  # bands widen by so many sixteenths of the distance from `rest`
        "error": _described(MAX_READING),
        "unanswered": _described(MAX_READING),
        "agreement_lack": _LACK,
        "frozen_lack": _LACK,
        "band": _READING,
        "frozen_band": _READING,  # how far the witnesses may move while the signal stands still
    },
    # A term's size is (min(first * second >> product_shift, MAX_READING) * gain) >> gain_shift.
    "terms": {
        "first": Column(NEVER),
        "second": Column(NEVER),
        "product": Column(1),  # without it, `second` counts as 1
        "first_magnitude": Column(1),
        "second_magnitude": Column(1),
        "negative": Column(1),
        "product_shift": Column(31),
        "gain": _READING,
        "gain_shift": Column(31),
    },
}
RUNS = {
    "fields": Run("messages", "first_field", "fields"),
    "signals": Run("messages", "first_signal", "signals"),
    "relations": Run("signals", "first_relation", "relations"),
    "terms": Run("relations", "first_term", "terms"),
}
STATE = {
    "signals": {
        "latest": Slot(MAX_READING),
        "verdict": Slot(3),  # what `measure` made of the latest reading
        "accepted": Slot(MAX_READING),  # the last that was no jump, and did not look injected
        "age": Slot(MAX_AGE),  # 1 + the frames since then; 0 before the first
        "credit": Slot(MAX_READING),  # 0 while it cannot serve as a witness
        "unavailable": Slot(MAX_RUN),  # frames in a row
        "followed": Slot(1),  # whether a relation applied to the latest reading
        "implied": Slot(0xFFFFFF),  # by that, after the filter, with 8 bits of fraction
        "anchor": Slot(MAX_READING),  # what was implied when the reading last changed
        "dissent": Slot(MAX_READING),  # 2 more for a frame that disagrees, 1 less for any other
    }
}
