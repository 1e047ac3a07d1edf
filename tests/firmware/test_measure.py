"""`iceman measure`, and fitting a detector into flash and RAM."""

import json
from dataclasses import replace

import pytest
import unicorn

from iceman_edge.captures import write_capture
from iceman_edge.codegen import measure as measuring
from iceman_edge.codegen.emulator import Core
from iceman_edge.codegen.fitting import SMALLEST, Shape, fit_within, footprint
from iceman_edge.codegen.records import to_records
from iceman_edge.codegen.toolchain import TARGETS, build
from iceman_edge.errors import InputError
from iceman_edge.simulation import vehicle
from tests.firmware import parts


@pytest.fixture(scope="module")
def traffic():
    return parts.mangled(vehicle.simulate(20, seed=3), 0)


@pytest.fixture
def files(tmp_path, traffic):
    parts.vehicle_detector().save(tmp_path / "car.iceman")
    write_capture(traffic, tmp_path / "drive.log")
    return tmp_path / "car.iceman", tmp_path / "drive.log"


@pytest.mark.parametrize("target", TARGETS)
def test_each_target(iceman, files, traffic, target):
    done = iceman("measure", *files, "--target", target, "--json")
    report, size = json.loads(done.out), footprint(parts.vehicle_detector())
    assert (done.status, report["mismatches"], report["frames"]) == (0, 0, len(traffic))
    assert report["ram_bytes"] == size.ram_bytes
    assert 0.6 * size.flash_bytes < report["flash_bytes"] <= size.flash_bytes
    assert 100 < report["instructions_mean"] < report["instructions_max"]
    assert report["stack_bytes"] > 32


def test_real_time_on_the_command_line(iceman, tmp_path, files):
    forest = tmp_path / "forest.iceman"
    parts.frame_detector(trees=13, depth=7).save(forest)
    report = json.loads(iceman("measure", forest, files[1], "--real-time", "--json").out)
    assert report["mismatches"] == 0
    assert report["instructions_max"] < 1500  # Packed, its 91 splits alone take 2,000.
    done = iceman("codegen", forest, "-o", tmp_path / "c", "--real-time", "--json")
    assert "walk(" not in (tmp_path / "c" / "iceman.c").read_text()
    assert report["flash_bytes"] <= json.loads(done.out)["flash_bytes"]


def test_fd_with_one_channel_mapped_and_one_skipped(iceman, tmp_path):
    frames = replace(parts.mangled(parts.fd_traffic(2, seed=4), 0), channels=("can0", "can1"))
    parts.fd_detector().save(tmp_path / "fd.iceman")
    write_capture(frames, tmp_path / "fd.log")
    files, channels = (tmp_path / "fd.iceman", tmp_path / "fd.log"), ("can0=", "can1=drive")
    report = json.loads(iceman("measure", *files, "--json", *(f"--map={c}" for c in channels)).out)
    assert (report["frames"], report["mismatches"]) == (frames.channel.sum(), 0)


def planted(monkeypatch, right, wrong):
    texts = measuring.sources(parts.vehicle_detector())
    assert right in texts["iceman.c"]
    texts["iceman.c"] = texts["iceman.c"].replace(right, wrong)
    monkeypatch.setattr(measuring, "sources", lambda *_: texts)


def test_a_mismatch_fails_the_command(iceman, files, traffic, monkeypatch):
    chosen = f"frame->time_us == {traffic.time[9000] & 0xFFFFFFFF}U"
    planted(monkeypatch, "return (uint8_t)level;", f"return (uint8_t)(level ^ ({chosen}));")
    done = iceman("measure", *files)
    assert done.status == 1
    assert "1 against Python, the first at frame 9,001" in done.out


def test_stack_follows_a_planted_array(traffic, monkeypatch):
    line = "    uint32_t level = ICEMAN_LEVEL_BENIGN;\n"
    planted(monkeypatch, line, line + "volatile uint8_t big[1000]; big[frame->length] = 0U;\n")
    result = measuring.measure(parts.vehicle_detector(), traffic[:100], "cortex-m4")
    assert 1000 < result.stack_bytes < 1300


@pytest.mark.parametrize("target", ["cortex-m0", "rv32"])
def test_counts_equal_those_of_single_stepping(traffic, target):
    """These cores have no IT blocks, so a hook on each instruction is exact."""
    image = build(measuring.sources(parts.vehicle_detector()), target)
    core, steps = Core(image, target), []
    start, size = image.sections[".text"]
    core.engine.hook_add(
        unicorn.UC_HOOK_CODE, lambda *_: steps.append(1), None, start, start + size
    )
    core.engine.ctl_flush_tb()
    outcome = core.run(to_records(parts.vehicle_detector(), traffic[5000:5100]))
    assert outcome.instructions.sum() + outcome.tick_instructions.sum() == len(steps)


def test_an_m0_does_not_run_m4_code():
    image = build(measuring.sources(parts.vehicle_detector()), "cortex-m4")
    with pytest.raises(InputError, match="faulted"):
        Core(image, "cortex-m0")


@pytest.mark.parametrize(
    ("compiler", "message"), [("no-such-gcc", "No such file"), ("cc", "cannot build")]
)
def test_a_wrong_compiler_is_named(iceman, files, compiler, message):
    done = iceman("measure", *files, "--cc", compiler)
    assert (done.status, message in done.err, done.err.count("\n")) == (2, True, 1)


def trained(shape):
    detector = parts.frame_detector(trees=shape.trees, depth=shape.depth, boxes=shape.max_regions)
    return replace(detector, report={"shape": shape})


def test_a_detector_shrinks_only_until_it_fits(caplog):
    wanted = Shape(20, 5, 16)
    full = footprint(trained(wanted)).flash_bytes
    assert fit_within(trained, wanted, full).report["shape"] == wanted
    assert not caplog.text
    smaller = fit_within(trained, wanted, full - 1)
    assert full / 3 < footprint(smaller).flash_bytes < full
    assert "13 trees" in caplog.text


def test_the_flash_that_a_refusal_names_is_enough():
    with pytest.raises(InputError, match=r"--max-flash \d+") as refusal:
        fit_within(trained, Shape(10, 4, 16), 500)
    enough = int(str(refusal.value).split()[-1])
    assert fit_within(trained, Shape(10, 4, 16), enough).report["shape"] == SMALLEST


def test_too_little_ram_says_what_would_fit():
    detector = parts.vehicle_detector()
    needed = footprint(detector).ram_bytes
    assert fit_within(lambda shape: detector, SMALLEST, max_ram=needed) is detector
    with pytest.raises(InputError, match=rf"--max-ram {needed}; there is room for about \d+ of"):
        fit_within(lambda shape: detector, SMALLEST, max_ram=needed - 100)
