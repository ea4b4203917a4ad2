"""Waits inside glibc and libstdc++ get their kind, name and holder, with no debug symbols."""
import ctypes
import os

import pytest

from harness import Build, dump

LIBRARIES = ("-ldl", "-lrt")
STRIPPED = Build(stripped=True, libraries=LIBRARIES)
NAMED = Build(libraries=LIBRARIES)
STATIC = Build(static=True, libraries=LIBRARIES)
BUILDS = [STRIPPED, Build("clang", "-O0", libraries=LIBRARIES), STATIC]
BARE = Build(static=True, stripped=True, libraries=LIBRARIES)


@pytest.fixture
def scene(start):
    return lambda *args, how=STRIPPED, **more: start("libc_waits.c", *args, how=how, **more)


def awaited(target, kind, holder=None, *options, **dump_args):
    """The one lock that all the waiters wait for. holder is a role and its evidence."""
    snapshot = dump(target, *options, **dump_args)
    lock = snapshot.awaited(target.tids["waiter"][0])
    assert lock["kind"] == kind
    assert sorted(waiter["tid"] for waiter in lock["waiters"]) == sorted(target.tids["waiter"])
    assert [(each["tid"], each["evidence"]) for each in lock["holders"]] == (
        [(target.tid(holder[0]), holder[1])] if holder else [])
    # Where nothing else could arrive at a barrier, that is a hang.
    assert [hang for hang in snapshot.hangs if hang.get("cause") != "deserted"] == []
    return lock


@pytest.mark.parametrize("how", [*BUILDS, BARE])
@pytest.mark.parametrize("call", ["plain", "timed", "clock", "c11"])
def test_join(scene, call, how):
    target = scene("join", call, how=how)
    lock = awaited(target, "join", ("holder", "read"))
    assert lock["name"] == f"the end of thread {target.tid('holder')} (holder)"


def test_join_is_no_stall(scene):
    assert dump(scene("join", "plain"), settle="50ms").findings == []


def test_timed_join_after_a_stop(scene):
    """The first stop turns the call into restart_syscall."""
    target = scene("join", "timed")
    for policy in ["all", "none", "auto"]:
        awaited(target, "join", ("holder", "read"), f"--stop={policy}")
        target.wait_parked()


@pytest.mark.parametrize("how", BUILDS)
@pytest.mark.parametrize("call", ["plain", "c11"])
def test_once_has_its_own_initialiser(scene, call, how):
    target = scene("once", call, how=how)
    lock = awaited(target, "once", ("holder", "inferred"))
    assert lock["address"] == hex(target.locks["the_once"])


@pytest.mark.parametrize("how", [*BUILDS, BARE])
@pytest.mark.parametrize("stream, name", [
    ("stdout", "FILE stdout"), ("stderr", "FILE stderr"), ("/dev/null", "FILE fd 20 (/dev/null)"),
    ("memory", "FILE without a descriptor")])
def test_stdio(scene, stream, name, how):
    assert awaited(scene("stdio", stream, how=how), "stdio", ("holder", "read"))["name"] == name


def test_loader_lock(scene, tmp_path):
    os.mkfifo(tmp_path / "slow.so")
    target = scene("loader", tmp_path / "slow.so")
    assert awaited(target, "mutex", ("holder", "read"))["name"] == "loader lock"


def test_loader_list_lock(scene):
    assert awaited(scene("loader-list"), "mutex", ("holder", "read"))["name"] == "loader list lock"


@pytest.mark.parametrize("libc_symbols", [False, True])
@pytest.mark.parametrize("call, name", [
    ("localtime", "time zone lock"), ("setenv", "environment lock"), ("random", "random lock"),
    ("malloc", "malloc arena"), ("mallopt", "malloc main arena"), ("atexit", "atexit lock")])
def test_internal_lock(scene, call, name, libc_symbols):
    target = scene("reenter", call)
    lock = dump(target, libc_symbols=libc_symbols).awaited(target.tid("waiter"))
    assert (lock["kind"], lock["name"]) == ("libc-lock", name)
    assert {holder["tid"] for holder in lock["holders"]} <= {target.tid("waiter")}


