"""OpenMP, against the distribution's stripped libgomp and libomp."""
import functools
import os
from dataclasses import replace

import pytest
from harness import Build, build, dump, functions
from harness.spinners import dump_settled

GOMP = Build("gcc", flags=("-fopenmp",))
KMP = Build("clang", flags=("-fopenmp",), libraries=("-latomic",))

# A build, and its settings.
RUNTIMES = {
    "gomp": (GOMP, {}),
    "gomp-passive": (GOMP, {"OMP_WAIT_POLICY": "passive"}),
    "gomp-active": (GOMP, {"OMP_WAIT_POLICY": "active"}),
    "gomp-spinning": (Build("gcc", flags=("-fopenmp", "-DMANY_CPUS", "-rdynamic")),
                      {"GOMP_SPINCOUNT": "infinite"}),
    "kmp": (KMP, {}),
    "kmp-passive": (KMP, {"KMP_BLOCKTIME": "0"}),
    "kmp-active": (KMP, {"OMP_WAIT_POLICY": "active"}),
}
VARIANTS = {
    "gomp-O0": (Build("gcc", "-O0", flags=("-fopenmp",)), {}),
    "gomp-static": (Build("gcc", static=True, flags=("-fopenmp",)), {}),
    **{f"kmp-{kind}": (KMP, {"KMP_LOCK_KIND": kind})
       for kind in ("tas", "futex", "ticket", "drdpa")},
}
LOCKS = {
    "lock": ("omp-lock", "locks[1]"),
    "nest": ("omp-nest-lock", "nest"),
    "named": ("omp-critical", "critical(update)"),
    "unnamed": ("omp-critical", "critical"),
}
each_runtime = pytest.mark.parametrize("runtime", RUNTIMES)


def start_scene(start, runtime, *args):
    how, settings = (RUNTIMES | VARIANTS)[runtime]
    return start("openmp.c", *args, how=how, parked=False, env=os.environ | settings)


@pytest.fixture
def scene(start):
    return functools.partial(start_scene, start)


def kind_awaited(snapshot, tid):
    return snapshot.thread(tid)["waits_for"] and snapshot.awaited(tid)["kind"]


def holders(lock):
    return sorted(holder["tid"] for holder in lock["holders"])


def settled(target, tids, kind):
    """A snapshot, in which those threads must wait for that kind of lock."""
    snapshot = dump_settled(target)
    assert [kind_awaited(snapshot, tid) for tid in tids] == [kind] * len(tids)
    return snapshot


def hang(target):
    return dump_settled(target, settle=None).hangs


@pytest.mark.parametrize("what", LOCKS)
@pytest.mark.parametrize("runtime", RUNTIMES | VARIANTS)
def test_lock_has_its_name_and_holder(scene, runtime, what):
    target = scene(runtime, "contend", what)
    kind, name = LOCKS[what]
    snapshot = settled(target, target.tids["waiter"], kind)
    lock = snapshot.awaited(target.tids["waiter"][0])
    assert lock["name"] == name
    assert len(lock["waiters"]) == 2
    assert holders(lock) == [target.tid("holder")]
    if what in target.locks:
        assert lock["address"] == hex(target.locks[what])
    if what == "nest" and runtime in RUNTIMES:
        assert lock["holders"][0]["evidence"] == "read"
    assert not snapshot.hangs


@pytest.mark.parametrize("what", ["lock", "named"])
@pytest.mark.parametrize("how", [GOMP, KMP])
def test_stripped_program(start, how, what):
    target = start("openmp.c", "contend", what, how=replace(how, stripped=True), parked=False)
    waiters = target.tids["waiter"]
    lock = settled(target, waiters, LOCKS[what][0]).awaited(waiters[0])
    assert holders(lock) == [target.tid("holder")]


@pytest.mark.parametrize("what", ["lock", "nest", "named"])
@pytest.mark.parametrize("runtime", ["gomp", "gomp-spinning", "kmp"])
def test_cycle_of_locks(scene, runtime, what):
    target = scene(runtime, "cycle", what)
    (finding,) = hang(target)
    assert finding["kind"] == "deadlock"
    assert sorted(finding["threads"]) == sorted(target.tids["member"])


@pytest.mark.parametrize("where", ["explicit", "end"])
@each_runtime
def test_barrier_is_held_by_the_late(scene, runtime, where):
    target = scene(runtime, "late", where)
    snapshot = settled(target, target.tids["early"], "omp-barrier")
    for tid in target.tids["early"]:
        assert holders(snapshot.awaited(tid)) == sorted(target.tids["late"])
    assert not snapshot.findings


