"""Each part of `make soak`, at a small scale."""
import json
import math
from pathlib import Path

import pytest

import soak_calls
import soak_footprint
import soak_identity
import soak_signals
import soak_storms
import soak_verdicts
from harness import LOCKWATCH, TIMEOUT, environment, lockwatch, wait_until


def check(figures):
    judged = [(met, text) for met, text in figures if met is not None]
    assert judged
    assert [text for met, text in judged if not met] == []


def test_signals():
    check(soak_signals.figures(0.01))


def test_calls():
    check(soak_calls.figures(0.001))


def test_storms():
    check(soak_storms.figures(0.05))


def test_identity():
    if reason := soak_identity.why_no_namespace():
        pytest.skip(f"cannot make namespaces: {reason}")
    check(soak_identity.figures(0.1))


@pytest.mark.unsanitized
def test_verdicts():
    check(soak_verdicts.figures(0.03, [program for program in soak_verdicts.PROGRAMS
                                       if program.name in soak_verdicts.QUICK]))


def test_descriptors():
    """Memory has not levelled off this early, and never does under a sanitizer."""
    check(soak_footprint.figures(0.03, most_growth_kib=math.inf))


def test_sleeper_that_wakes_among_many_is_recorded(start, launch, tmp_path):
    def let_it_sample():
        enough = recorder.switches(recorder.pid) + 25
        wait_until(lambda: recorder.switches(recorder.pid) > enough, "it has sampled several times")

    target, path, woken = start("restless.c", "dormitory"), tmp_path / "sleepers.lw", set()
    recorder = launch([LOCKWATCH, "record", "-p", target.pid, "-o", path], env=environment())
    wait_until(lambda: len(list(Path(f"/proc/{recorder.pid}/fd").iterdir())) > 100, "it has begun")
    for _ in range(3):
        let_it_sample()
        target.send("wake")
        tid = int(*target.expect("woke"))
        wait_until(lambda: target.state(tid) == "S", "the sleeper waits for the lock")
        woken.add(tid)
        let_it_sample()
        target.send("release")
        target.expect("passed")
    recorder.process.terminate()
    recorder.process.wait(TIMEOUT)
    rows = json.loads(lockwatch("report", "--format", "json", path).stdout)["rows"]
    waits = [row for row in rows if row["sync_obj"] == "brief_mutex" and row["wait_s"]]
    assert {row["tid"] for row in waits} == woken
