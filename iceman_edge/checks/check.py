"""What a check declares. `registry` makes records, kernels, file sections and C of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from iceman_edge.jit import inner

MOST = 15  # no feature is larger
NO_MESSAGE = -1
NEVER = 2**31 - 1
VISIT = 1 << 30  # in a `subject`: it is one incident through long pauses and changes of pace
EXCUSED = 1 << 29  # in a `subject`: it is a circumstance, which makes the frame level 3
DISPUTE = 1 << 32  # in a `subject`: the rest is the key of an ID whose signal contradicts the frame

# `registry` makes these two named tuples of record arrays, each with one field for each table.
Tables: TypeAlias = Any
State: TypeAlias = Any
# All that is known of one frame: its header, its features and the checks' notes. Any check may set
# the note `subject` above 0: flagged frames with one subject are one incident, whatever their IDs.
Frame: TypeAlias = Any
Payload = np.ndarray
# On intervals, everything is a pair: the least and the most that it can be.
Pair = tuple[int, int]
States = tuple[State, State]
Readings = tuple[Frame, Frame]
Payloads = tuple[Payload, Payload]

Step = Callable[[Tables, State, Frame, Payload], None]
Bound = Callable[[Tables, States, Readings, Payloads], None]


class Boxes(NamedTuple):
    """The bounds of a whole capture's features, as records, and what they were made from."""

    frames: Any
    indices: np.ndarray
    reach: Any
    low: np.ndarray
    high: np.ndarray
    tracked: np.ndarray
    takes_slot: np.ndarray  # whatever the attacker does


class Column(NamedTuple):
    """An int32 from 0 to `most`. `default` must leave the check off: old files are filled with it.

    An observation has the ufunc that merges it with the same one from other captures.
    """

    most: int = 255
    default: int = 0
    merge: np.ufunc | None = None
    in_c: bool = True
    hex: bool = False
    rare: bool = False  # left out of the C where every row has 0


def observed(merge: np.ufunc, most: int = NEVER, default: int = 0) -> Column:
    return Column(most, default, merge, in_c=False)


class Slot(NamedTuple):
    """A number in the state, from 0 to `most`. It is 0 at first; with `reset`, after a loss too."""

    most: int = 255
    reset: bool = False


class Run(NamedTuple):
    """Each row of `owner` has `length` rows of a table, from `first`. The runs lie end to end."""

    owner: str
    first: str
    length: str


@dataclass(frozen=True)
class Check:
    """One thing that can be wrong with traffic. docs/architecture.md walks through one.

    `version` rises whenever the same tables would give other features. A feature is 0 for ordinary
    traffic and grows with suspicion. `columns` and `state` are given by table; all checks share
    `messages` and `channels`. `notes` last for one frame, and later checks may read them. The
    public whole numbers of the check's module are its constants, in the detector file and in C.
    """

    name: str
    version: int
    features: Mapping[str, str] = field(default_factory=dict)  # with their meanings
    levels: Mapping[str, int] = field(default_factory=dict)  # of features that are not fitted
    # Features that accuse no frame. While one is set, others up to these values are at level 3.
    excuses: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    columns: Mapping[str, Mapping[str, Column]] = field(default_factory=dict)
    runs: Mapping[str, Run] = field(default_factory=dict)
    state: Mapping[str, Mapping[str, Slot]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # notes that are true or false
    small_notes: tuple[str, ...] = ()  # those of `notes` that fit a byte of the C's stack

    # Each stage runs for all checks, in their order, before the next. `learn` observes clean
    # traffic, `derive` sets margins from observations alone, and `refine` may run the tracker.
    learn: Callable[[Any, Any], None] | None = None
    derive: Callable[[Tables], None] | None = None
    refine: Callable[[Any, Any], None] | None = None
    # Whether tables from a file are safe for the kernels, beyond the ranges and runs above.
    is_valid: Callable[[Tables], Any] | None = None

    # `screen` sees every frame, and the others those that are still `frame.tracked` after it.
    screen: Step | None = None
    judge: Step | None = None  # sees every frame after that, but not on intervals: see `widen`
    measure: Step | None = None
    update: Step | None = None

    # The same on intervals. Where features are measured without a `bound`, they take their whole
    # range once an attack frame of their own message, or of one that it `reads`, may have come.
    bound: Bound | None = None
    bound_update: Bound | None = None
    bound_state: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    bound_notes: tuple[str, ...] = ()
    reads: Callable[[Tables], np.ndarray] | None = None  # rows of (reader, source) messages
    narrow: Callable[[Tables, Boxes], None] | None = None  # may then tighten those ranges

    widen: Callable[[Tables, Any], None] | None = None  # has the last word on `widening.Bounds`
    describe: Callable[[Any], list[str]] | None = None  # what it found in a `wording.Sighting`
    why_off: Callable[[Tables], np.ndarray] | None = None  # for each message; "" where it is on

    # Its C is firmware_templates/checks/NAME.c.j2. An `optional` one is left out if off everywhere.
    optional: bool = False
    is_used: Callable[[Tables], bool] | None = None  # decides that, if it is not by message
    c_bytes: int = 0  # of code, on the target that needs most
    c_arrays: Callable[[Tables], Mapping[str, np.ndarray]] | None = None


@inner
def fixed(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    """The `bound` of features that `screen` takes from what no budget changes."""
