"""Processes that are stopped, traced or frozen, and those that wait for them."""
import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness import build, dump, lockwatch, require, wait_until
from harness.machine import MACHINE
from harness.stepping import PTRACE_DETACH, PTRACE_INTERRUPT, PTRACE_SEIZE
from waits.scenes import STRIPPED, activity, judged, wait_stuck


@pytest.fixture
def family(launch):
    """A parent that waits for its child, the "peer"."""
    target = launch([build("channels.c", STRIPPED), "await-child", "pipe", "hung"])
    target.expect("ready")
    for pid in (target.pid, target.tid("peer")):
        wait_stuck(pid, [pid])
    return target


def await_state(pid, letter):
    wait_until(lambda: activity(pid)[str(pid)][0] == letter, f"it is in state {letter}")


def test_a_parent_of_an_idle_child_is_clear(family):
    snapshot = judged(family)
    assert (snapshot.verdict, len(snapshot.json["processes"])) == ("clear", 1)


def test_a_stopped_target_is_the_headline(family):
    os.kill(family.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, family.pid, os.WSTOPPED)  # as a shell does, which clears the signal
    result = lockwatch("dump", "-p", family.pid, "--settle", "0")
    assert (result.returncode, result.stdout.splitlines()[0]) == (
        0, f"STALL: Process {family.pid} (channels) is stopped by SIGSTOP.")
    assert judged(family).findings[0]["next"].endswith(f"kill -CONT {family.pid}")
    await_state(family.pid, "T")


def test_waiting_for_a_stopped_child(family):
    os.kill(family.tid("peer"), signal.SIGSTOP)
    await_state(family.tid("peer"), "T")
    (finding,) = judged(family).findings
    assert (finding["threads"], finding["root"]) == ([family.pid], family.tid("peer"))
    assert "stopped by SIGSTOP" in finding["summary"]


def test_waiting_for_a_stopped_writer(launch):
    target = launch([build("channels.c", STRIPPED), "ask", "unix", "hung"])
    target.expect("ready")
    wait_stuck(target.pid, [target.pid])
    os.kill(target.tid("peer"), signal.SIGSTOP)
    await_state(target.tid("peer"), "T")
    assert judged(target).finding("stall")["root"] == target.tid("peer")


@pytest.mark.parametrize("who", ["main", "peer"])
def test_a_debugger_is_named(family, launch, who):
    debugger = launch([require("gdb"), "-q", "-nx", "-readnever", "-p", family.tid(who)])
    await_state(family.tid(who), "t")
    wait_stuck(family.tid(who), [family.tid(who)], checks=60)
    (finding,) = judged(family).findings
    assert finding["root"] == family.tid(who)
    assert f"its tracer, pid {debugger.pid} (gdb)" in finding["summary"]


def test_one_traced_thread_in_a_crowd(start):
    """Its call and its stack are those of all the others. Only its own stat file tells."""
    target = start("herd.c", 100)
    tid = target.tids["idler"][5]
    MACHINE.ptrace(PTRACE_SEIZE, tid)
    try:
        MACHINE.ptrace(PTRACE_INTERRUPT, tid)
        MACHINE.await_trap(tid)
        wait_stuck(target.pid, [tid], checks=60)
        snapshot = dump(target, "--settle", "0")
    finally:
        MACHINE.ptrace(PTRACE_DETACH, tid)
    assert [thread["tid"] for thread in snapshot.threads if thread["state"] == "stopped"] == [tid]
    assert [(each["cause"], each["root"]) for each in snapshot.findings] == [("stopped", tid)]


@contextlib.contextmanager
def frozen(pid, mount, control, words):
    group = Path(mount) / f"lockwatch-test-{pid}"
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(pid))
        (group / control).write_text(words[0])
        wait_stuck(pid, [int(tid) for tid in activity(pid)])
        yield group / control
    finally:
        (group / control).write_text(words[1])
        (Path(mount) / "cgroup.procs").write_text(str(pid))
        group.rmdir()


FREEZERS = [("/sys/fs/cgroup", "cgroup.freeze", ("1", "0")),
            ("/sys/fs/cgroup/unified", "cgroup.freeze", ("1", "0")),
            ("/sys/fs/cgroup/freezer", "freezer.state", ("FROZEN", "THAWED"))]


@pytest.fixture
def freezers():
    usable = [each for each in FREEZERS if os.access(f"{each[0]}/cgroup.procs", os.W_OK)]
    return usable or pytest.skip("no cgroup can be made here")


def test_a_thread_frozen_in_its_own_code_is_not_running(start, freezers):
    target = start("herd.c", 4, "busy")
    for freezer in freezers:
        with frozen(target.pid, *freezer):
            snapshot = dump(target, "--settle", "0", "--stop=all")
        assert {thread["doing"] for thread in snapshot.threads
                if not thread["waits_for"]} == {"frozen with its cgroup"}


@pytest.mark.parametrize("who", ["main", "peer"])
def test_a_frozen_cgroup_is_named(family, freezers, who):
    for freezer in freezers:
        with frozen(family.tid(who), *freezer) as control:
            (finding,) = judged(family).findings
        assert finding["root"] == family.tid(who)
        assert "frozen" in finding["summary"] and str(control) in finding["next"]


def test_a_baton_that_was_stopped_on_its_way_is_no_deadlock(start):
    target = start("handovers.c", "coroutines", 3_600_000, parked=False)
    wait_stuck(target.pid, target.tids["waiter"])
    os.kill(target.pid, signal.SIGSTOP)
    await_state(target.pid, "T")
    wait_stuck(target.pid, target.tids["waiter"], checks=60)
    assert [finding["cause"] for finding in judged(target).findings] == ["stopped"]
