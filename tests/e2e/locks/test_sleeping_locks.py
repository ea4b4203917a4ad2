"""Locks that no table describes: those of libraries, and those that programs write themselves."""
import functools
import subprocess

import pytest

from harness import Build, dump, wait_settled
from harness.conda import cached_directory
from harness.cpus import CHOSEN_CPU, SYSROOT

from .test_libraries import RUSTC, package

ORDERS = ["ww", "rw", "wr"]
HAND_WRITTEN = ["three-states", "out-of-line", "counts-waiters", "readers-writer",
                "parks-elsewhere"]
BUILDS = [Build(stripped=True), Build("clang", stripped=True), Build(optimize="-O0")]
TCMALLOC = "-DTCMALLOC", "-l:libtcmalloc_minimal.so.4"
CRATES = "/usr/share/cargo/registry"


def qt(version):
    """The host's headers serve for aarch64 too, whose sysroot has just the library."""
    headers = [flag for flag in package(f"Qt{version}Core") if flag.startswith(("-I", "-D"))]
    return "-DQT", "-fPIC", *headers, f"-l:libQt{version}Core.so.{version}"


def library_build(library):
    libraries = {"Qt5Core": lambda: qt(5), "Qt6Core": lambda: qt(6),
                 "GLib": lambda: ("-DGLIB", *package("glib-2.0")),
                 "Boost": lambda: ("-DBOOST", "-lboost_thread"),
                 "libc++": lambda: ("-DLIBCXX", "-l:libc++.so.1")}
    return Build(stripped=True, libraries=libraries[library]())


def check_cycle(target, kind, roles=("left", "right")):
    snapshot = dump(target, settle="50ms")
    left, right = map(target.tid, roles)
    assert sorted(snapshot.finding("deadlock")["threads"]) == sorted([left, right])
    for waiter, holder in (left, right), (right, left):
        assert [found["tid"] for found in snapshot.awaited(waiter)["holders"]] == [holder]
    assert snapshot.awaited(left)["kind"] == kind
    if "first" in target.locks:
        assert snapshot.awaited(right)["address"] == hex(target.locks["first"])


def check_held(target):
    snapshot = dump(target)
    holders = snapshot.awaited(target.tid("waiter"))["holders"]
    assert [holder["tid"] for holder in holders] == [target.tid("holder")]
    assert "has taken the lock" in holders[0]["reason"]
    return snapshot


@pytest.mark.parametrize("how", BUILDS, ids=str)
@pytest.mark.parametrize("lock, order", [*((lock, "ww") for lock in HAND_WRITTEN),
                                         ("readers-writer", "rw"), ("readers-writer", "wr")])
def test_hand_written_cycle(start, lock, order, how):
    check_cycle(start("sleeping_locks.cpp", lock, "cycle", order, how=how), "futex-lock")


@pytest.mark.parametrize("call", ["futex_waitv", "futex_wait"])
def test_newer_futex_calls(start, call):
    check_cycle(start("sleeping_locks.cpp", call, "cycle", "ww", how=BUILDS[0]), "futex-lock")


@pytest.mark.parametrize("how", BUILDS, ids=str)
@pytest.mark.parametrize("lock", ["three-states", "readers-writer"])
def test_holder_that_never_unlocks(start, lock, how):
    check_held(start("sleeping_locks.cpp", lock, "held", how=how))


@pytest.mark.parametrize("how", BUILDS, ids=str)
def test_what_is_no_lock_does_not_pass_for_one(start, how):
    target = start("sleeping_locks.cpp", "lookalikes", how=how)
    snapshot = check_held(target)
    for role in "condvar", "semaphore", "event", "doorbell", "barrier":
        assert {snapshot.awaited(tid)["kind"] for tid in target.tids[role]} == {"futex"}, role


@pytest.mark.parametrize("how", BUILDS, ids=str)
def test_lock_that_its_taker_never_releases_proves_no_deadlock(start, how):
    snapshot = dump(start("sleeping_locks.cpp", "handed-over", how=how), settle="50ms")
    assert snapshot.verdict == "stall"


@pytest.mark.parametrize("how", BUILDS, ids=str)
def test_lock_found_through_a_pointer_that_has_moved_on(start, how):
    target = start("sleeping_locks.cpp", "pointer-moved", how=how)
    assert dump(target).awaited(target.tid("waiter"))["holders"] == []


def test_boost_pool_is_no_shared_mutex(start):
    target = start("sleeping_locks.cpp", "idle-pool", how=library_build("Boost"))
    assert dump(target).awaited(target.tid("worker"))["kind"] == "condvar"


