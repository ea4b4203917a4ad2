"""What happens in the narrow windows between two of lockwatch's calls on a target."""
import os
import signal

import pytest

from harness import Build, build, lockwatch, wait_until
from rig import STOPPING, await_progress, held, making_calls, started, tally
from tripwire import in_steps

STEPS = [("after", "seize"), ("after", "interrupt"), ("before", "detach")]


def slow_calls():
    """Its threads work long enough to be caught running, and then block long enough to be seen."""
    return making_calls(Build(), timeout_ms=200, work_us=20_000)


def await_call(target, tid):
    wait_until(lambda: target.state(tid) == "S", "the thread is in its call")


def failures(target):
    """Once every call has ended again, so that none is still to be counted."""
    before = tally(target, "timeouts")
    wait_until(lambda: not before.items() & tally(target, "timeouts").items(),
               "every call times out")
    return sum(tally(target, "failures").values())


@pytest.mark.parametrize("policy", STOPPING)
@pytest.mark.parametrize("moment", STEPS, ids=" ".join)
def test_killed_at_each_step_of_a_stop(moment, policy):
    def kill(step, pid):
        if step[:2] == moment and step.id == signaller:
            # Once seized, it stops at its next signal.
            wait_until(lambda: target.state(signaller) == "t", "the thread has stopped")
            os.kill(pid, signal.SIGKILL)

    with started(build("fragile.c"), "signals") as target:
        signaller = target.tid("signaller")
        result = in_steps(kill, "dump", "-p", target.pid, policy, "--settle", "10s")
        assert result.returncode == -signal.SIGKILL
        assert held(target) == []
        await_progress(target)
        assert target.counters()["lost"] == 0


@pytest.mark.parametrize("number, moment", [(signal.SIGTERM, ("after", "interrupt")),
                                            (signal.SIGKILL, ("before", "detach"))])
def test_broken_call_is_restarted_before_we_go(number, moment):
    def act(step, pid):
        if step[:2] == ("before", "interrupt") and step.id != target.tid("waiter"):
            await_call(target, step.id)
            broken.append(step.id)
        # With a second call broken, SIGKILL could come before its restart.
        elif step[:2] == moment and broken and (number != signal.SIGKILL or len(broken) == 1):
            os.kill(pid, number)
        if step[:2] == ("before", "detach") and step.id in broken:
            broken.remove(step.id)

    broken = []
    with slow_calls() as target:
        result = in_steps(act, "dump", "-p", target.pid, "--sampler=ptrace", "--settle", "10s")
        assert result.returncode == -number
        assert failures(target) == 0


def test_one_process_exits_while_those_of_another_are_stopping(tmp_path):
    def act(step, pid):
        if step[:2] == ("before", "interrupt") and step.id in survivor.busy:
            await_call(survivor, step.id)
            broken.add(step.id)
        elif step[:2] == ("after", "detach"):
            broken.discard(step.id)
        elif broken and step[:2] == ("after", "interrupt") and (
                held(doomed) == [doomed.pid] == [step.id]):
            doomed.process.kill()
            wait_until(lambda: doomed.threads() == [doomed.pid] and doomed.state() == "Z",
                       "the process has ended")
            os.kill(pid, signal.SIGTERM)

    broken = set()
    with slow_calls() as survivor, started(build("fragile.c"), "computing") as doomed:
        in_steps(act, "record", "-p", f"{survivor.pid},{doomed.pid}", "-d", "20s",
                 "--sampler=ptrace", "-o", tmp_path / "two.lw")
        assert doomed.process.wait() == -signal.SIGKILL
        assert broken == set()
        assert failures(survivor) == 0
    assert lockwatch("report", tmp_path / "two.lw").returncode == 0


def test_a_second_look_at_a_running_thread_does_not_hold_the_others_again(start):
    target, steps = start("stacks.c", "running", "compute"), []
    in_steps(lambda step, _: steps.append(step[:3]), "dump", "-p", target.pid, "--stop=all")
    assert steps.count(("after", "seize", target.pid)) == 1
