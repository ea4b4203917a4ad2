"""Real cycles are found, and nothing else is called a hang."""
import time

import pytest

from harness import BUILDS, dump


def check_cycle(target, snapshot, length):
    tellers = [target.tid(f"teller-{i}") for i in range(length)]
    (finding,) = snapshot.hangs
    assert finding["kind"] == "deadlock"
    assert sorted(finding["threads"]) == sorted(tellers)
    assert sorted(finding["locks"]) == sorted(snapshot.awaited(tid)["id"] for tid in tellers)
    for i, tid in enumerate(tellers):
        after = (i + 1) % length
        lock = snapshot.awaited(tid)
        assert lock["address"] == hex(target.locks[f"accounts[{after}].lock"])
        assert [holder["tid"] for holder in lock["holders"]] == [tellers[after]]


@pytest.mark.parametrize("policy", ["auto", "all", "none"])
@pytest.mark.parametrize("length", [1, 2, 3, 50])
def test_cycle(start, length, policy):
    target = start("bank.c", "cycle", length)
    check_cycle(target, dump(target, f"--stop={policy}"), length)


@pytest.mark.parametrize("how", BUILDS)
def test_cycle_in_every_build(start, how):
    target = start("bank.c", "cycle", 2, how=how)
    snapshot = dump(target)
    check_cycle(target, snapshot, 2)
    if not how.stripped:
        teller = target.tid("teller-0")
        assert snapshot.awaited(teller)["name"] == "accounts[1].lock"
        assert snapshot.frame(teller, "transfer")["line"] == target.lines["transfer"]


def test_threads_queued_behind_a_cycle_are_not_members(start):
    target = start("bank.c", "cycle", 3, 5)
    check_cycle(target, dump(target, settle=None), 3)


@pytest.mark.parametrize("policy", ["auto", "all", "none"])
def test_cycle_among_long_sleepers_that_are_read_ahead(start, policy):
    target = start("bank.c", "cycle", 3, 100)
    time.sleep(0.35)  # the least that a thread must have slept to be read without its counters
    check_cycle(target, dump(target, f"--stop={policy}"), 3)
    check_cycle(target, dump(target, f"--stop={policy}", settle="50ms"), 3)


def test_cycle_through_a_mutex_and_an_rwlock(start):
    target = start("locks.c", "mixed-cycle")
    assert sorted(dump(target).finding("deadlock")["threads"]) == sorted(target.tids["member"])


@pytest.mark.parametrize("length", [1, 2, 3])
def test_cycle_that_a_timeout_will_break_is_no_deadlock(start, length):
    target = start("bank.c", "timed-cycle", length)
    for policy in ["none", "all", "auto"]:
        snapshot = dump(target, f"--stop={policy}", settle="50ms")
        assert snapshot.awaited(target.tid("teller-0"))["kind"] == "mutex"
        assert snapshot.hangs == []
        target.wait_parked()


def test_waiters_behind_a_live_holder_are_a_stall(start):
    target = start("bank.c", "queue", 3)
    snapshot = dump(target, settle=None)
    assert sorted(snapshot.finding("stall")["threads"]) == sorted(target.tids["customer"])
    assert snapshot.hangs == []


def test_parked_time_reaches_back_before_the_attach(start):
    started = time.monotonic()
    target = start("bank.c", "cycle")
    parked = time.monotonic()
    dump(target, "--stop=none", settle="500ms")
    at_least = time.monotonic() - parked
    thread = dump(target).thread(target.tid("teller-0"))
    assert at_least - 0.1 <= thread["parked_s"] <= time.monotonic() - started + 0.1


@pytest.mark.parametrize("kind, policy", [("mutex", "auto"), ("mutex", "none"), ("mutex", "all"),
                                          ("pi", "auto"), ("rwlock", "auto"), ("rwlock", "all")])
@pytest.mark.unsanitized
def test_correct_busy_program_never_hangs(start, kind, policy):
    target = start("orderly.c", kind)
    rounds = target.counters()["rounds"]
    waits_seen = 0
    for settle in ["0"] * 50 + ["50ms"] * 3:
        snapshot = dump(target, f"--stop={policy}", settle=settle)
        assert snapshot.hangs == []
        waits_seen += sum(bool(thread["waits_for"]) for thread in snapshot.threads)
    assert waits_seen > 0
    assert target.counters()["rounds"] > rounds
