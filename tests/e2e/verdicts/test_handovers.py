"""A recorded owner says who took a mutex, and not who will release it."""
import os

import pytest

from cli.test_watch import watch  # noqa: F401
from harness import Build, build, dump, require, wait_settled, wait_until
from harness.spinners import dump_settled
from harness.tool import top

AN_HOUR_MS = 3_600_000
each_build = pytest.mark.parametrize("how", [Build(), Build("clang", "-O2", stripped=True)])
each_settle = pytest.mark.parametrize("settle", [None, "0"])


@pytest.fixture
def go(start):
    require("go")
    return lambda *args: start("goroutines.go", *args, parked=False)


@each_build
@each_settle
@pytest.mark.parametrize("scenario", ["returning", "exiting", "coroutines"])
def test_mutex_that_keeps_changing_hands(start, scenario, settle, how):
    target = start("handovers.c", scenario, how=how)
    snapshots = [dump(target, policy, settle=settle)
                 for policy in ["--stop=auto", "--stop=all"] * (3 if settle is None else 15)]
    assert [hang["summary"] for snapshot in snapshots for hang in snapshot.hangs] == []
    assert hex(target.locks["baton"]) in {lock["address"] for snapshot in snapshots
                                          for lock in snapshot.locks}
    assert top(target, 100, "--settle", settle or "250ms").hangs == []


@each_build
@pytest.mark.parametrize("scenario", ["returning", "exiting"])
def test_slow_releaser_is_the_root_of_a_stall(start, scenario, how):
    target = start("handovers.c", scenario, AN_HOUR_MS, how=how)
    (finding,) = dump_settled(target, settle=None).findings
    assert (finding["kind"], finding["threads"], finding["root"]) == (
        "stall", [target.tid("waiter")], target.tid("releaser"))
    assert dump(target).hangs == []


@each_build
@pytest.mark.parametrize("scenario, kind", [("relocked", "deadlock"), ("abandoned", "orphaned")])
def test_mutex_that_nobody_will_release(start, scenario, kind, how):
    target = start("handovers.c", scenario, how=how)
    (finding,) = dump(target, settle=None).findings
    assert (finding["kind"], finding["threads"]) == (kind, [target.tid("waiter")])


@each_settle
def test_goroutine_that_sleeps_with_a_mutex(go, settle):
    target = go("turns", "1h")
    snapshot = dump_settled(target, settle)
    assert snapshot.lock_at(target.locks["shared"])["waiters"]
    assert snapshot.hangs == []


def test_goroutines_that_take_turns_are_not_killed(go, watch):  # noqa: F811
    target = go("turns", "2s")
    watcher = watch("-p", target.pid, "--kill")
    wait_until(lambda: target.counters()["turns"] >= 2, "two goroutines have had the mutex")
    assert (watcher.end(), watcher.dumps()) == (0, [])


def test_cycle_of_c_threads_in_a_go_process(go):
    target = go("cycle")
    wait_settled(target.pid, target.tids["member"])
    finding = dump(target, settle=None).finding("deadlock")
    assert sorted(finding["threads"]) == sorted(target.tids["member"])


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_hand_over_on_our_own_cpu_is_no_deadlock(launch, cpus):
    allowed = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]
    target = launch([require("taskset"), "-c", allowed[0], build("handovers.c"), "coroutines"])
    target.wait_ready()
    prefix = ["taskset", "-c", ",".join(allowed[:cpus])]
    for _ in range(8):
        assert dump(target, "--stop=all", settle="0", prefix=prefix).hangs == []


@pytest.mark.parametrize("policy", ["--stop=auto", "--stop=all"])
def test_a_wait_is_not_dated_from_the_start_of_a_slow_pass(launch, policy):
    on_one_cpu = [require("taskset"), "-c", str(min(os.sched_getaffinity(0)))]
    target = launch([*on_one_cpu, build("handovers.c"), "coroutines"])
    target.wait_ready()
    for _ in range(2):
        launch([*on_one_cpu, "sh", "-c", "while :; do :; done"])
    starved = [*on_one_cpu, "nice", "-n", "12"]
    assert dump(target, policy, prefix=starved, libc_symbols=True).hangs == []
