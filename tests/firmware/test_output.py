"""The generated files as a user meets them."""

import json
import re
import subprocess
from dataclasses import replace

import pytest

from iceman_edge.codegen import ctext
from iceman_edge.codegen.render import generate
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.features import BusFeatures, FlowFeatures
from tests.firmware import parts
from tests.firmware.parts import STRICT, Probe, build_host, run

HOSTILE = (
    "*/ int stolen = 1; /*",
    "<script>alert(1)</script>",
    "=1+1",
    "a//b ??/\n#error here\\",
    'Öl"druck {{ hash }} iceman_init @PAIR_ID@',
)


def test_output_is_deterministic(tmp_path, iceman):
    parts.vehicle_detector().save(tmp_path / "car.iceman")
    generate(parts.vehicle_detector(), tmp_path / "a", "riscv")
    done = iceman(
        "codegen", tmp_path / "car.iceman", "-o", tmp_path / "b", "--port", "riscv", "--json"
    )
    report = json.loads(done.out)
    assert sorted(report["files"]) == sorted(path.name for path in (tmp_path / "a").iterdir())
    for name in report["files"]:
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert f'"{report["hash"]}"' in (tmp_path / "a" / "iceman.h").read_text()


def test_two_detectors_link_together(tmp_path):
    generate(parts.vehicle_detector(), tmp_path, prefix="body")
    generate(parts.frame_detector(), tmp_path, prefix="Drive_")
    (tmp_path / "main.c").write_text(
        '#include "body.h"\n#include "Drive.h"\n'
        "static body_state_t body;\nstatic Drive_state_t drive;\n"
        "int main(void) { return !(body_self_test(&body) && Drive_self_test(&drive)"
        " && BODY_STATE_BYTES > DRIVE_STATE_BYTES); }\n"
    )
    run("cc", "-std=c99", *STRICT, "-o", "both", "main.c", "body.c", "Drive.c", cwd=tmp_path)
    run(tmp_path / "both")
    assert not re.search("iceman_", (tmp_path / "body.c").read_text(), re.IGNORECASE)


@pytest.mark.parametrize(
    "options",
    [["--prefix", "9lives"], ["--prefix", "../up"], ["--prefix", "main", "--port", "host"]],
)
def test_a_bad_prefix_writes_nothing(tmp_path, iceman, options):
    parts.frame_detector().save(tmp_path / "car.iceman")
    done = iceman("codegen", tmp_path / "car.iceman", "-o", tmp_path / "c", *options)
    assert (done.status, "prefix" in done.err, (tmp_path / "c").exists()) == (2, True, False)


def test_a_flow_detector_is_refused(tmp_path, iceman):
    features = FlowFeatures(tuple("abcdefghij"), {}, (0.0,) * 10, (1.0,) * 10)
    Detector(features, parts.frame_detector().grader).save(tmp_path / "flows.iceman")
    done = iceman("codegen", tmp_path / "flows.iceman", "-o", tmp_path / "c")
    assert (done.status, "flow tables" in done.err) == (2, True)


def test_names_stay_text(tmp_path):
    plain = parts.vehicle_detector()
    profile = plain.features.profile
    names = (*HOSTILE, *profile.names[len(HOSTILE) :])
    named = Detector(
        BusFeatures(replace(profile, names=names, channels=("".join(HOSTILE),))), plain.grader
    )
    program = build_host(named, tmp_path / "named")
    generate(plain, tmp_path / "plain")
    code = [
        run("cc", "-std=c99", "-E", "-P", tmp_path / n / "iceman.c") for n in ("named", "plain")
    ]
    assert code[0].split() == code[1].split()
    assert all(
        ctext.comment(name) in (tmp_path / "named" / "iceman.c").read_text() for name in HOSTILE
    )
    event = json.loads(run(program, "--events", input="(1.0) can0 7FF#00\n"))
    assert event["can"]["channel"] == "".join(HOSTILE)


def test_a_stale_header_does_not_compile(tmp_path):
    generate(parts.frame_detector(0), tmp_path / "old")
    generate(parts.frame_detector(1), tmp_path)
    (tmp_path / "old" / "iceman.h").replace(tmp_path / "iceman.h")
    done = subprocess.run(["cc", "-c", "iceman.c"], cwd=tmp_path, capture_output=True, text=True)
    assert "not generated together" in done.stderr
    assert done.returncode


@pytest.mark.parametrize(
    ("detector", "right", "wrong"),
    [
        (parts.frame_detector, "return sum >= NEEDED", "return sum < NEEDED"),
        (parts.frame_detector, "level += is_near", "level += !is_near"),
        (
            parts.vehicle_detector,
            "r->frame->time_us - past->time",
            "past->time - r->frame->time_us",
        ),
        (parts.vehicle_detector, "messages[index].key == key", "messages[index].key != key"),
    ],
)
def test_the_self_test_finds_a_fault(tmp_path, detector, right, wrong):
    assert Probe(detector(), tmp_path).call("iceman_self_test") & 1
    generate(detector(), tmp_path, "host")
    source = (tmp_path / "iceman.c").read_text()
    assert right in source
    (tmp_path / "iceman.c").write_text(source.replace(right, wrong))
    run("make", "-C", tmp_path, "CFLAGS=-O0")
    done = subprocess.run([tmp_path / "iceman_host"], input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "the self-test failed\n")
