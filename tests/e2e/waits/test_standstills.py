"""Futures, barriers, condvars and semaphores that nobody can signal."""
import pytest

from harness import Build, build
from waits.scenes import STRIPPED, judged, wait_stuck

SCENES = {"own-queue": "deadlock", "missing-member": "orphaned", "second-lock": "deadlock",
          "two-loops": "deadlock", "two-semaphores": "deadlock", "own-queue-by-hand": "deadlock"}


@pytest.fixture
def play(launch):
    def begin(scene, beside, how=STRIPPED):
        target = launch([build("standstills.cpp", how), scene, beside])
        target.wait_ready()
        wait_stuck(target.pid, [target.pid, *target.tids["member"]])
        return target
    return begin


@pytest.mark.parametrize("how", [STRIPPED, Build("clang", "-O0")])
@pytest.mark.parametrize("beside", ["nothing", "heartbeat"])
@pytest.mark.parametrize("scene", SCENES)
def test_nobody_who_could_signal_can_act(play, scene, beside, how):
    target = play(scene, beside, how)
    (finding,) = judged(target).findings
    assert (finding["kind"], sorted(finding["threads"])) == (
        SCENES[scene], sorted(target.tids["member"]))


@pytest.mark.parametrize("scene", sorted(SCENES.keys() - {"own-queue-by-hand"}))
def test_an_idle_event_loop_does_not_hide_it(play, scene):
    target = play(scene, "loop")
    snapshot = judged(target)
    named = {tid for finding in snapshot.findings
             for tid in [*finding["threads"], *finding["queued"], finding["root"]]}
    assert snapshot.verdict == "stall"
    assert set(target.tids["member"]) <= named and target.tid("bystander") not in named


@pytest.mark.parametrize("beside", ["handler", "timer", "rescuer", "namesake", "destructor"])
@pytest.mark.parametrize("scene", SCENES)
def test_whatever_could_end_the_wait_makes_it_no_hang(play, scene, beside):
    assert judged(play(scene, beside)).hangs == []


@pytest.mark.parametrize("beside", ["nothing", "heartbeat"])
def test_a_joined_worker_that_nobody_will_wake_is_no_all_clear(play, beside):
    target = play("silent-shutdown", beside)
    snapshot = judged(target)
    assert snapshot.verdict == "undecided"
    assert str(target.tid("member")) in snapshot.unseen[0]["what"]


def test_a_forked_child_waits_for_a_pool_that_it_lost(play):
    target = play("lost-pool", "nothing")
    wait_stuck(target.tid("child"), [target.tid("child")])
    (finding,) = judged(target).findings
    assert (finding["kind"], finding["threads"]) == ("orphaned", [target.tid("child")])
    assert "fork" in finding["summary"]


def test_a_forked_child_with_threads_of_its_own(play):
    target = play("lost-pool", "rescuer")
    assert judged(target).hangs == []


@pytest.mark.parametrize("beside", ["nothing", "heartbeat", "loop", "handler"])
def test_an_idle_pool_is_clear(play, beside):
    assert judged(play("idle-pool", beside)).verdict == "clear"
