"""PAPI's array of locks, against the real library."""
import pytest

from harness import Build
from harness.spinners import dump_settled, holders, spinners_deadlock

SHARED = Build(libraries=("-lpapi",))
ARCHIVE = ("-l:libpapi.a", "-l:libpfm.so.4", "-ldl")
BUILDS = [SHARED, Build("gcc", "-O0", libraries=("-lpapi",)),
          Build("clang", "-O2", stripped=True, libraries=("-lpapi",)),
          Build("gcc", "-O3", flags=("-flto",), libraries=ARCHIVE)]


def check(target, name):
    lock = dump_settled(target).awaited(target.tid("waiter"))
    assert (lock["kind"], lock["name"]) == ("spinlock", name)
    assert holders(lock) == {(target.tid("holder"), "exclusive", "inferred")}


@pytest.mark.parametrize("index, name", [
    (0, "USR1"), (1, "USR2"), (2, "INTERNAL_LOCK"), (10, "NAMELIB_LOCK"), (12, "component 1")])
def test_each_lock_is_named(start, index, name):
    check(start("papi_locks.c", "held", index, index + 1, how=SHARED), f"PAPI {name}")


@pytest.mark.parametrize("how", BUILDS)
def test_waiter_inside_the_library(start, how):
    check(start("papi_locks.c", "internal", how=how), "PAPI THREADS_LOCK")


def test_stripped_archive_keeps_its_holder(start):
    target = start("papi_locks.c", "internal", how=Build(stripped=True, libraries=ARCHIVE))
    lock = dump_settled(target).awaited(target.tid("waiter"))
    assert holders(lock) == {(target.tid("holder"), "exclusive", "inferred")}


@pytest.mark.parametrize("how", BUILDS)
def test_deadlock(start, how):
    target = start("papi_locks.c", "cycle", how=how)
    finding = spinners_deadlock(target)
    assert sorted(finding["threads"]) == sorted(target.tids["member"])
    assert finding["inferred"]
    assert "PAPI USR1" in finding["summary"] and "PAPI USR2" in finding["summary"]
