"""The systemd unit, as systemd's own checker sees it."""

import re
import subprocess
import sys
from pathlib import Path

UNIT = Path(__file__).parents[1] / "examples" / "iceman.service"


def analyze(folder, text, *words):
    unit = folder / UNIT.name
    unit.write_text(text.replace("/opt/iceman/bin", str(Path(sys.executable).parent)))
    return subprocess.run(["systemd-analyze", *words, unit], capture_output=True, text=True)


def test_every_setting_is_understood(tmp_path):
    def complaints(text):
        return re.findall(f".*{UNIT.name}.*", analyze(tmp_path, text, "verify").stderr)

    assert complaints(UNIT.read_text()) == []
    assert complaints(UNIT.read_text().replace("ProtectHome", "ProtectHouse"))


def test_it_is_confined(tmp_path):
    rate = ("security", "--offline=true", "--threshold=15")  # of 100
    assert analyze(tmp_path, UNIT.read_text(), *rate).returncode == 0
    assert analyze(tmp_path, UNIT.read_text().replace("DynamicUser=yes", ""), *rate).returncode