@each_runtime
def test_lock_held_at_a_barrier_is_a_deadlock(scene, runtime):
    target = scene(runtime, "barrier-cycle")
    (finding,) = hang(target)
    assert finding["kind"] == "deadlock"
    assert sorted(finding["threads"]) == sorted(target.tids["member"])


@each_runtime
def test_nested_teams_have_a_barrier_each(scene, runtime):
    target = scene(runtime, "nested")
    outer, primary, inner = map(target.tid, ["outer", "primary", "inner"])
    snapshot = settled(target, [outer, primary, inner], "omp-barrier")
    assert holders(snapshot.awaited(outer)) == [primary]
    assert holders(snapshot.awaited(inner)) == [target.tid("late")]
    assert snapshot.awaited(inner) == snapshot.awaited(primary)


@each_runtime
def test_running_a_task_in_a_barrier_is_work(scene, runtime):
    target = scene(runtime, "task")
    runner = target.tid("runner")
    others = [tid for tid in target.tids["member"] if tid != runner]
    snapshot = settled(target, others, "omp-barrier")
    assert not kind_awaited(snapshot, runner)
    assert holders(snapshot.awaited(others[0])) == [runner]


@pytest.mark.parametrize("what", ["ordered", "taskwait"])
@each_runtime
def test_other_waits_are_told_apart(scene, runtime, what):
    target = scene(runtime, what)
    assert not settled(target, target.tids["waiter"], f"omp-{what}").findings


@each_runtime
def test_idle_pool_is_idle_in_every_snapshot(scene, runtime):
    target = scene(runtime, "idle")
    workers = target.tids["worker"]
    settled(target, workers, "omp-idle")
    for settle in ["0"] * 8 + ["100ms"]:
        snapshot = dump(target, settle=settle)
        assert [kind_awaited(snapshot, tid) for tid in workers] == ["omp-idle"] * 3
        assert not snapshot.findings


@pytest.mark.parametrize("runtime", ["gomp", "gomp-passive", "gomp-spinning"])
def test_team_left_behind_by_fork(scene, runtime):
    child = scene(runtime, "forked").tid("child")
    (finding,) = hang(child)
    assert (finding["kind"], finding["threads"]) == ("orphaned", [child])
    assert "forked" in finding["summary"]


@each_runtime
def test_correct_busy_program_never_hangs(scene, runtime):
    target = scene(runtime, "busy")
    kinds = set()
    for turn in range(20):
        snapshot = dump(target, "--stop=all" if turn % 5 == 4 else "--stop=auto",
                        settle="0" if turn % 10 else "100ms")
        assert not snapshot.hangs
        kinds |= {lock["kind"] for lock in snapshot.locks}
    assert "omp-barrier" in kinds


@pytest.mark.parametrize("what", ["lock", "nest", "named"])
@pytest.mark.parametrize("optimize", ["-O0", "-O2"])
def test_fortran(start, optimize, what):
    how = Build("gcc", optimize, flags=("-fopenmp",))
    target = start("openmp_fortran.f90", what, how=how, parked=False)
    holder, waiter = target.tid("holder"), target.tid("waiter")
    snapshot = settled(target, [waiter], LOCKS[what][0])
    assert kind_awaited(snapshot, target.tid("early")) == "omp-barrier"
    assert holders(snapshot.awaited(waiter)) == [holder]
    assert holders(snapshot.awaited(target.tid("early"))) == sorted([holder, waiter])
    if what == "named":
        assert snapshot.awaited(waiter)["name"] == "critical(update)"


@pytest.mark.parametrize("calls, innermost, kind", [
    ("_xlsmpBarrier_TPO", "spin", "omp-barrier"),
    ("_xlsmpSyncWorkShareItemL2", "doze", "omp-idle"),
    ("_xlsmpWSDoSetup_TPO", "doze", "omp-idle"),
    ("_xlsmpWSDoSetup_TPO work", "sleep_forever", None),
    ("_xlsmpWSDoSetup_TPO _xlsmp_DynamicChunkCall", "spin", None),
    ("_xlsmpWSDoSetup_TPO _xlsmpGetSLock", "spin", "omp-lock"),
    ("_xlsmpWSDoSetup_TPO _xlsmpGetDefaultSLock", "doze", "omp-critical"),
])
def test_xl_stand_in(start, calls, innermost, kind):
    library = build("libxlsmp.c", Build(flags=("-shared", "-fPIC")))
    target = start("xlsmp_user.c", library, *calls.split(), parked=False)
    tid = target.tid("member")
    snapshot = dump_settled(target)
    assert innermost in functions(snapshot.thread(tid))
    assert kind_awaited(snapshot, tid) == kind
