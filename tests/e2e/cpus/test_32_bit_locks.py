"""The locks of 32-bit x86 targets."""
import dataclasses

import pytest

from verdicts import test_inferred_hangs
from locks import test_libc_waits
from locks import test_locks
from cpus.every_cpu import *  # noqa: F401, F403
from harness import Build, dump, wait_settled
from programs import Variant, families
from score import BARS, examine_all, total

WIDE_TIME = Build(flags=("-D_FILE_OFFSET_BITS=64", "-D_TIME_BITS=64"))


@pytest.fixture
def start(start):
    def start_32_bit(*args, how=Build(), **options):
        return start(*args, how=dataclasses.replace(how, cpu="i386"), **options)
    return start_32_bit


@pytest.mark.parametrize("scenario, kind, held", [
    ("mutex timed default", "mutex", True), ("rwlock timed write read", "rwlock", True),
    ("condvar timed", "condvar", False), ("semaphore timed", "semaphore", False)])
def test_64_bit_time(start, scenario, kind, held):
    test_locks.check_wait(start("locks.c", *scenario.split(), how=WIDE_TIME), kind, held)


@pytest.mark.parametrize("how, style", [(Build(), "POSIX"), (WIDE_TIME, "POSIX"),
                                        (WIDE_TIME, "OFD")])
def test_range_of_a_file_lock(start, tmp_path, how, style):
    holder, bystander, waiter = (start("processes.c", "locker", how=how) for _ in range(3))
    for target, first in (holder, 10), (bystander, 40):
        target.send(f"{tmp_path}/file {style} w {first} 10")
        target.expect("locked")
    waiter.send(f"{tmp_path}/file {style} r 15 20")
    wait_settled(waiter.pid)  # the line has woken it
    lock = dump(waiter).awaited(waiter.pid)
    assert (lock["detail"], lock["note"]) == (style, "bytes 15 to 34")
    assert [each["tid"] for each in lock["holders"]] == [holder.pid]


def test_parent_waits_before_reading(start):
    target = start("processes.c", "unread", "pid")
    wait_settled(target.tid("child"))
    wait_settled(target.pid)
    (finding,) = dump(target).hangs
    assert sorted(finding["threads"]) == sorted([target.pid, target.tid("child")])


def test_standard_library_waits(start):
    test_libc_waits.test_standard_library_waits(start, Build(flags=("-std=gnu++20",)))


@pytest.mark.parametrize("scenario", ["spin-cycle", "mixed-cycle"])
def test_cycle_through_a_spinner(start, scenario):
    test_inferred_hangs.test_cycle_through_a_spinner(start, scenario, Build(stripped=True))


def test_writer_in_a_nameless_libc_does_not_wait_for_itself(start):
    test_inferred_hangs.test_writer_in_a_nameless_libc_does_not_wait_for_itself(start)


def test_corpus_sample_meets_the_bar():
    jobs = [(family, Variant("clang" if family.source == "libraries.cpp" else "gcc", "O2",
                             stripped=True, cpu="i386")) for family in families("i386")]
    scores = list(examine_all(jobs, share=7))
    score = total(scores)
    assert score.faults() == []
    assert [family.name for (family, _), each in zip(jobs, scores)
            if each.counts["holders"] and not each.counts["named"]] == []
    assert score.recall() >= BARS[True], "\n".join(score.remarks)
