"""Threads that are never at rest, that a stop would harm, or that run on stacks of their own."""
import pytest

from harness import CPU, LOCKWATCH, Build, dump, environment, functions, wait_until
from harness.machine import MACHINE
from harness.stepping import PTRACE_DETACH, PTRACE_SEIZE

PTRACE_O_TRACECLONE = 8
each_channel = pytest.mark.parametrize("channel", ["pipe", "socket"])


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


def let_flow(target):
    target.send("flow")
    wait_until(lambda: target.counters()["rounds"], "the stream flows")


@each_channel
def test_long_write_is_not_cut_short(start, channel):
    target = start("awkward.c", "stream", channel)
    let_flow(target)
    for _ in range(30):
        dump(target)
    assert target.counters()["short"] == 0


@each_channel
def test_writer_once_seen_asleep_is_spared_when_all_are_stopped(start, launch, tmp_path, channel):
    """One that has only been seen awake is stopped, so the first look must precede the flow."""
    def looks():
        assert view.process.poll() is None
        return reports.read_text().count("\nTaken ")

    target, reports = start("awkward.c", "stream", channel), tmp_path / "reports"
    reports.touch()
    view = launch(["sh", "-c", 'exec "$@" >"$0"', reports, LOCKWATCH, "top", "-p", target.pid,
                   "--stop=all", "--settle", "0", "-d", "1ms", "-n", 1_000_000], env=environment())
    wait_until(looks, "it has seen the writer asleep")
    let_flow(target)
    enough = looks() + 100
    wait_until(lambda: looks() >= enough, "it has looked at the flowing stream")
    assert target.counters()["short"] == 0


@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build(), Build(static=True)])
def test_stack_of_a_coroutine_is_complete(start, how):
    target = start("awkward.c", "coroutine", how=how)
    thread = dump(target).thread(target.tid("waiter"))
    assert functions(thread)[-2] == "coroutine_body"
    assert thread["stack_complete"]


@pytest.mark.skipif(CPU != "x86_64", reason="elsewhere clone keeps its unwind tables")
@pytest.mark.parametrize("how", [Build(), Build(static=True, stripped=True)])
def test_stack_of_a_thread_that_has_not_yet_run_is_complete(start, how):
    """Its first instructions, which it shares with its parent, have no unwind tables."""
    target = start("awkward.c", "births", how=how)
    MACHINE.ptrace(PTRACE_SEIZE, target.pid, PTRACE_O_TRACECLONE)
    target.send("start")
    MACHINE.await_trap(target.pid)
    newborn, = set(target.threads()) - {target.pid}
    try:
        MACHINE.await_trap(newborn)
        snapshot = dump(target)
    finally:
        for tid in newborn, target.pid:
            MACHINE.ptrace(PTRACE_DETACH, tid)
    assert all(thread["stack_complete"] for thread in snapshot.threads)
    assert len(snapshot.thread(newborn)["frames"]) == 1
    assert len(snapshot.thread(target.pid)["frames"]) > 3
