"""Verdicts on programs in the plain style of a bug report."""
import pytest

from harness import Build, dump, functions
from harness.spinners import dump_settled

STRIPPED = Build(stripped=True)


def kinds(snapshot):
    return [finding["kind"] for finding in snapshot.findings]


@pytest.mark.parametrize("event", ["barrier", "condvar", "future"])
def test_event_that_no_thread_can_bring_about(start, event):
    target = start("reported.cpp", event, how=STRIPPED)
    snapshot = dump(target, settle="60ms")
    assert kinds(snapshot) == ["deadlock"]
    assert set(snapshot.findings[0]["threads"]) == {target.tid("waiter"), target.tid("holder")}
    assert "no thread can end that wait" in snapshot.findings[0]["summary"]


@pytest.mark.parametrize("scene, kind", [(("barrier", "sleeper"), "deadlock"),
                                         (("semaphore",), "deadlock"), (("timed",), "stall")])
def test_only_what_could_end_the_wait_makes_it_a_stall(start, scene, kind):
    assert kinds(dump(start("reported.cpp", *scene, how=STRIPPED), settle="60ms")) == [kind]


def test_idle_pool_with_every_thread_blocked(start):
    assert kinds(dump(start("reported.cpp", "idle", how=STRIPPED), settle="60ms")) == []


def test_stall_whose_waiter_keeps_getting_signals(start):
    target = start("reported.cpp", "condvar", "signals", how=STRIPPED)
    snapshot = dump_settled(target, settle=None)
    assert kinds(snapshot) == ["stall"]
    assert snapshot.findings[0]["root"] == target.tid("holder")


def test_pthread_spinlock_taken_twice(start):
    target = start("reported.cpp", "spin-twice", how=STRIPPED)
    snapshot = dump_settled(target, settle=None)
    assert snapshot.finding("deadlock")["threads"] == [target.tid("holder")]


def test_stall_counts_the_readers(start):
    snapshot = dump(start("reported.cpp", "readers", how=STRIPPED), settle="60ms")
    assert "as one of 2 readers" in snapshot.finding("stall")["summary"]


def test_lock_in_a_namespace_is_held_in_the_lambda(start):
    target = start("reported.cpp", "semaphore", how=Build("gcc", "-O2"))
    snapshot = dump(target, "--lock", "app::state")
    holder, = snapshot.awaited(target.tid("waiter"))["holders"]
    assert functions(snapshot.thread(holder["tid"]))[holder["frame"]].startswith("main::{lambda")
