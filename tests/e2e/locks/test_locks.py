"""Each kind of lock gets its kind, address, holder and waiters, with no debug symbols for libc."""
import pytest

from harness import BUILDS, Build, dump

CALLS = ["plain", "timed", "clock"]
MUTEX_TRAITS = ["default", "normal", "recursive", "errorcheck", "adaptive", "robust", "shared",
                "pi", "pp", "robust pi", "recursive pi", "robust recursive shared"]


def holders(lock):
    return [(holder["tid"], holder["mode"], holder["evidence"]) for holder in lock["holders"]]


def check_wait(target, kind, held, *options, **dump_args):
    """Checks the one lock of a scenario of locks.c."""
    snapshot = dump(target, *options, **dump_args)
    (address,) = target.locks.values()
    lock = snapshot.awaited(target.tids["waiter"][0])
    assert (lock["kind"], lock["address"]) == (kind, hex(address))
    assert sorted(waiter["tid"] for waiter in lock["waiters"]) == sorted(target.tids["waiter"])
    assert holders(lock) == ([(target.tid("holder"), "exclusive", "read")] if held else [])
    if held:
        assert snapshot.thread(target.tid("holder"))["holds"] == [lock["id"]]
    assert snapshot.hangs == []
    return snapshot


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("traits", MUTEX_TRAITS)
def test_mutex(start, traits, call):
    check_wait(start("locks.c", "mutex", call, *traits.split()), "mutex", held=True)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("waiters", ["read", "write", "read prefer-writers",
                                     "write prefer-writers"])
def test_rwlock_held_by_a_writer(start, waiters, call):
    check_wait(start("locks.c", "rwlock", call, "write", *waiters.split()), "rwlock", held=True)


@pytest.mark.parametrize("call", CALLS)
def test_rwlock_held_by_a_reader_accuses_nobody_else(start, call):
    target = start("locks.c", "rwlock", call, "read", "write")
    snapshot = dump(target)
    for tid in target.tids["waiter"]:
        lock = snapshot.awaited(tid)
        assert (lock["kind"], lock["address"]) == ("rwlock", hex(target.locks["the_rwlock"]))
        assert holders(lock) in ([], [(target.tid("holder"), "shared", "inferred")])
    assert snapshot.hangs == []


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", ["condvar", "semaphore"])
def test_idle_wait_is_no_finding(start, kind, call):
    snapshot = check_wait(start("locks.c", kind, call), kind, held=False, settle=None)
    assert snapshot.findings == []


@pytest.mark.parametrize("scenario", ["futex 0", "futex 1", "futex 2", "futex 3", "lookalike"])
def test_raw_futex_is_not_taken_for_a_lock(start, scenario):
    snapshot = check_wait(start("locks.c", *scenario.split()), "futex", held=False, settle=None)
    assert snapshot.findings == []


KINDS = [("mutex plain default", "mutex", True), ("mutex timed default", "mutex", True),
         ("rwlock plain write read", "rwlock", True), ("rwlock timed write write", "rwlock", True),
         ("condvar plain", "condvar", False), ("semaphore timed", "semaphore", False),
         ("futex 2", "futex", False)]


@pytest.mark.parametrize("how", [*BUILDS, Build(static=True, stripped=True)])
@pytest.mark.parametrize("scenario, kind, held", KINDS)
def test_kinds_in_every_build(start, how, scenario, kind, held):
    check_wait(start("locks.c", *scenario.split(), how=how), kind, held)


@pytest.mark.parametrize("scenario, kind, held", KINDS)
def test_kinds_with_libc_symbols(start, scenario, kind, held):
    check_wait(start("locks.c", *scenario.split()), kind, held, libc_symbols=True)


@pytest.mark.parametrize("scenario, kind, held", KINDS)
def test_kinds_under_each_stop_policy(start, scenario, kind, held):
    """After the first stop, a timed wait shows as restart_syscall."""
    target = start("locks.c", *scenario.split())
    for policy in ["none", "all", "auto", "none", "all"]:
        check_wait(target, kind, held, f"--stop={policy}")
        target.wait_parked()


@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build("clang", "-O2", stripped=True)])
def test_standard_library_locks(start, how):
    target = start("std_locks.cpp", how=how)
    snapshot = dump(target)
    kinds = {"plain": "mutex", "recursive": "mutex", "timed": "mutex", "reader": "rwlock",
             "writer": "rwlock", "condition": "condvar"}
    for role, kind in kinds.items():
        lock = snapshot.awaited(target.tid(role))
        assert (role, lock["kind"], lock["address"]) == (role, kind, hex(target.locks[role]))
        assert holders(lock) == ([] if kind == "condvar" else [(target.pid, "exclusive", "read")])
    assert snapshot.hangs == []


def test_a_herd_shares_one_lock(start):
    target = start("herd.c", 500)
    snapshot = dump(target)
    lock = snapshot.lock_at(target.locks["herd_lock"])
    assert sorted(waiter["tid"] for waiter in lock["waiters"]) == sorted(target.tids["waiter"])
    assert sorted(thread["tid"] for thread in snapshot.threads) == target.threads()
    assert all(thread["stack_complete"] for thread in snapshot.threads)
