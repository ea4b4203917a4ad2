"""Locks and commands on aarch64."""
import functools

import pytest

from verdicts import test_hangs
from locks import test_openmp
from locks import test_every_instruction, test_futex_protocols
from locks import test_hard_holders, test_sleeping_locks, test_tbb
from cpus.every_cpu import *  # noqa: F401, F403
from harness import Build, dump, lockwatch
from harness.spinners import holders
from harness.stepping import each_instruction


@pytest.mark.parametrize("name", ["spin_mutex", "rw_mutex"])
def test_tbb_holder(start, name):
    target = start("tbb_locks.cpp", "held", name, "heap", how=test_tbb.PLAIN)
    assert test_tbb.check_holders(target)["detail"] == f"tbb::{name}"


def test_queuing_rw_mutex_cycle(start):
    scene = functools.partial(start, "tbb_locks.cpp")
    test_tbb.test_cycle(scene, "queuing_rw_mutex", test_tbb.PLAIN)


def test_queuing_rw_mutex_cycle_at_each_instruction(start):
    target = start("tbb_locks.cpp", "cycle", "queuing_rw_mutex", how=test_tbb.PLAIN)
    left, right = test_every_instruction.stopped(target).tids["member"]
    places = 0
    for places, place in enumerate(each_instruction(target, left), 1):
        snapshot = dump(target)
        for waiter, holder in (left, right), (right, left):
            assert holders(snapshot.awaited(waiter)) == {(holder, "exclusive", "read")}, place
    assert places > 10  # the library's loop, a PLT stub and sched_yield


@pytest.mark.parametrize("library", ["Qt6Core", "Boost", "libc++"])
def test_read_write_cycle(start, library):
    test_sleeping_locks.test_read_write_cycle(start, library, "rw")


def test_qmutex(start):
    test_sleeping_locks.test_qmutex(start, "Qt6Core")


def test_parking_lot(start):
    test_sleeping_locks.test_parking_lot(start, "mutex")


def test_tcmalloc(start):
    test_sleeping_locks.test_allocator(start, test_sleeping_locks.TCMALLOC, "futex-lock")


@pytest.mark.parametrize("lock, order", [("three-states", "ww"), ("parks-elsewhere", "ww"),
                                         ("readers-writer", "rw")])
def test_hand_written_lock(start, lock, order):
    test_sleeping_locks.test_hand_written_cycle(start, lock, order, Build(stripped=True))


def test_ticket_lock(start):
    test_futex_protocols.test_cycle(start, "ticket", "ww", Build(stripped=True))


def test_futex_waitv(start):
    test_sleeping_locks.test_newer_futex_calls(start, "futex_waitv")


def test_what_is_no_lock(start):
    test_sleeping_locks.test_what_is_no_lock_does_not_pass_for_one(start, Build(stripped=True))


@pytest.mark.parametrize("shape", ["table", "never"])
def test_holder_by_the_code_behind_it(start, shape):
    test_hard_holders.test_reader_is_named_whatever_lies_ahead(start, shape, Build(stripped=True))


def test_libomp(start):
    scene = functools.partial(test_openmp.start_scene, start)
    test_openmp.test_lock_has_its_name_and_holder(scene, "kmp-passive", "named")


def test_musl(start):
    target = start("musl_waits.c", "cycle", "recursive", how=Build("musl-gcc"))
    assert sorted(dump(target).finding("deadlock")["threads"]) == sorted(target.tids["waiter"])


def test_record_and_report(start, tmp_path):
    target = start("bank.c", "queue", 3)
    assert lockwatch("record", "-p", target.pid, "-d", "2s", "-o", tmp_path / "run").returncode == 0
    report = lockwatch("report", tmp_path / "run")
    assert report.returncode == 0 and "accounts[0].lock" in report.stdout, report.stdout


def test_view_without_a_terminal(start):
    target = start("bank.c", "cycle", 2)
    result = lockwatch("top", "-p", target.pid, "--settle", 0, "-n", 2, "-d", "10ms")
    assert result.returncode == 3
    assert result.stdout.count("DEADLOCK") == 2 and "\x1b" not in result.stdout


def test_stall_is_followed_to_a_paused_thread(hang):
    test_hangs.test_stall_is_followed_through_joins(hang, 2)
