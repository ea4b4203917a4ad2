"""Each way to hang inside one process gets its verdict, in a sentence that names the cause."""
import textwrap
import time

import pytest

from harness import LOCKWATCH, MACHINE, TIMEOUT, Build, dump, environment, wait_until

STRIPPED = Build(stripped=True)
SETTLE = "60ms"


@pytest.fixture
def hang(start):
    return lambda *args, how=STRIPPED: start("hangs.c", *args, how=how)


def verdict(target, kind, *options):
    """The only finding, which must be of this kind, and its snapshot."""
    snapshot = dump(target, *options, settle=SETTLE)
    assert [finding["kind"] for finding in snapshot.findings] == [kind]
    return snapshot.findings[0], snapshot


def label(target, role):
    return f"{target.tid(role)} ({role})"


@pytest.mark.parametrize("variant", ["plain", "recursive", "timed", "rwlock"])
def test_lock_that_came_over_fork(hang, variant):
    target = hang("forked", variant)
    child = target.tid("child")
    wait_until(lambda: b") S " in MACHINE.read(f"/proc/{child}/stat"), "the child sleeps")
    finding, _ = verdict(child, "orphaned")
    assert finding["threads"] == [child]
    assert f"{label(target, 'holder')}, is a thread of the parent" in finding["summary"]


@pytest.mark.parametrize("how", [STRIPPED, Build("clang", "-O0")])
@pytest.mark.parametrize("variant", ["plain", "rwlock", "stdio", "inherit", "nested"])
def test_join_while_holding_what_the_thread_wants(hang, variant, how):
    target = hang("joining", variant, how=how)
    finding, _ = verdict(target, "deadlock")
    members = [target.tid("holder"), target.tid("waiter"), *target.tids["manager"]]
    assert sorted(finding["threads"]) == sorted(members)
    assert f"{label(target, 'holder')} waits to join thread" in finding["summary"]
    assert len(textwrap.wrap("DEADLOCK: " + finding["summary"], 76)) <= 3


@pytest.mark.parametrize("variant", ["deadline", "timed"])
def test_cycle_with_a_timeout_is_a_stall(hang, variant):
    target = hang("joining", variant)
    for policy in ["all", "none"]:  # after the stop, the call shows as restart_syscall
        finding, _ = verdict(target, "stall", f"--stop={policy}")
        assert "a timeout will break" in finding["summary"]
        target.wait_parked()


@pytest.mark.parametrize("links", [0, 2, 12])
def test_stall_is_followed_through_joins(hang, links):
    target = hang("chain", links, how=Build())
    finding, _ = verdict(target, "stall")
    assert finding["root"] == target.tid("root")
    assert finding["summary"].startswith(f"Thread {label(target, 'holder')} holds state_lock")
    assert label(target, "root") in finding["summary"]
    assert "is paused until a signal comes in " in finding["summary"]


def test_deadlock_through_once(hang):
    target = hang("once", "plain")
    finding, _ = verdict(target, "deadlock")
    assert sorted(finding["threads"]) == [target.tid("holder"), target.tid("waiter")]
    assert f"being initialised by thread {label(target, 'waiter')} (inferred)" in finding["summary"]


def test_once_inside_its_own_initialiser(hang):
    target = hang("once", "again")
    finding, _ = verdict(target, "deadlock")
    assert finding["threads"] == [target.tid("holder")]
    assert "which it is itself initialising" in finding["summary"]


@pytest.mark.parametrize("variant", ["plain", "timed", "recursive"])
def test_signal_that_woke_nobody_is_no_finding(hang, variant):
    target = hang("unheard", variant, how=Build())
    snapshot = dump(target, settle=SETTLE)
    assert snapshot.findings == []
    lock = snapshot.awaited(target.tids["waiter"][0])
    assert sorted(waiter["tid"] for waiter in lock["waiters"]) == sorted(target.tids["waiter"])
    assert (lock["name"], lock["note"]) == ("work_ready", "its mutex is state_lock")
    assert snapshot.lock(lock["mutex"])["address"] == hex(target.locks["state_lock"])
    assert all(snapshot.thread(tid)["parked_s"] is not None for tid in target.tids["waiter"])


