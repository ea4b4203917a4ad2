"""A sample of `make rig`: unchanged Debian programs, stopped in and around their lock calls."""
import os
import subprocess
import sys

import pytest

from harness import CPU, require
from harness.cpus import ROOT


@pytest.mark.skipif(CPU != "x86_64", reason="the rig steps x86-64 code")
def test_sample_names_holders_and_nobody_else():
    require("gio"), require("openssl")
    result = subprocess.run([sys.executable, ROOT / "tests" / "rig" / "trials.py", "--sites=12",
                             "--program", "gio", "openssl"], capture_output=True, text=True,
                            env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
    (totals,) = [line for line in result.stdout.splitlines() if line.startswith("| All")]
    named, missed, wrong, clean, wrong_in_controls, _ = map(int, totals.split("|")[2:-1])
    assert (wrong, wrong_in_controls) == (0, 0), result.stdout
    assert named >= 4 * missed and named >= 12 and clean >= 24, result.stdout