@pytest.mark.parametrize("how", BUILDS)
def test_barrier_counts_the_missing(scene, how):
    target = scene("barrier", how=how)
    lock = awaited(target, "barrier")
    assert lock["address"] == hex(target.locks["the_barrier"])
    assert lock["note"] == "2 of 3 threads arrived, 1 missing"


@pytest.mark.parametrize("call", ["signal", "broadcast"])
def test_woken_waiters_wait_for_the_mutex(scene, call):
    target = scene("relock", call)
    assert awaited(target, "mutex", ("main", "read"))["address"] == hex(target.locks["the_mutex"])


def test_destroying_a_condvar_that_has_a_waiter(scene):
    target = scene("destroy")
    if target.tids["refused"]:
        assert dump(target, settle="50ms").findings == []
        return
    awaited(target, "condvar-destroy", ("holder", "inferred"))
    summary = dump(target, settle="50ms").finding("stall")["summary"]
    assert f"destroying a condvar on which thread {target.tid('holder')} (holder)" in summary


def test_setuid_waits_for_every_thread(scene):
    assert "every thread" in awaited(scene("setxid"), "setxid", ("deaf", "read"))["note"]


def test_aio_suspend(scene):
    assert awaited(scene("aio"), "aio")["name"] == "asynchronous I/O"


def test_system_v_semaphore_has_a_note_and_no_holder(scene):
    libc = ctypes.CDLL(None)
    ipc_private, ipc_remove = 0, 0
    semaphores = libc.semget(ipc_private, 2, 0o600)
    assert semaphores >= 0
    try:
        target = scene("sysv", semaphores)
        lock = awaited(target, "sysv-semaphore")
        assert lock["name"] == f"System V semaphore {semaphores}[1]"
        assert lock["note"] == f"value 0; pid {target.pid} was the last to operate on it"
        target.close()
    finally:
        libc.semctl(semaphores, 0, ipc_remove)


@pytest.mark.parametrize("scenario, kind", [
    ("join plain", "join"), ("once plain", "once"), ("stdio stdout", "stdio"),
    ("barrier", "barrier"), ("setxid", "setxid"), ("aio", "aio")])
def test_kinds_with_libc_symbols(scene, scenario, kind):
    target = scene(*scenario.split(), how=NAMED)
    assert dump(target, libc_symbols=True).awaited(target.tids["waiter"][0])["kind"] == kind


@pytest.mark.parametrize("policy", ["auto", "all"])
@pytest.mark.unsanitized
def test_no_false_hang_in_a_busy_program(scene, policy):
    target = scene("busy", parked=False)
    kinds = set()
    for turn in range(40):
        snapshot = dump(target, f"--stop={policy}", settle="20ms" if turn % 8 == 0 else "0")
        assert snapshot.hangs == []
        kinds |= {lock["kind"] for lock in snapshot.locks}
    assert kinds


@pytest.mark.parametrize("how", [Build("gcc", "-O2", flags=("-std=gnu++20",)),
                                 Build("clang", "-O0", flags=("-std=gnu++20",)),
                                 Build(stripped=True, flags=("-std=gnu++20",))])
def test_standard_library_waits(start, how):
    target = start("cxx_waits.cpp", how=how)
    snapshot = dump(target)
    kinds = {"guard": "static-guard", "future": "future", "timed-future": "future",
             "once": "once", "join": "join"}
    inlined = {"latch": "latch", "atomic": "atomic", "wide-atomic": "atomic",
               "semaphore": "semaphore", "barrier": "barrier"}
    kinds |= dict.fromkeys(inlined, "futex") if how.stripped else inlined
    locks = {role: snapshot.awaited(target.tid(role)) for role in kinds}
    assert {role: lock["kind"] for role, lock in locks.items()} == kinds
    assert [holder["tid"] for holder in locks["once"]["holders"]] == target.tids["once-holder"]
    assert locks["latch"]["address"] == hex(target.locks["latch"])
    if not how.stripped:
        assert locks["guard"]["name"] == "static settings()::value"
        assert locks["latch"]["note"] == "2 missing"
        assert "stand-in" in locks["wide-atomic"]["note"]
    assert snapshot.hangs == []
