"""Checks that a policy has switched off for one message. Their features are 0 from here on."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from iceman_edge.checks.check import (
    Check,
    Column,
    Frame,
    Payload,
    Payloads,
    Readings,
    State,
    States,
    Tables,
)
from iceman_edge.checks.widening import Bounds
from iceman_edge.jit import inner

# Bits of `exempt`. Detector files hold them, so a new one goes last.
OFF_LENGTH, OFF_SCHEDULE, OFF_PAYLOAD, OFF_COUNTER, OFF_CHECKSUM = 1, 2, 4, 8, 16
OFF_LIMITS, OFF_SILENCE, OFF_NOISE, OFF_DOUBLING, OFF_SIGNALS = 32, 64, 128, 256, 512
OFF_FREEZING = 1024


def exemptible() -> list[tuple[Check, int]]:
    """Each check that has a bit."""
    from iceman_edge.checks.registry import CHECKS

    return [(c, bit) for c in CHECKS if (bit := globals().get(f"OFF_{c.name.upper()}"))]


@intrinsic
def _clear(typing: Any, frame: Any, exempt: Any) -> Any:
    """Code in a kernel cannot choose a record's fields by name as it runs."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        record, bits = values

        def if_any(mask: int) -> Any:
            chosen = builder.and_(bits, bits.type(mask))
            return builder.if_then(builder.icmp_unsigned("!=", chosen, bits.type(0)), likely=False)

        with if_any(2 * OFF_FREEZING - 1):
            for check, bit in exemptible():
                with if_any(bit):
                    for name in check.features:
                        store = context.get_setattr(name, types.none(frame, types.int32))
                        store(builder, (record, context.get_constant(types.int32, 0)))

    return types.none(frame, exempt), emit


clear: Any = _clear


@inner
def measure(tables: Tables, state: State, frame: Frame, payload: Payload) -> None:
    clear(frame, tables.messages[frame.message].exempt)


@inner
def bound(tables: Tables, states: States, frames: Readings, payloads: Payloads) -> None:
    for side in range(2):
        clear(frames[side], tables.messages[frames[side].message].exempt)


def widen(tables: Tables, bounds: Bounds) -> None:
    """Also the features that are bounded after the kernel has run."""
    if tables.messages["exempt"].any():
        for check, bit in exemptible():
            exempt = (bounds.indices >= 0) & (tables.messages["exempt"][bounds.indices] & bit > 0)
            for name in check.features:
                bounds.low[name][exempt] = bounds.high[name][exempt] = 0


CHECK = Check(
    "exemptions",
    version=1,
    columns={"messages": {"exempt": Column(2 * OFF_FREEZING - 1, hex=True)}},
    measure=measure,
    update=measure,  # for checks that measure later
    bound=bound,
    widen=widen,
    is_used=lambda tables: bool(tables.messages["exempt"].any()),
    c_bytes=120,
)
