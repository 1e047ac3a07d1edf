"""Flash and instructions of the generated C, beside emlearn and m2cgen.

Everything is built by the same cross gcc at -Os, and run on an emulated core that counts
instructions. No figure depends on this machine's speed. Instructions are not cycles.

The first table is the reference forest alone, on a Cortex-M4. Our shortcuts are grown on a
stratified 60% of both Spark captures, and every tool is run on a sample of the other frames. Each
gets a raw frame, and is charged for making its own inputs of it. Ours is the whole library, events
and self-test included, as it is by default and with `--real-time`, which has no shortcuts. A
mismatch is a verdict other than scikit-learn's.

The second is the default detector for ROAD, on each core: on every capture that it was not trained
on, and on one of them under a flood of 4,000 frames a second with random IDs and payloads.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import cases, common
from benchmarks.reference import reference_ensemble, reference_forest
from iceman_edge import Detector, Frames, train
from iceman_edge.codegen.measure import Measurement, measure, measure_sources, sources
from iceman_edge.codegen.records import to_records
from iceman_edge.detector.features import FrameFeatures
from iceman_edge.regions.grader import Grader
from iceman_edge.regions.shortcuts import with_shortcuts

GCC = {
    "cortex-m0": "arm-none-eabi-gcc",
    "cortex-m4": "arm-none-eabi-gcc",
    "rv32": "riscv64-unknown-elf-gcc",
}

_SAMPLE = 4000
_SHORTCUT_SPLITS = 320  # as `train` and `harden` grow
_FLOOD_SPACING = 250

# Gives a peer's model the library's interface.
_ADAPTER = """
#include "iceman.h"
%(model)s
uint8_t iceman_process(iceman_state_t *state, const iceman_frame_t *frame)
{
    %(type)s x[10];
    x[0] = frame->length;
    x[1] = frame->id;
    for (int b = 0; b < 8; ++b) x[2 + b] = frame->data[b];
    %(verdict)s
}
void iceman_init(iceman_state_t *state, iceman_callback_t callback, void *user) {}
void iceman_tick(iceman_state_t *state, uint32_t now_us) { __asm__(""); }
void iceman_reset(iceman_state_t *state) {}
bool iceman_self_test(iceman_state_t *state) { return true; }
"""


def _peers(forest: Any) -> dict[str, tuple[str, list[str]]]:
    """Each peer's C, and the flags that it needs."""
    import m2cgen

    with np.errstate():  # Importing it makes every floating-point warning an error.
        import emlearn

    inline = emlearn.convert(forest, method="inline", dtype="int16_t").save(name="forest")
    by_emlearn = {"model": inline, "type": "int16_t", "verdict": "return forest_predict(x, 10);"}
    by_m2cgen = {
        "model": m2cgen.export_to_c(forest),
        "type": "double",
        "verdict": "double shares[2]; score(x, shares); return shares[1] > shares[0];",
    }
    return {
        "emlearn, inline int16": (_ADAPTER % by_emlearn, ["-I", emlearn.includedir]),
        "m2cgen": (_ADAPTER % by_m2cgen, ["-fbuiltin", "-lc"]),
    }


def _costs(cost: Measurement) -> dict[str, object]:
    return {
        "frames": cost.frames,
        "flash, B": cost.flash_bytes,
        "instructions, mean": cost.instructions_mean,
        "instructions, most": cost.instructions_max,
        "stack, B": cost.stack_bytes,
        "mismatches": cost.mismatches,
    }


def reference_frames() -> tuple[Frames, Frames]:
    """Those that shortcuts are grown on, and the sample that is measured."""
    from sklearn.model_selection import train_test_split

    names = ("fuzzy", "malfunction")
    frames = Frames.concatenate([cases.load(f"survival/spark_{name}.csv") for name in names])
    fitted, others = train_test_split(
        np.arange(len(frames)), train_size=0.6, stratify=frames.attack, random_state=42
    )
    return frames[fitted], frames[others[:_SAMPLE]]


def beside_peers() -> list[common.Row]:
    fitted, sample = reference_frames()
    features, forest = FrameFeatures(), reference_forest()
    plain = Grader(reference_ensemble())
    grader = with_shortcuts(plain, features.rows(fitted), _SHORTCUT_SPLITS)
    detector = Detector(features, grader)
    case = to_records(detector, sample), forest.predict(features.rows(sample))

    ours = sources(detector)
    builds = {"Iceman Edge": (ours, []), "Iceman Edge, --real-time": (sources(detector, True), [])}
    for name, (text, flags) in _peers(forest).items():
        builds[name] = (ours | {"iceman.c": text}, flags)
    target = "cortex-m4"
    return [
        {
            "tool": name,
            **_costs(measure_sources(texts, [case], target, GCC[target], ["-Os", *flags])),
        }
        for name, (texts, flags) in builds.items()
    ]


def fuzzing_flood(frames: Frames) -> Frames:
    """With random frames added all through it: half with IDs of the capture, half with any."""
    random = np.random.default_rng(0)
    times = np.arange(frames.time[0], frames.time[-1], _FLOOD_SPACING)
    flood = replace(frames[random.integers(len(frames), size=len(times))], time=times)
    flood.id[::2] = random.integers(0x800, size=len(flood.id[::2]))
    flood.flags[::2], flood.length[:] = 0, 8
    flood.data[:] = random.integers(256, size=flood.data.shape)
    mixed = replace(Frames.concatenate([frames, flood]), attack=None)
    return mixed[np.argsort(mixed.time, kind="stable")]


def default_detector() -> list[common.Row]:
    (case,) = cases.road()
    detector, tests = train(case.training), list(case.tests.values())
    traffic = {"five captures": tests, "fuzzing flood": [fuzzing_flood(tests[0])]}
    rows: list[common.Row] = []
    for target, gcc in GCC.items():
        for name, captures in traffic.items():
            cost = measure(detector, captures, target, gcc)
            more = {"RAM, B": cost.ram_bytes, "tick, most": cost.tick_instructions_max}
            rows.append({"core": target, "traffic": name, **_costs(cost), **more})
    return rows


def main() -> None:
    args = common.arguments(__doc__).parse_args()
    common.show(beside_peers(), args.json)
    common.show(default_detector(), args.json)


if __name__ == "__main__":
    main()
