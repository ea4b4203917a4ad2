"""oneTBB's locks and idle threads, against the real library."""
import itertools
import os
import signal

import pytest

from harness import Build, Snapshot, dump, functions, wait_settled, wait_until
from harness.spinners import dump_settled, holders, spinners_deadlock
from tripwire import in_steps


def tbb(compiler, optimize, *flags, stripped=False):
    return Build(compiler, optimize, stripped=stripped, flags=flags, libraries=("-ltbb",))


PLAIN, STRIPPED = tbb("gcc", "-O2"), tbb("clang", "-O2", stripped=True)
BUILDS = [PLAIN, STRIPPED, tbb("gcc", "-O0", stripped=True), tbb("clang", "-O0"),
          tbb("gcc", "-O3", "-flto", stripped=True), tbb("clang", "-O3", "-flto")]
SPECULATIVE = tbb("gcc", "-O2", "-mrtm", stripped=True)
KINDS = {"spin_mutex": "spinlock", "spin_rw_mutex": "spinlock", "mutex": "mutex",
         "rw_mutex": "rwlock", "queuing_mutex": "queuing-mutex",
         "queuing_rw_mutex": "queuing-rwlock"}
QUEUING = ["queuing_mutex", "queuing_rw_mutex"]


@pytest.fixture
def scene(start):
    return lambda *args, how=PLAIN, **options: start("tbb_locks.cpp", *args, how=how, **options)


def awaited(target, settle):
    """The one lock that all the waiters wait for."""
    snapshot = dump_settled(target, settle)
    waiters = target.tids["waiter"] + target.tids["reader"]
    lock = snapshot.awaited(waiters[0])
    assert {snapshot.thread(tid)["waits_for"] for tid in waiters} == {lock["id"]}
    assert all(snapshot.thread(tid)["wait_mode"] == "shared" for tid in target.tids["reader"])
    assert not snapshot.hangs
    return lock


def check_holders(target, mode="exclusive", evidence="inferred", settle="0"):
    lock = awaited(target, settle)
    assert holders(lock) == {(tid, mode, evidence) for tid in target.tids["holder"]}, lock["note"]
    return lock


@pytest.mark.parametrize("how, where", [*zip(BUILDS, itertools.cycle(["global", "heap"])),
                                        (PLAIN, "heap"), (STRIPPED, "global")])
@pytest.mark.parametrize("name, scenario", [(name, "held") for name in KINDS]
                         + [(name, "read") for name in KINDS if "rw" in name])
def test_holders(scene, name, scenario, where, how):
    target = scene(scenario, name, where, how=how)
    lock = check_holders(target, "shared" if scenario == "read" else "exclusive",
                         "read" if name in QUEUING else "inferred")
    assert (lock["kind"], lock["address"]) == (KINDS[name], hex(target.locks["lock"]))
    assert lock["detail"] == f"tbb::{name}"


@pytest.mark.parametrize("name", ["speculative_spin_mutex", "speculative_spin_rw_mutex"])
def test_speculative_cycle(scene, name):
    target = scene("cycle", name, how=SPECULATIVE)
    finding = spinners_deadlock(target)
    assert (set(finding["threads"]), finding["inferred"]) == (set(target.tids["member"]), True)


@pytest.mark.parametrize("name, scenario", [
    ("speculative_spin_mutex", "held"), ("speculative_spin_rw_mutex", "held"),
    ("speculative_spin_rw_mutex", "read")])
def test_speculative(scene, name, scenario):
    target = scene(scenario, name, "heap", how=SPECULATIVE)
    lock = check_holders(target, "shared" if scenario == "read" else "exclusive")
    assert (lock["detail"], lock["address"]) == (f"tbb::{name}", hex(target.locks["lock"]))


@pytest.mark.parametrize("how", BUILDS)
def test_hash_map_accessor(scene, how):
    check_holders(scene("table", how=how))


@pytest.mark.parametrize("how", [PLAIN, STRIPPED])
@pytest.mark.parametrize("name", QUEUING)
@pytest.mark.parametrize("scenario, node", [
    ("kept", "stack"), ("kept", "heap"), ("left-over", "stack"), ("left-over", "heap")])
def test_awkward_queue_nodes(scene, scenario, node, name, how):
    target = scene(scenario, name, node, how=how)
    check_holders(target, evidence="read" if node == "stack" else "inferred", settle="20ms")


@pytest.mark.parametrize("how", [PLAIN, STRIPPED])
@pytest.mark.parametrize("name", KINDS)
def test_cycle(scene, name, how):
    target = scene("cycle", name, how=how)
    finding = spinners_deadlock(target)
    assert sorted(finding["threads"]) == sorted(target.tids["member"])
    assert finding["inferred"] == (name not in QUEUING)


def test_cycle_that_closes_after_the_first_pass_is_watched_in_full(scene):
    target = scene("late-cycle", "queuing_rw_mutex")
    command, one_pass, count = ("dump", "-p", target.pid, "--json"), [], itertools.count(1)
    in_steps(lambda step, _: one_pass.append(step), *command, "--settle", 0)

    def close_cycle(*_):
        if next(count) == len(one_pass):
            os.kill(target.pid, signal.SIGUSR1)
            wait_until(lambda: all(target.state(tid) == "R" for tid in target.tids["member"]),
                       "they are through the gate")
            wait_settled(target.pid)

    finding = Snapshot(in_steps(close_cycle, *command)).finding("deadlock")
    assert sorted(finding["threads"]) == sorted(target.tids["member"])


@pytest.mark.parametrize("how", BUILDS)
def test_static_constructor_reenters_a_spin_lock(scene, how):
    target = scene(how=how, parked=False, env=os.environ | {"REENTER": "1"})
    finding = spinners_deadlock(target)
    assert (finding["threads"], finding["inferred"]) == ([target.pid], True)


@pytest.mark.parametrize("name", KINDS)
def test_correct_busy_program_never_hangs(scene, name):
    target = scene("busy", name)
    kinds = set()
    for settle in ["0", "0", "20ms"] * 10:
        snapshot = dump(target, settle=settle)
        assert not snapshot.hangs
        kinds.update(lock["kind"] for lock in snapshot.locks
                     if lock["address"] == hex(target.locks["lock"]))
    assert kinds == {KINDS[name]}


def idleness(snapshot, thread):
    lock = thread["waits_for"] and snapshot.lock(thread["waits_for"])
    idle = lock and (lock["kind"], lock["role"]) == ("tbb-idle", "event")
    return lock["detail"] if idle else None


def test_sleeping_workers_and_their_caller_are_idle(scene):
    target = scene("idle", parked=False)
    wait_until(lambda: target.tids["task"] or not target.expect("thread"), "the task runs")
    task, caller = target.tid("task"), target.tid("caller")
    target.busy = set()
    target.wait_parked()
    snapshot = dump(target, settle="50ms")
    states = {thread["tid"]: idleness(snapshot, thread) for thread in snapshot.threads}
    assert (states.pop(task), states.pop(target.pid)) == (None, None)
    assert states.pop(caller) == "nothing to steal"
    assert set(states.values()) == {"worker"}
    assert not snapshot.findings


def test_spinning_workers_are_idle_and_working_ones_are_not(scene):
    target = scene("trickle", parked=False)
    spinning = []

    def sample():
        snapshot = dump(target)
        assert not snapshot.hangs
        for thread in snapshot.threads:
            if "work" in functions(thread):
                assert not thread["waits_for"]
            elif thread["spinning"]:
                spinning.append(idleness(snapshot, thread))
        return len(spinning) >= 10

    wait_until(sample, "idle threads are caught spinning")
    assert None not in spinning
