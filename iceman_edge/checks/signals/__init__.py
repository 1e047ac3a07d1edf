"""Each signal's rate of change, its range, and its agreement with its witnesses."""

from iceman_edge.checks.check import Check
from iceman_edge.checks.signals import bounds, following, learning, records, sentences

CHECK = Check(
    "signals",
    version=1,
    features={
        "signal_jump": "a signal that moved faster than it can",
        "signal_range": "a signal far outside its range",
        "signal_mismatch": "a signal that its witnesses contradict",
        "signal_frozen": "a signal that stands still while its witnesses move",
        "signal_duration": "how long a signal has disagreed with its witnesses",
    },
    columns=records.COLUMNS,
    runs=records.RUNS,
    state=records.STATE,
    # Of the frame's worst signal, for its sentence.
    notes=("signal_weight", "signal", "signal_relation", "signal_before", "signal_implied"),
    flags=("witness_agrees",),
    learn=learning.learn,
    derive=learning.derive,
    is_valid=learning.is_valid,
    measure=following.measure,
    reads=bounds.reads,
    narrow=bounds.narrow,
    describe=sentences.describe,
    why_off=sentences.why_off,
    optional=True,
    c_bytes=1500,
)