@pytest.mark.parametrize("library", ["Qt5Core", "Qt6Core"])
def test_qmutex(start, library):
    how = library_build(library)
    check_cycle(start("sleeping_locks.cpp", "QMutex", "cycle", "ww", how=how), "futex-lock")
    check_held(start("sleeping_locks.cpp", "QMutex", "held", how=how))


@pytest.mark.parametrize("lock, order", [("GMutex", "ww"), ("GRecMutex", "ww"),
                                         *(("GRWLock", order) for order in ORDERS)])
def test_glib_cycle(start, lock, order):
    target = start("sleeping_locks.cpp", lock, "cycle", order, how=library_build("GLib"))
    if lock != "GMutex":  # the lock that is waited for is one on the heap
        target.locks.clear()
    check_cycle(target, "rwlock" if lock == "GRWLock" else "mutex")


def test_sleeper_on_a_gcond_does_not_hold_its_mutex(start):
    check_held(start("sleeping_locks.cpp", "lookalikes", how=library_build("GLib")))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("library", ["Qt5Core", "Qt6Core", "Boost", "libc++"])
def test_read_write_cycle(start, library, order):
    lock = "QReadWriteLock" if library.startswith("Qt") else library
    check_cycle(start("sleeping_locks.cpp", lock, "cycle", order, how=library_build(library)),
                "rwlock")


@pytest.mark.parametrize("libraries, kind", [(TCMALLOC, "futex-lock"), (("-ljemalloc",), "mutex")],
                         ids=["tc", "je"])
def test_allocator(start, libraries, kind):
    target = start("allocator_locks.cpp", how=Build(stripped=True, libraries=libraries),
                   parked=False)
    wait_settled(target.pid)
    check_cycle(target, kind, ("owner", "grower"))


@functools.cache
def parking_lot(profile="release"):
    """The flags that link Debian's copy of the crate."""
    triple = "aarch64-unknown-linux-gnu" if CHOSEN_CPU == "aarch64" else ""
    # With a target named, cargo builds its build scripts for the host without these flags.
    cross = [f"--target={triple}", f'--config=build.rustflags=["--sysroot={SYSROOT}/usr"]']

    def make(directory):
        (directory / "src").mkdir(parents=True)
        (directory / "src" / "lib.rs").touch()
        (directory / "Cargo.toml").write_text(
            '[package]\nname = "user"\nversion = "0.1.0"\n[dependencies]\nparking_lot = "*"\n')
        subprocess.run(["/usr/bin/cargo", "build", "-q", "--offline",
                        *(["--release"] if profile == "release" else []),
                        *(cross if triple else []),
                        '--config=source.crates-io.replace-with="debian"',
                        f'--config=source.debian.directory="{CRATES}"'],
                       cwd=directory, check=True, env={"PATH": "/usr/bin", "HOME": str(directory)})

    project = cached_directory(f"parking_lot-{profile}{triple}", make)
    built = project / "target" / triple / profile / "deps"
    (crate,) = built.glob("libparking_lot-*.rlib")
    return "--cfg=parking_lot", f"-L{built}", f"--extern=parking_lot={crate}"


@pytest.mark.parametrize("order", ["mutex", *ORDERS])
def test_parking_lot(start, order):
    how = Build("/usr/bin/rustc", stripped=True, flags=parking_lot())
    check_cycle(start("rust_cycles.rs", order, how=how), "futex-lock")


@pytest.mark.parametrize("order", ["mutex", *ORDERS])
def test_parking_lot_in_a_debug_build(start, order):
    how = Build("/usr/bin/rustc", "-O0", flags=parking_lot("debug"))
    check_cycle(start("rust_cycles.rs", order, how=how), "futex-lock")


@pytest.mark.parametrize("order", ["mutex", *ORDERS])
@pytest.mark.parametrize("rustc", RUSTC)
def test_rust_std(start, rustc, order):
    check_cycle(start("rust_cycles.rs", order, how=Build(rustc, stripped=True)),
                "mutex" if order == "mutex" else "rwlock")


@pytest.mark.parametrize("rustc", RUSTC)
def test_sleeper_on_a_rust_condvar_does_not_hold_its_mutex(start, rustc):
    check_held(start("rust_condvar.rs", how=Build(rustc, stripped=True)))


def test_sleeper_that_was_once_handed_a_mutex_does_not_hold_it(start):
    how = Build("/usr/bin/rustc", stripped=True, flags=parking_lot())
    check_held(start("rust_condvar.rs", how=how))
