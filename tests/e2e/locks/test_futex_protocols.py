"""Futex locks that are more than a word that is zero when free, and what only resembles them."""
import pytest

from harness import Build, dump

from .test_libraries import RUSTC
from .test_sleeping_locks import BUILDS, check_cycle, library_build

TICKETS = ["ticket", "packed-ticket"]
MUTEXES = ["owner-id", "checked-owner", "spins-first", "marks-beside", "two-bits", "two-states"]
READ_WRITE = ["drains-readers", "waits-for-bits"]
each_build = pytest.mark.parametrize("how", BUILDS, ids=str)


def named(target):
    snapshot = dump(target)
    return [holder["tid"] for holder in snapshot.awaited(target.tid("waiter"))["holders"]]


@each_build
@pytest.mark.parametrize("lock, order", [
    *((lock, "ww") for lock in TICKETS + MUTEXES),
    *((lock, order) for lock in READ_WRITE for order in ("rw", "wr"))])
def test_cycle(start, lock, order, how):
    target = start("sleeping_locks.cpp", lock, "cycle", order, how=how)
    if lock == "ticket" or (lock, order) == ("drains-readers", "rw"):
        target.locks["first"] += 4  # it is their second word that is waited on
    check_cycle(target, "futex-lock")


@pytest.mark.parametrize("lock", MUTEXES + READ_WRITE)
def test_holder_that_never_unlocks(start, lock):
    target = start("sleeping_locks.cpp", lock, "held", how=BUILDS[0])
    assert named(target) == [target.tid("holder")]


@each_build
def test_what_is_no_lock_does_not_pass_for_one(start, how):
    target = start("sleeping_locks.cpp", "other-lookalikes", how=how)
    snapshot = dump(target, settle="50ms")
    for role in "queue", "rounds", "group", "janitor", "turnstile":
        for tid in target.tids[role]:
            awaited = snapshot.awaited(tid)
            assert (awaited["kind"], awaited["holders"]) == ("futex", []), role


@each_build
def test_lock_whose_waiter_only_passes_through(start, how):
    target = start("sleeping_locks.cpp", "passes-through", how=how)
    assert named(target) == [target.tid("holder")]


@each_build
@pytest.mark.parametrize("scene", ["completer-stays", "holder-unclear"])
def test_taker_is_not_named_once_another_thread_has_released(start, scene, how):
    target = start("sleeping_locks.cpp", "released-for-it", scene, how=how)
    assert target.tid("innocent") not in named(target)


def test_full_boost_queue_is_no_shared_mutex(start):
    target = start("sleeping_locks.cpp", "full-queue", how=library_build("Boost"))
    snapshot = dump(target)
    assert [snapshot.awaited(tid)["kind"] for tid in target.tids["producer"]] == ["condvar"] * 2


@pytest.mark.parametrize("order", ["ww", "rw", "wr", "rr"])
@pytest.mark.parametrize("rustc", RUSTC)
def test_rust_rwlock_taken_twice(start, rustc, order):
    target = start("rust_relock.rs", order, how=Build(rustc, stripped=True))
    snapshot = dump(target, settle="50ms")
    holder = target.tid("holder")
    assert holder in snapshot.finding("deadlock")["threads"]
    assert [found["tid"] for found in snapshot.awaited(holder)["holders"]] == [holder]


def test_sleepers_beyond_the_work_limit_are_said_to_be_unexamined(start):
    target = start("many_places.c", "scatter")
    snapshot = dump(target)
    notes = [snapshot.awaited(tid).get("note") or "" for tid in target.tids["sleeper"]]
    assert {"too many sleepers" in note for note in notes} == {True, False}