@pytest.mark.parametrize("variant", ["plain", "many", "recursive", "stdio"])
def test_lost_wake_up(hang, variant):
    target = hang("lost", variant)
    finding, _ = verdict(target, "lost-wakeup")
    assert sorted(finding["threads"]) == sorted(target.tids["waiter"])


@pytest.mark.parametrize("end", ["cancel", "return"])
@pytest.mark.parametrize("variant", ["plain", "recursive", "timed", "rwlock", "stdio", "inherit"])
def test_holder_ended_in_its_critical_section(hang, variant, end):
    target = hang("abandoned", f"{variant},{end}")
    snapshot = dump(target, settle=SETTLE)
    finding = snapshot.finding("orphaned")
    assert finding["threads"][0] in target.tids["waiter"]
    assert "exited or was cancelled without unlocking it" in finding["summary"]
    # A stream records a pthread_t, and the kernel has wiped the id that went with it.
    assert variant == "stdio" or f"thread {target.tid('holder')}," in finding["summary"]


def test_holder_that_ends_while_watched_keeps_its_name_and_place(hang, launch):
    target = hang("abandoned", "cancel,watched", how=Build())
    view = launch([LOCKWATCH, "top", "-p", target.pid, "-n", 100], env=environment())
    text = view.process.stdout.readline()  # it has taken its first snapshot
    target.send("go")
    deadline = time.monotonic() + TIMEOUT
    while b"was last seen in work_until_told" not in b" ".join(text.split()):
        assert time.monotonic() < deadline, text
        text += view.process.stdout.readline()
    assert f"owner, thread {label(target, 'holder')}, exited".encode() in b" ".join(text.split())


@pytest.mark.parametrize("variant", ["robust", "robust,inherit"])
def test_robust_mutex_passes_to_an_heir(hang, variant):
    target = hang("abandoned", variant)
    finding, snapshot = verdict(target, "stall")
    assert finding["root"] == target.tid("heir")
    assert snapshot.awaited(target.tid("second"))["note"] == "taken over from an owner that died"


@pytest.mark.parametrize("variant, evidence", [
    ("stray", "lock=0x2"), ("poisoned", "owner=0xa5a5a5a5"), ("ownerless", "locked by no thread"),
    ("unmapped", "unmapped")])
def test_memory_that_is_no_lock(hang, variant, evidence):
    target = hang("overwritten", variant)
    finding, snapshot = verdict(target, "invalid-lock")
    assert evidence in finding["summary"]
    assert snapshot.awaited(target.tid("waiter"))["holders"] == []


def test_overwritten_stream_lock(hang):
    target = hang("overwritten", "stdio")
    assert "FILE stderr" in verdict(target, "invalid-lock")[0]["summary"]


@pytest.mark.parametrize("how", [STRIPPED, Build(static=True)])
@pytest.mark.parametrize("variant", ["one", "all"])
def test_flush_behind_a_blocked_reader(hang, variant, how):
    target = hang("reader", variant, how=how)
    finding, snapshot = verdict(target, "stall")
    assert finding["summary"].startswith(f"Thread {label(target, 'holder')}")
    assert "holds FILE stdin and is blocked reading fd 0" in finding["summary"]
    assert sorted(finding["queued"]) == sorted(target.tids["opener"])
    for tid in target.tids["opener"]:
        assert snapshot.awaited(tid)["name"] == "stdio list lock"


@pytest.mark.parametrize("how", [STRIPPED, Build("clang", "-O0")])
@pytest.mark.parametrize("variant, size", [
    ("inherit", 2), ("inherit", 5), ("inherit,robust", 2), ("inherit,indirect", 3), ("inherit", 1)])
def test_priority_inheritance_cycle(hang, variant, size, how):
    """The kernel refuses the wait that would close the cycle, and glibc parks that thread."""
    target = hang("cycle", variant, size, how=how)
    finding = dump(target).finding("deadlock")
    assert sorted(finding["threads"]) == sorted(target.tids["member"])
    assert len(finding["locks"]) == size
