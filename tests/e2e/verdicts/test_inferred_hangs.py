"""Hangs that run through a lock whose holder has to be inferred."""
import pytest
from harness import Build, dump, functions, wait_settled
from harness.spinners import dump_settled

BUILDS = [Build("gcc", "-O0"), Build("gcc", "-O2", stripped=True), Build("clang", "-O2")]
each_build = pytest.mark.parametrize("how", BUILDS)


def holders(lock):
    return [(holder["tid"], holder["mode"], holder["evidence"]) for holder in lock["holders"]]


@each_build
def test_signal_handler_reenters_libc(start, how):
    target = start("ownerless.c", "signal-in-localtime", how=how)
    snapshot = dump(target)
    finding = snapshot.finding("deadlock")
    assert finding["threads"] == [target.tid("logger")] and finding["inferred"]
    assert "signal handler" in finding["summary"] and "interrupted" in finding["summary"]


def test_spinner_holds_its_own_lock(start):
    target = start("ownerless.c", "spin-twice")
    finding = dump_settled(target, settle=None).finding("deadlock")
    assert finding["threads"] == [target.tid("spinner")] and finding["inferred"]


@each_build
def test_arena_is_held_inside_libc(start, how):
    target = start("ownerless.c", "arena", how=how)
    snapshot = dump(target, settle=None)
    lock = snapshot.awaited(target.tid("waiter"))
    assert "arena" in lock["name"]
    assert holders(lock) == [(target.tid("holder"), "exclusive", "inferred")]
    assert snapshot.finding("stall")["root"] == target.tid("holder")


@each_build
def test_reader_reads_again_behind_a_writer(start, how):
    target = start("ownerless.c", "read-twice", how=how)
    snapshot = dump(target)
    finding = snapshot.finding("deadlock")
    assert set(finding["threads"]) == {target.tid("reader"), target.tid("writer")}
    lock = snapshot.lock_at(target.locks["table_lock"])
    assert holders(lock) == [(target.tid("reader"), "shared", "inferred")]
    if not how.stripped:
        frame = lock["holders"][0]["frame"]
        assert functions(snapshot.thread(target.tid("reader")))[frame] == "iterate"


def test_writer_in_a_nameless_libc_does_not_wait_for_itself(start):
    target = start("ownerless.c", "reader-stays", how=Build(static=True, stripped=True))
    snapshot = dump(target, "--stop=all")
    lock = snapshot.awaited(target.tid("writer"))
    assert (lock["kind"], lock["holders"], snapshot.hangs) == ("rwlock", [], [])


@each_build
@pytest.mark.parametrize("scenario", ["spin-cycle", "mixed-cycle"])
def test_cycle_through_a_spinner(start, scenario, how):
    target = start("ownerless.c", scenario, how=how)
    finding = dump_settled(target, settle=None).finding("deadlock")
    assert set(finding["threads"]) == {target.tid("left"), target.tid("right")}
    assert finding["inferred"] and "(inferred)" in finding["summary"]
    assert dump(target).hangs == [], "one sample cannot prove that a spinner stays"


@each_build
def test_spin_with_a_deadline_is_no_deadlock(start, how):
    target = start("ownerless.c", "bounded-cycle", how=how)
    snapshot = dump_settled(target, settle=None)
    assert snapshot.hangs == []
    assert snapshot.finding("stall")


def test_spinner_starves_the_holder(start):
    target = start("ownerless.c", "inversion")
    wait_settled(target.pid, [target.tid("high")])
    finding = dump(target, settle=None).finding("stall")
    assert finding["root"] == target.tid("low")
    for words in ["runnable but not running", "priority 1", "priority 2"]:
        assert words in finding["summary"]


@pytest.mark.parametrize("how", BUILDS[:2])
def test_correct_busy_program_never_hangs(start, how):
    target = start("ownerless.c", "orderly", how=how)
    inferred = 0
    for _ in range(20):
        snapshot = dump(target, settle="20ms")
        assert snapshot.hangs == []
        inferred += any(holder["evidence"] == "inferred"
                        for lock in snapshot.locks for holder in lock["holders"])
    assert inferred, "the soak never exercised inference"


@each_build
def test_frame_that_holds_an_ordinary_mutex_is_marked(start, how):
    target = start("bank.c", "cycle", 2, how=how)
    snapshot = dump(target)
    for lock in map(snapshot.lock, snapshot.finding("deadlock")["locks"]):
        (holder,) = lock["holders"]
        assert holder["frame"] is not None
        if not how.stripped:
            assert functions(snapshot.thread(holder["tid"]))[holder["frame"]] == "transfer"
