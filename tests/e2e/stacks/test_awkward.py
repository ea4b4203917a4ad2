"""Threads that are never at rest, that a stop would harm, or that run on stacks of their own."""
import pytest

from harness import Build, dump, functions, wait_until


@pytest.mark.parametrize("policy", ["auto", "all"])
@pytest.mark.parametrize("handler", ["restart", "eintr"])
def test_deadlock_under_a_profilers_signals(start, handler, policy):
    target = start("awkward.c", "profiled", "ring", handler)
    members = target.tids["member"]
    wait_until(lambda: target.counters()["rounds"] == len(members), "all ask for a second lock")
    for _ in range(3):
        snapshot = dump(target, f"--stop={policy}", settle="20ms")
        assert sorted(snapshot.finding("deadlock")["threads"]) == sorted(members)


@pytest.mark.parametrize("policy", ["auto", "all"])
def test_correct_program_under_a_profilers_signals(start, policy):
    target = start("awkward.c", "profiled", "ordered", "restart")
    for _ in range(40):
        assert dump(target, f"--stop={policy}").hangs == []


@pytest.mark.parametrize("policy", ["auto", "all"])
@pytest.mark.parametrize("channel", ["pipe", "socket"])
def test_long_write_is_seldom_cut_short(start, channel, policy):
    """Not never: a writer that we fail to see blocked is like any other running thread."""
    target = start("awkward.c", "stream", channel)
    wait_until(lambda: target.counters()["rounds"], "the stream flows")
    for _ in range(30):
        dump(target, f"--stop={policy}")
    assert target.counters()["short"] <= 3


@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build(), Build(static=True)])
def test_stack_of_a_coroutine_is_complete(start, how):
    target = start("awkward.c", "coroutine", how=how)
    thread = dump(target).thread(target.tid("waiter"))
    assert functions(thread)[-2] == "coroutine_body"
    assert thread["stack_complete"]
