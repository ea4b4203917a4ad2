"""A sample of the lock tests, which test_32_bit_locks.py and aarch64/ run on their own CPUs."""
import functools

import pytest

from locks import test_all_locks
from verdicts import test_deadlocks
from verdicts import test_hangs
from locks import test_libc_waits
from locks import test_locks
from locks import test_openmp
from harness import Build, dump, wait_until
from verdicts.test_hangs import hang  # noqa: F401

BARE = Build(static=True, stripped=True)


@pytest.mark.parametrize("scenario, kind, held", [
    ("mutex plain recursive", "mutex", True), ("mutex timed adaptive", "mutex", True),
    ("mutex clock robust pi", "mutex", True), ("mutex plain robust shared", "mutex", True),
    ("rwlock plain write read", "rwlock", True), ("rwlock timed write write", "rwlock", True),
    ("condvar timed", "condvar", False), ("semaphore plain", "semaphore", False),
    ("futex 2", "futex", False)])
@pytest.mark.parametrize("how", [Build(), BARE])
def test_kind_and_holder(start, how, scenario, kind, held):
    test_locks.check_wait(start("locks.c", *scenario.split(), how=how), kind, held)


@pytest.mark.parametrize("how, policy", [(Build(), "none"), (Build(), "all"),
                                         (Build("clang", "-O0"), "auto")])
def test_cycle(start, how, policy):
    target = start("bank.c", "cycle", 3, how=how)
    snapshot = dump(target, f"--stop={policy}")
    test_deadlocks.check_cycle(target, snapshot, 3)
    assert snapshot.awaited(target.tid("teller-0"))["name"] == "accounts[1].lock"


@pytest.mark.parametrize("scenario", ["joining rwlock", "joining stdio", "once plain",
                                      "cycle inherit,robust 2", "cycle inherit,indirect 3"])
def test_deadlock(hang, scenario):  # noqa: F811
    target = hang(*scenario.split())
    members = [tid for role in ["holder", "waiter", "member"] for tid in target.tids[role]]
    assert sorted(dump(target).finding("deadlock")["threads"]) == sorted(members)


@pytest.mark.parametrize("variant", ["plain", "rwlock", "stdio"])
def test_orphaned(hang, variant):  # noqa: F811
    test_hangs.test_holder_ended_in_its_critical_section(hang, variant, "cancel")


def test_condvar_has_its_mutex(hang):  # noqa: F811
    target = hang("unheard", "plain")
    snapshot = dump(target)
    mutex = snapshot.lock(snapshot.awaited(target.tids["waiter"][0])["mutex"])
    assert mutex["address"] == hex(target.locks["state_lock"])


@pytest.mark.parametrize("check, args", [
    (test_libc_waits.test_loader_list_lock, ()),
    (test_libc_waits.test_barrier_counts_the_missing, (test_libc_waits.STRIPPED,)),
    (test_libc_waits.test_stdio, ("/dev/null", "FILE fd 20 (/dev/null)", test_libc_waits.STRIPPED)),
    (test_libc_waits.test_internal_lock, ("localtime", "time zone lock", False)),
    (test_libc_waits.test_internal_lock, ("mallopt", "malloc main arena", False))])
def test_wait_inside_libc(start, check, args):
    check(functools.partial(start, "libc_waits.c", how=test_libc_waits.STRIPPED), *args)


def test_locks_that_nobody_waits_for(start):
    test_all_locks.test_finds_what_is_held_and_no_decoy(start, Build())


@pytest.mark.parametrize("check, what", [
    (test_openmp.test_lock_has_its_name_and_holder, "nest"),
    (test_openmp.test_lock_has_its_name_and_holder, "unnamed"),
    (test_openmp.test_barrier_is_held_by_the_late, "explicit")])
def test_libgomp(start, check, what):
    check(functools.partial(test_openmp.start_scene, start), "gomp-passive", what)


def test_correct_busy_program_never_hangs(start):
    target = start("orderly.c", "mutex")
    rounds = target.counters()["rounds"]
    snapshots = [dump(target, f"--stop={policy}") for policy in ["auto", "all", "none"] * 3]
    assert not any(snapshot.hangs for snapshot in snapshots)
    assert any(thread["waits_for"] for snapshot in snapshots for thread in snapshot.threads
               if thread["tid"] != target.pid)
    wait_until(lambda: target.counters()["rounds"] > rounds, "it goes on")
