"""Semaphores used as locks, retried file locks, setxid and libuv's pool."""
import ctypes
import os
import signal

import pytest

from harness import Build, Snapshot, build, wait_settled, wait_until
from tripwire import in_steps
from waits.scenes import judged, wait_stuck

HOW = Build(stripped=True, libraries=("-lsqlite3", "-luv"))
TAKEN = ["posix", "named", "sysv", "retried", "sqlite", "sqlite-wal", "setxid"]


@pytest.fixture
def play(launch, tmp_path):
    libc = ctypes.CDLL(None)
    semaphores = libc.semget(0, 1, 0o600)

    def begin(scene, health="hung"):
        target = launch([build("takers.c", HOW), scene, health, semaphores], cwd=tmp_path)
        target.wait_ready()
        wait_settled(target.pid)
        return target
    yield begin
    libc.semctl(semaphores, 0, 0)


@pytest.mark.parametrize("scene", TAKEN)
def test_the_taker_is_the_root(play, scene):
    target = play(scene)
    (finding,) = judged(target).findings
    assert (finding["kind"], finding["threads"], finding["root"]) == (
        "stall", [target.pid], target.tid("taker"))


@pytest.mark.parametrize("scene", ["slow-try", "late-try"])
def test_a_first_look_that_catches_a_try_hides_no_stall(play, scene):
    target = play(scene)

    def end_try(step, _):
        if step[:2] == ("after", "detach"):
            os.kill(target.pid, signal.SIGUSR1)
            wait_until(lambda: target.state() == "S", "it naps")

    result = in_steps(end_try, "dump", "-p", target.pid, "--json", "--sampler=ptrace")
    assert ("stall", [target.pid], target.tid("taker")) in [
        (each["kind"], each["threads"], each["root"]) for each in Snapshot(result).findings]


@pytest.mark.parametrize("scene", [*TAKEN, "sqlite-own", "pool"])
def test_the_healthy_twin_is_no_hang(play, scene):
    assert judged(play(scene, "healthy")).hangs == []


def test_a_semaphore_that_counts_work_is_idleness(play):
    target = play("queue")
    wait_stuck(target.pid, target.tids["waiter"])
    assert judged(target).verdict == "clear"


def test_sqlite_waits_for_another_connection_of_the_same_thread(play):
    target = play("sqlite-own")
    (finding,) = judged(target).findings
    assert (finding["threads"], finding["root"]) == ([target.pid], None)
    assert "store, which its own process holds" in finding["summary"]


def test_a_pool_waits_for_a_file_lock_of_its_own_process(play):
    target = play("pool")
    wait_stuck(target.pid, target.tids["waiter"])
    (finding,) = judged(target).findings
    assert (sorted(finding["threads"]), finding["root"]) == (
        sorted(target.tids["waiter"]), target.pid)
    assert "libuv's pool" in finding["next"]
