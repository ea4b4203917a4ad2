"""A recording of the demo made by version 1 of the format, which every release must still read."""
import json

import pytest

from harness import ROOT, lockwatch

SAMPLE = ROOT / "tests" / "samples" / "recording-v1.lw"


def test_version_1_gives_the_same_figures():
    result = lockwatch("report", SAMPLE, "--group-by", "sync-obj", "--format", "json")
    assert result.stderr == ""
    profile = json.loads(result.stdout)
    assert (profile["samples"], profile["processes"]) == (295, ["bank (pid 19999 on example)"])
    waits = {row["sync_obj"]: row["wait_s"] for row in profile["rows"]}
    assert waits["accounts[0].lock"] == pytest.approx(12.627367)
    assert waits["ledger_lock"] == pytest.approx(6.270188)


def test_version_1_has_its_names_and_its_finding():
    text = " ".join(lockwatch("report", SAMPLE).stdout.split())
    assert "write_ledger (bank.c:26)" in text
    assert "Thread 20003 (teller-1) waits for accounts[1].lock" in text


def test_half_of_it_opens_with_a_warning(tmp_path):
    half = tmp_path / "half.lw"
    half.write_bytes(SAMPLE.read_bytes()[:SAMPLE.stat().st_size // 2])
    result = lockwatch("report", half, "--format", "json")
    assert 0 < json.loads(result.stdout)["samples"] < 295
    assert "ends early" in result.stderr
