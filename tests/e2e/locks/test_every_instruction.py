"""One dump is right about a spinner, at whichever instruction the spinner stands."""
import os
import sys

import pytest

from harness import Build, dump, wait_settled
from harness.stepping import each_instruction, stop
from locks.test_openmp import start_scene
from locks.test_tbb import PLAIN, SPECULATIVE, STRIPPED, tbb

BUILDS = [Build("gcc", "-O2"), Build("gcc", "-O0"), Build("clang", "-O2", stripped=True)]


def stopped(target):
    wait_settled(target.pid)
    stop(target)
    return target


def holders(lock):
    return [holder["tid"] for holder in lock["holders"]]


def check_loop(target, role, holding="holder"):
    """Returns the waiter's mode, which must be the same at each instruction."""
    tid, modes = stopped(target).tids[role][0], set()
    for place in each_instruction(target, tid):
        snapshot = dump(target)
        lock = snapshot.awaited(tid)
        assert sorted(holders(lock)) == sorted(target.tids[holding]), place
        if "lock" in target.locks:
            assert lock["address"] == hex(target.locks["lock"]), place
        modes.add(snapshot.thread(tid)["wait_mode"])
    (mode,) = modes
    return mode


@pytest.mark.parametrize("how", BUILDS)
@pytest.mark.parametrize("kind", ["pthread", "exchange", "backoff", "ticket", "reader",
                                  "polite-reader"])
def test_plain_spinner(start, kind, how):
    mode = check_loop(start("spinners.c", kind, how=how), "waiter")
    assert mode == ("shared" if "reader" in kind else "exclusive")


def test_spinner_that_naps(start):
    check_loop(start("spinners.c", "napping"), "waiter")


@pytest.mark.parametrize("how", [PLAIN, STRIPPED])
@pytest.mark.parametrize("scene, role", [
    ("held spin_mutex", "waiter"), ("held spin_rw_mutex", "waiter"),
    ("held spin_rw_mutex", "reader"), ("read spin_rw_mutex", "waiter"),
    ("held queuing_mutex", "waiter"), ("held queuing_rw_mutex", "reader"),
    ("upgrade queuing_rw_mutex", "waiter"), ("table", "waiter")])
def test_tbb(start, scene, role, how):
    mode = check_loop(start("tbb_locks.cpp", *scene.split(), how=how), role)
    assert mode == ("shared" if role == "reader" else "exclusive")


def test_speculative_tbb(start):
    check_loop(start("tbb_locks.cpp", "held", "speculative_spin_rw_mutex", how=SPECULATIVE),
               "waiter")


def test_spinner_that_holds_its_own_lock(start):
    target = start("tbb_locks.cpp", how=STRIPPED, parked=False, env=os.environ | {"REENTER": "1"})
    check_loop(target, "main", holding="main")


@pytest.mark.parametrize("runtime", ["gomp-spinning", "kmp-active"])
def test_openmp(start, runtime):
    check_loop(start_scene(start, runtime, "contend", "lock"), "waiter")


def check_backing_out(target, reader, places):
    """Returns how many of the places had the reader's share in the word."""
    others, added = lock_word(target), 0
    for place in places:
        added += lock_word(target) > others
        snapshot = dump(target)
        assert holders(snapshot.lock_at(target.locks["lock"])) == [target.tid("holder")], place
        assert not snapshot.thread(reader)["holds"] and not snapshot.hangs, place
    return added


def lock_word(target, new=None):
    """The low byte, which is all that these locks use here."""
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(target.locks["lock"])
        if new is None:
            return int.from_bytes(memory.read(1), sys.byteorder)
        return memory.write(bytes([new]))


@pytest.mark.parametrize("source, args, role, how", [
    *(("spinners.c", ["polite-reader"], "waiter", how) for how in BUILDS),
    *(("tbb_locks.cpp", ["held", "spin_rw_mutex"], "reader", how)
      for how in [PLAIN, STRIPPED, tbb("gcc", "-O0", stripped=True), tbb("clang", "-O0")])])
def test_reader_that_loses_a_race_holds_nothing(start, source, args, role, how):
    target = stopped(start(source, *args, how=how))
    reader, seen = target.tid(role), set()
    assert list(each_instruction(target, reader, seen))
    # As if the writer had left, and come back as soon as the reader had seen the lock free.
    taken = lock_word(target)
    lock_word(target, 0)
    places = each_instruction(target, reader, seen)
    next(places)
    lock_word(target, taken)
    assert check_backing_out(target, reader, places)


@pytest.mark.parametrize("how", BUILDS)
def test_reader_that_tries_only_once_holds_nothing(start, how):
    target = stopped(start("spinners.c", "trying-reader", how=how))
    reader = target.tid("waiter")
    next(place for place in each_instruction(target, reader) if lock_word(target) == 1)
    assert check_backing_out(target, reader, each_instruction(target, reader))
