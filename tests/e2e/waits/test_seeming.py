"""Threads that only seem idle or at work, beside twins that are."""
import os
import signal

import pytest

from harness import build, require, wait_settled, wait_until
from waits.scenes import STRIPPED, activity, judged, wait_stuck

DOUBTS = {"closed": "has been closed", "no-room": "waits for room", "masked": "SIGCHLD blocked",
          "lock-file": "tries open", "yielding": "yields in a loop"}


@pytest.fixture
def play(launch, tmp_path):
    def begin(scene, health="hung"):
        target = launch([build("seeming.c", STRIPPED), scene, health], cwd=tmp_path)
        target.wait_ready()
        if scene == "yielding":
            wait_settled(target.pid)
        else:
            wait_stuck(target.pid, target.tids["stuck"])
        if scene == "closed":
            target.send("close")
            target.expect("done")
        return target
    return begin


@pytest.mark.parametrize("scene", DOUBTS)
def test_it_is_no_all_clear(play, scene):
    target = play(scene)
    snapshot = judged(target)
    assert snapshot.verdict == "undecided"
    assert snapshot.unseen[0]["what"].startswith(f"thread {target.tid('stuck')} ")
    assert DOUBTS[scene] in snapshot.unseen[0]["what"]


@pytest.mark.parametrize("scene", [*DOUBTS, "shared"])
def test_the_twin_is_clear(play, scene):
    assert judged(play(scene, "healthy")).verdict == "clear"


@pytest.mark.parametrize("number, state, verdict", [(signal.SIGSTOP, "T", "stall"),
                                                    (signal.SIGKILL, "Z", "undecided")])
def test_a_shared_semaphore_whose_poster_cannot_act(play, number, state, verdict):
    target = play("shared")
    poster = target.tid("poster")
    os.kill(poster, number)
    wait_until(lambda: activity(poster)[str(poster)][0] == state, "the signal arrives")
    snapshot = judged(target)
    assert snapshot.verdict == verdict
    assert [finding["root"] for finding in snapshot.findings] in ([], [poster])


def test_a_heartbeat_is_not_taken_for_the_reader(play):
    (finding,) = judged(play("own-reader")).findings
    assert (finding["root"], "its own process reads" in finding["summary"]) == (None, True)


def test_a_recursive_make_that_waits_for_a_token_is_at_work(launch, tmp_path):
    (tmp_path / "Makefile").write_text(
        "all:\n\t@$(MAKE) -s a b c && true\na b c:\n\t@echo ready; sleep 1000\n")
    make = launch([require("env"), "-u", "MAKEFLAGS", require("make"), "-j2"], cwd=tmp_path)
    for _ in range(2):
        make.expect("ready")
    assert judged(make).findings == judged(make, "--children").findings == []
