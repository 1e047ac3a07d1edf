"""Compilers, sanitizers and analysers find nothing in the library, and do find a planted fault."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from iceman_edge.codegen import grading
from iceman_edge.codegen.render import generate
from iceman_edge.overwriting import Guard
from tests.firmware.parts import STRICT, frame_detector, run

HERE = Path(__file__).parent
ANCHOR = "    return (uint8_t)level;\n"
# Between them, these hold every part of the templates.
LIBRARIES = ["road", "forest", "fd", "with_dbc", "witnessed", "with_policy"]


@pytest.fixture(params=[*LIBRARIES, "real_time"])
def library(request, tmp_path, monkeypatch):
    if request.param == "real_time":
        # The form that large ensembles have, at a size that the analysers are quick with.
        monkeypatch.setattr(grading, "MOST_BRANCHES", 0)
        generate(frame_detector(), tmp_path, real_time=True)
        assert "leaves[" in (tmp_path / "iceman.c").read_text()
    else:
        generate(request.getfixturevalue(request.param), tmp_path)
    return tmp_path


@pytest.fixture
def plant(tmp_path, with_dbc):
    def planted(fault):
        generate(with_dbc, tmp_path, guard=Guard(force=True))
        source = (tmp_path / "iceman.c").read_text()
        assert source.count(ANCHOR) == 1
        (tmp_path / "iceman.c").write_text(source.replace(ANCHOR, f"    {fault}\n{ANCHOR}"))
        return tmp_path

    return planted


def output(folder, *words):
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=600)
    return done.returncode, done.stdout + done.stderr


COMPILERS = [
    "gcc -std=c99 -O2",
    "clang -std=c99",
    "g++ -x c++ -std=c++11",
    "clang++ -x c++ -std=c++17",
    "clang -std=c99 -ffreestanding --target=msp430",  # where an int has 16 bits
]


def warnings(folder):
    results = [output(folder, *words.split(), *STRICT, "-S", "iceman.c") for words in COMPILERS]
    return [text for status, text in results if status or text]


def test_no_warning(library):
    assert warnings(library) == []


def test_a_planted_warning(plant):
    found = warnings(plant("const uint8_t narrow = frame->id; level += narrow;"))
    assert sum("conversion" in text for text in found) == len(COMPILERS)


def dependencies(folder):
    """What an M0 build calls, which has no divider or FPU, and the data that it can write."""
    words = "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0 -Os -ffreestanding -c iceman.c"
    run(*words.split(), cwd=folder)
    return re.findall(r" [UbBdDC] (\w+)", run("arm-none-eabi-nm", folder / "iceman.o"))


def test_no_library_call_division_float_or_global(library):
    assert dependencies(library) == []


def test_a_planted_division(plant):
    assert dependencies(plant("level /= frame->id;")) == ["__aeabi_uidiv"]


def sanitized(folder):
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-I."]
    run("gcc", *flags, "-o", "random", HERE / "random_frames.c", cwd=folder)
    return output(folder, "./random")


def test_clean_under_sanitizers(library):
    assert sanitized(library) == (0, "")


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("level += ((const uint8_t *)frame)[frame->length];", "heap-buffer-overflow"),
        ("level <<= frame->length;", "shift exponent"),
    ],
)
def test_a_planted_fault_under_sanitizers(plant, fault, report):
    status, text = sanitized(plant(fault))
    assert (bool(status), report in text) == (True, True)


def misra_findings(folder):
    """The addon is run by hand, since through cppcheck it shows only one finding a line."""
    prefix = Path(shutil.which("cppcheck")).parents[1]
    (addon, *_) = prefix.glob("lib/*/cppcheck/addons/misra.py")
    run("cppcheck", "--dump", "--std=c99", "--platform=unix32", "iceman.c", cwd=folder)
    _, text = output(folder, "python3", addon, "iceman.c.dump")
    assert "MISRA rules violated" in text
    found = set(re.findall(r"\[(iceman\.[ch]):\d+\].*\[misra-c2012-([\d.]+)\]", text))
    justified = {
        (name, rule)
        for name in ("iceman.c", "iceman.h")
        for rule in re.findall(r"deviation, rule ([\d.]+): \w", (folder / name).read_text())
    }
    listed = re.findall(r"misra-c2012-([\d.]+):\*(\S+)", (folder / "deviations.txt").read_text())
    assert {(name, rule) for rule, name in listed} == justified
    return found - justified


def test_no_misra_finding(library):
    assert misra_findings(library) == set()


def test_a_planted_misra_finding(plant):
    assert misra_findings(plant("if (level > 3U) level = 0U;")) == {("iceman.c", "15.6")}


def eva_alarms(folder):
    """Frama-C exits with 0 whatever it finds."""
    words = "frama-c -machdep x86_32 -eva -eva-precision 1 -eva-auto-loop-unroll 64 -eva-no-print"
    sources = (HERE / "any_frames.c", folder / "iceman.c")
    text = run(*words.split(), f"-cpp-extra-args=-I{folder}", *sources)
    (coverage,) = re.findall(r"statements reached .*: (\d+)% coverage", text)
    assert int(coverage) >= 90
    (alarms,) = re.findall(r"(\d+) alarms? generated by the analysis", text)
    return int(alarms)


def test_no_alarm_from_eva(library):
    assert eva_alarms(library) == 0


def test_a_planted_alarm(plant):
    assert eva_alarms(plant("level += frame->data[frame->length];")) == 1


def test_cmake_target_from_cpp(tmp_path, fd):
    generate(fd, tmp_path / "detector", prefix="body")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(app CXX)\nadd_subdirectory(detector)\n"
        "add_executable(app app.cpp)\ntarget_link_libraries(app body::detector)\n"
    )
    (tmp_path / "app.cpp").write_text(
        '#include "body.h"\nint main() { body_state_t s; return body_self_test(&s) ? 0 : 1; }\n'
    )
    run("cmake", "-B", "build", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert output(tmp_path, "build/app") == (0, "")


@pytest.mark.parametrize("port", ["host", "socketcan"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_no_warning_in_a_port(tmp_path, fd, port, compiler):
    generate(fd, tmp_path, port)
    assert output(tmp_path, "make", "--quiet", f"CC={compiler}") == (0, "")
