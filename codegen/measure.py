"""What a detector costs on a microcontroller core, and whether it gives Python's levels there."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from iceman_edge.codegen.records import to_records
from iceman_edge.codegen.render import Renderer
from iceman_edge.codegen.toolchain import FLASH, RAM, build, require_extra
from iceman_edge.detector.channels import ChannelMatcher, watched
from iceman_edge.detector.detector import Detector
from iceman_edge.errors import InputError
from iceman_edge.frames import Frames
from iceman_edge.progress import progress


@dataclass(frozen=True)
class Measurement:
    """Flash holds the whole library. RAM is its state. Instructions are those of one frame."""

    target: str
    frames: int
    flash_bytes: int
    ram_bytes: int
    stack_bytes: int
    instructions_mean: float
    instructions_max: int
    tick_instructions_max: int
    mismatches: int
    first_mismatch: int | None  # counts the frames that were scored, from 1
    self_test: bool

    @property
    def passed(self) -> bool:
        return self.self_test and not self.mismatches


def measure(
    detector: Detector,
    batches: Frames | Iterable[Frames],
    target: str,
    gcc: str | None = None,
    flags: Sequence[str] = ("-Os",),
    channel_map: Mapping[str, str] | None = None,
    real_time: bool = False,
) -> Measurement:
    """Build the library with zig or `gcc`, and run a capture through it and through Python."""
    texts, monitor = sources(detector, real_time), detector.monitor()
    scored = _scored(detector, [batches] if isinstance(batches, Frames) else batches, channel_map)
    cases = ((to_records(detector, frames), monitor.levels(frames)) for frames in scored)
    return measure_sources(texts, cases, target, gcc, flags)


def _scored(
    detector: Detector, batches: Iterable[Frames], channel_map: Mapping[str, str] | None
) -> Iterator[Frames]:
    """The data and remote frames of the channels that are not skipped."""
    matcher = ChannelMatcher(detector.channels, channel_map)
    for batch in batches:
        kept = watched(batch.channels, channel_map)
        if len(frames := batch[kept[batch.channel]].without_errors()):
            yield matcher.renumber(frames) if detector.features.profile else frames


def sources(detector: Detector, real_time: bool = False) -> dict[str, str]:
    renderer = Renderer(detector, real_time=real_time)
    return renderer.with_folders(["measure"], flash=hex(FLASH), ram=hex(RAM))


def measure_sources(
    texts: Mapping[str, str],
    cases: Iterable[tuple[np.ndarray, np.ndarray]],
    target: str,
    gcc: str | None,
    flags: Sequence[str],
) -> Measurement:
    """The same for any code with the library's interface. A case is records and their levels."""
    require_extra("unicorn")
    from iceman_edge.codegen.emulator import BATCH, Core

    image = build(texts, target, gcc, flags)
    core = Core(image, target)
    frames = total = worst = worst_tick = mismatches = 0
    first_mismatch = None
    with progress("Emulating") as advance:
        for records, levels in cases:
            for start in range(0, len(records), BATCH):
                outcome = core.run(records[start : start + BATCH])
                wrong = np.flatnonzero(outcome.levels != levels[start : start + BATCH])
                if len(wrong) and not mismatches:
                    first_mismatch = frames + int(wrong[0]) + 1
                mismatches += len(wrong)
                frames += len(outcome.levels)
                total += int(outcome.instructions.sum())
                worst = max(worst, int(outcome.instructions.max()))
                worst_tick = max(worst_tick, int(outcome.tick_instructions.max()))
                advance(len(outcome.levels))
    if not frames:
        raise InputError("the capture has no data or remote frames to measure")
    return Measurement(
        target=target,
        frames=frames,
        flash_bytes=image.sections[".text"].size,
        ram_bytes=image.sections[".bss"].size,
        stack_bytes=core.stack_bytes(),
        instructions_mean=round(total / frames, 1),
        instructions_max=worst,
        tick_instructions_max=worst_tick,
        mismatches=mismatches,
        first_mismatch=first_mismatch,
        self_test=core.passed_self_test,
    )


def format_measurement(m: Measurement) -> str:
    first = f", the first at frame {m.first_mismatch:,}" if m.mismatches else ""
    return (
        f"{m.target}, emulated, {m.frames:,} frames\n"
        f"  flash         {m.flash_bytes:,} B\n"
        f"  RAM           {m.ram_bytes:,} B\n"
        f"  stack         {m.stack_bytes:,} B\n"
        f"  instructions  {m.instructions_mean:,.0f} a frame on average, {m.instructions_max:,} at"
        f" most; {m.tick_instructions_max:,} at most a tick\n"
        f"  self-test     {'passed' if m.self_test else 'FAILED'}\n"
        f"  mismatches    {m.mismatches:,} against Python{first}"
    )
