"""musl's locks and stacks: linked dynamically, statically, and statically with no names at all."""
import subprocess

import pytest

from harness import Build, build, dump, functions, require
from locks.test_locks import check_wait, holders

SHARED, STATIC = Build("musl-gcc", "-O0"), Build("musl-gcc", static=True)
STRIPPED = Build("musl-gcc", static=True, stripped=True)


@pytest.fixture(params=[SHARED, STATIC, STRIPPED])
def how(request):
    require("musl-gcc")
    return request.param


def awaited(target, kind, **dump_args):
    """The one lock that all the waiters wait for."""
    snapshot = dump(target, **dump_args)
    lock = snapshot.awaited(target.tids["waiter"][0])
    assert lock["kind"] == kind
    assert sorted(waiter["tid"] for waiter in lock["waiters"]) == sorted(target.tids["waiter"])
    if kind in target.locks:
        assert lock["address"] == hex(target.locks[kind])
    assert all(thread["stack_complete"] for thread in snapshot.threads)
    return snapshot, lock


@pytest.mark.parametrize("scenario, held", [
    ("mutex plain default", False), ("mutex timed shared", False), ("mutex plain recursive", True),
    ("mutex timed errorcheck", True), ("mutex plain robust shared", True), ("mutex plain pi", True),
    ("rwlock plain write read", False), ("rwlock timed write write", False),
    ("rwlock plain read write", False), ("condvar plain", False), ("condvar timed", False),
    ("semaphore plain", False), ("semaphore timed", False), ("futex 2", False),
    ("futex 3", False), ("lookalike", False)])
def test_kinds(start, how, scenario, held):
    target = start("locks.c", *scenario.split(), how=how)
    kind = scenario.split()[0].replace("lookalike", "futex")
    for policy in ["none", "all", "auto"]:
        check_wait(target, kind, held, f"--stop={policy}")
        target.wait_parked()


@pytest.mark.parametrize("kind", ["recursive", "errorcheck", "robust", "pi"])
def test_cycle(start, how, kind):
    target = start("musl_waits.c", "cycle", kind, how=how)
    assert sorted(dump(target).finding("deadlock")["threads"]) == sorted(target.tids["waiter"])


@pytest.mark.parametrize("scenario, kind", [("abandoned-mutex recursive", "mutex"),
                                            ("stdio abandoned", "stdio")])
def test_owner_exited(start, how, scenario, kind):
    snapshot, lock = awaited(start("musl_waits.c", *scenario.split(), how=how), kind, settle=None)
    assert snapshot.finding("orphaned")["locks"] == [lock["id"]]


@pytest.mark.parametrize("sharing", ["private", "shared"])
def test_condvar_names_its_mutex(start, how, sharing):
    target = start("musl_waits.c", "condvar", sharing, how=how)
    snapshot, lock = awaited(target, "condvar")
    assert snapshot.lock(lock["mutex"])["address"] == hex(target.locks["mutex"])


def test_after_a_broadcast_all_wait_for_the_mutex(start, how):
    target = start("musl_waits.c", "condvar", "broadcast", how=how)
    assert holders(awaited(target, "mutex")[1]) == [(target.pid, "exclusive", "read")]


@pytest.mark.parametrize("sharing", ["private", "shared"])
def test_barrier(start, how, sharing):
    _, lock = awaited(start("musl_waits.c", "barrier", sharing, how=how), "barrier")
    assert lock["note"] == "2 of 5 threads arrived, 3 missing"


@pytest.mark.parametrize("kind, evidence", [("once", "inferred"), ("join", "read")])
def test_wait_for_a_thread(start, how, kind, evidence):
    target = start("musl_waits.c", kind, how=how)
    assert holders(awaited(target, kind)[1]) == [(target.tid("holder"), "exclusive", evidence)]


def test_stream(start, how):
    target = start("musl_waits.c", "stdio", "held", how=how)
    _, lock = awaited(target, "stdio")
    assert (lock["name"], holders(lock)) == ("FILE stderr", [(target.pid, "exclusive", "read")])


def test_internal_lock(start, how):
    target = start("musl_waits.c", "internal", how=how)
    snapshot, lock = awaited(target, "libc-lock")
    assert holders(lock) in ([], [(target.tid("holder"), "exclusive", "inferred")])
    assert snapshot.hangs == []


@pytest.mark.parametrize("how", [SHARED, STATIC, Build("musl-gcc"),
                                 Build("musl-gcc", "-O0", static=True)])
def test_stacks_reach_the_outermost_frame(start, how):
    target = start("musl_waits.c", "stacks", how=how)
    snapshot = dump(target, "--stop=none")
    for role in target.tids:
        thread = snapshot.thread(target.tid(role))
        names = functions(thread)
        assert thread["stack_complete"] and names.count(role) == 1, names
        # Under main: libc's start and _start. Under a thread's function: libc's start and clone.
        outermost = role if role in ("main", "in_c11") else "thread_main"
        assert names.index(outermost) == len(names) - 3, names


def test_stripping_changes_no_frame(start, launch, tmp_path):
    """Symbols tell where functions start, so they check what is worked out without them."""
    def return_addresses(target):
        snapshot = dump(target, "--stop=none")
        assert all(thread["stack_complete"] for thread in snapshot.threads)
        return {role: [frame["pc"] for frame in snapshot.thread(target.tid(role))["frames"]
                       if not frame["inlined"]] for role in target.tids}

    subprocess.run(["strip", "-R.eh_frame", "-o", tmp_path / "bare", build("musl_waits.c", STATIC)],
                   check=True)
    bare = launch([tmp_path / "bare", "stacks"])
    bare.wait_ready()
    bare.wait_parked()
    assert return_addresses(bare) == return_addresses(start("musl_waits.c", "stacks", how=STATIC))


@pytest.mark.parametrize("how", [SHARED, STATIC])
def test_running_thread_is_unwound_from_anywhere(start, how):
    target = start("musl_waits.c", "busy", how=how)
    for _ in range(25):
        thread = dump(target).thread(target.tid("churn"))
        if thread["frames"]:
            assert functions(thread)[-4:-2] == ["churn", "thread_main"], thread["frames"]
