"""The locks of GLib, Abseil and Rust's std, against the real libraries."""
import shutil
import subprocess

import pytest

from harness import Build, dump, require
from harness.cpus import CHOSEN_CPU

# Debian's, and a newer one where the PATH has it.
RUSTC = sorted({"/usr/bin/rustc", not CHOSEN_CPU and shutil.which("rustc") or "/usr/bin/rustc"})


def package(name):
    command = [require("pkg-config"), "--cflags", "--libs", name]
    return tuple(subprocess.check_output(command, text=True).split())


def abseil_build(static):
    libraries = ("-Wl,--start-group", *package("absl_synchronization"), "-Wl,--end-group")
    return Build(stripped=static, static=static, libraries=libraries)


def check(target, snapshot, role, kind, detail, lock=None, size=1):
    """Every thread in the role waits for the lock, which lies within size of its address."""
    assert target.tids[role]
    for tid in target.tids[role]:
        found = snapshot.awaited(tid)
        assert (found["kind"], found["detail"]) == (kind, detail), role
        if size:
            assert 0 <= int(found["address"], 16) - target.locks[lock or role] < size, role
    return found


def check_stalls(target, *roles):
    """Only those who wait for a lock are stalled; the idle are not."""
    findings = dump(target, settle="50ms").findings
    assert {finding["kind"] for finding in findings} == {"stall"}
    assert ({tid for finding in findings for tid in finding["threads"]}
            == {tid for role in roles for tid in target.tids[role]})


@pytest.mark.parametrize("stripped", [False, True])
def test_glib(start, stripped):
    target = start("glib_locks.c", how=Build(stripped=stripped, libraries=package("glib-2.0")))
    snapshot = dump(target)
    for role, kind, detail in [("mutex", "mutex", "GMutex"), ("once", "once", "GOnce"),
                               ("once-init", "once", "GOnce")]:
        lock = check(target, snapshot, role, kind, detail)
        assert lock["state"] == "held"
        assert [holder["tid"] for holder in lock["holders"]] == [target.pid] * (role == "mutex")
    check(target, snapshot, "condvar", "condvar", "GCond")
    check(target, snapshot, "timed-condvar", "condvar", "GCond")
    check(target, snapshot, "queue", "condvar", "GCond", size=0)
    for role, kind, detail in [("recursive", "mutex", "GRecMutex, recursive"),
                               ("reader", "rwlock", "GRWLock")]:
        lock = check(target, snapshot, role, kind, detail)
        assert [holder["tid"] for holder in lock["holders"]] == [target.pid]
    assert "1 reader" in check(target, snapshot, "writer", "rwlock", "GRWLock")["note"]
    check_stalls(target, "mutex", "recursive", "reader", "writer", "once", "once-init")


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static-stripped"])
def test_abseil(start, static):
    target = start("abseil_locks.cpp", how=abseil_build(static))
    snapshot = dump(target)
    for role in "writer", "reader":
        lock = check(target, snapshot, role, "mutex", "absl::Mutex")
        assert lock["state"] == "held"
        assert {holder["tid"] for holder in lock["holders"]} <= {target.pid}
    assert snapshot.thread(target.tid("writer"))["wait_mode"] == "exclusive"
    assert snapshot.thread(target.tid("reader"))["wait_mode"] == "shared"
    lock = check(target, snapshot, "writer-behind-readers", "mutex", "absl::Mutex")
    assert lock["note"].split(";")[0] == "3 readers"
    for role in "await", "lock-when":
        check(target, snapshot, role, "condvar", "absl::Mutex, Condition")
    check(target, snapshot, "notification", "condvar", "absl::Mutex, Condition", size=0)
    check(target, snapshot, "condvar", "condvar", "absl::CondVar")
    check_stalls(target, "writer", "reader", "writer-behind-readers")

    target.send("signal")
    target.expect("signalled")
    target.wait_parked()
    check(target, dump(target), "condvar", "mutex", "absl::Mutex", "guard")


@pytest.mark.parametrize("rustc", RUSTC)
@pytest.mark.parametrize("traits", [{"optimize": "-O0"}, {"stripped": True},
                                    {"stripped": True, "flags": ("-Clto",)}],
                         ids=["debug", "stripped", "lto"])
def test_rust(start, rustc, traits):
    target = start("rust_locks.rs", how=Build(require(rustc), **traits))
    snapshot = dump(target)
    # The compiler chooses where in a Mutex<u32> or RwLock<u32> the lock itself goes.
    for role, kind, name in [("mutex", "mutex", "mutex"), ("once", "once", "once"),
                             ("reader", "rwlock", "written"), ("writer", "rwlock", "written")]:
        lock = check(target, snapshot, role, kind, "Rust", name, size=12)
        assert (lock["state"], lock["holders"]) == ("held", [])
    assert snapshot.thread(target.tid("writer"))["wait_mode"] == "exclusive"
    assert snapshot.thread(target.tid("reader"))["wait_mode"] == "shared"
    lock = check(target, snapshot, "writer-behind-readers", "rwlock", "Rust", "read", size=12)
    assert lock["note"].split(";")[0] == "2 readers"
    check(target, snapshot, "condvar", "condvar", "Rust")
    for role in "parked", "channel":
        check(target, snapshot, role, "futex", "Rust, parked thread", size=0)
    check_stalls(target, "mutex", "reader", "writer", "writer-behind-readers", "once")


@pytest.mark.parametrize("source, how, detail", [
    ("glib_locks.c", lambda: Build(libraries=package("glib-2.0")), "GMutex"),
    ("abseil_locks.cpp", lambda: abseil_build(static=True), "absl::Mutex"),
    ("rust_locks.rs", lambda: Build(require(RUSTC[0]), stripped=True), "Rust"),
], ids=["glib", "abseil", "rust"])
def test_contention_is_no_hang(start, source, how, detail):
    target = start(source, "busy", how=how(), parked=False)
    details = set()
    for settle in ["0"] * 10 + ["50ms"] * 5:
        snapshot = dump(target, settle=settle)
        assert not snapshot.hangs
        details |= {lock["detail"] for lock in snapshot.locks if lock["kind"] == "mutex"}
    assert detail in details
