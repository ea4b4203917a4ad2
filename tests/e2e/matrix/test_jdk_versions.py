"""Other versions of HotSpot, in each locking mode and with each layout of objects."""
import pytest

from harness import dump
from harness.conda import conda_environment
from runtimes.test_java import check_busy, check_everything, check_idle, check_safepoint, play

Z = "-XX:+UseZGC -Xmx2g -XX:-ZProactive"
UNLOCKED = ["-XX:+UnlockExperimentalVMOptions", "-XX:+UnlockDiagnosticVMOptions"]
each_version = pytest.mark.parametrize("version", [11, 21, 25])


def jdk(version):
    """What it depends on is for windows and fonts."""
    return conda_environment(f"openjdk={version}", "--no-deps") / "lib" / "jvm"


@pytest.mark.parametrize("version, flags", [
    (11, "-XX:+UseG1GC -XX:BiasedLockingStartupDelay=0"),
    (11, "-XX:+UseConcMarkSweepGC -XX:-UseCompressedOops -XX:-UseBiasedLocking"),
    (21, "-XX:+UseG1GC"),
    (21, "-XX:+UseParallelGC -XX:LockingMode=2"),
    (21, f"{Z} -XX:LockingMode=0"),
    (21, f"{Z} -XX:+ZGenerational"),
    (25, "-XX:+UseG1GC"),
    (25, "-XX:+UseSerialGC -XX:+UseCompactObjectHeaders"),
    (25, "-XX:+UseShenandoahGC -XX:LockingMode=1"),
    (25, f"{Z} -XX:+UseObjectMonitorTable"),
])
def test_every_kind_of_wait_agrees_with_jstack(version, flags):
    check_everything(jdk(version), [*UNLOCKED, *flags.split()])


@each_version
def test_an_idle_jvm_is_clear(version):
    check_idle(jdk(version))


@each_version
def test_the_thread_that_holds_up_a_safepoint(version):
    check_safepoint(jdk(version))


@each_version
def test_a_busy_jvm_whose_objects_move_has_no_hang(version):
    check_busy(jdk(version), looks=50)


def test_what_the_first_zgc_has_moved_is_unseen():
    with play(jdk(11), "monitors locks", [*UNLOCKED, *Z.split()]) as target:
        assert len(dump(target).hangs) == 2
        target.send("collect")
        target.expect("counters")
        snapshot = dump(target)
    assert len(snapshot.hangs) == 1
    assert any("ZGC" in entry["what"] for entry in snapshot.unseen)


@pytest.mark.parametrize("version", [21, 25])
def test_virtual_threads_are_unseen(version):
    with play(jdk(version), "virtual") as target:
        snapshot = dump(target)
    assert snapshot.verdict == "undecided"
    assert any("virtual threads" in entry["what"] for entry in snapshot.unseen)
