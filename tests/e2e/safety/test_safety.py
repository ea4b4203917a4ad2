"""Lockwatch does no harm, as counted by the targets themselves."""
import contextlib
import ctypes
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (LOCKWATCH, TIMEOUT, Build, Snapshot, build, dump, environment, functions,
                     lockwatch, wait_until)
from rig import POLICIES, STOPPING, become_job

CALLS = ["epoll_wait", "sigtimedwait", "semtimedop", "recv", "read"]
PLUGIN = Build(flags=("-shared", "-fPIC"))


def traced(target):
    return [tid for tid in target.threads() if target.status(tid).get("TracerPid", "0") != "0"]


def check_running(target):
    assert traced(target) == []
    assert [tid for tid in target.threads() if target.state(tid) in "tT"] == []
    rounds = target.counters()["rounds"]
    wait_until(lambda: target.counters()["rounds"] > rounds, "the target makes progress")


def check_signals(target):
    counters = target.counters()
    assert (counters["lost"], counters["stray"]) == (0, 0)


def check_holder(target, snapshot):
    lock = snapshot.awaited(target.tid("waiter"))
    assert [holder["tid"] for holder in lock["holders"]] == [target.tid("holder")]
    assert snapshot.hangs == []


@contextlib.contextmanager
def watching(target, *options, settle):
    """A dump in the background, from the moment it has a file of the target's open."""
    def attached():
        with contextlib.suppress(OSError):
            return process.poll() is not None or any(
                os.readlink(fd).startswith(f"/proc/{target.pid}")
                for fd in Path(f"/proc/{process.pid}/fd").iterdir())

    command = [LOCKWATCH, "dump", "-p", str(target.pid), "--json", "--settle", settle, *options]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True,
                          stderr=subprocess.PIPE, preexec_fn=become_job) as process:
        try:
            wait_until(attached, "lockwatch has attached")
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def settling(target):
    """A dump that has seen the target's lock wait, and so goes on sampling for a while."""
    with watching(target, settle="2s") as process:
        wait_until(lambda: "nanosleep" in Path(f"/proc/{process.pid}/wchan").read_text(),
                   "the first snapshot is over")
        yield process


def finish(process):
    output = process.communicate(timeout=TIMEOUT)
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


@pytest.fixture
def start_calls(start):
    """A System V semaphore outlives a killed target, so the test owns it."""
    libc = ctypes.CDLL(None)
    ipc_private, ipc_rmid = 0, 0
    semaphore = libc.semget(ipc_private, 1, 0o600)
    assert semaphore >= 0
    yield lambda timeout_ms, work_us=0, **start_args: start(
        "fragile.c", "calls", semaphore, timeout_ms, work_us, **start_args)
    libc.semctl(semaphore, 0, ipc_rmid)


def tally(target, outcome):
    counters = target.counters()
    return {call: counters[f"{call}.{outcome}"] for call in CALLS}


@pytest.mark.parametrize("policy", STOPPING)
def test_no_signal_is_lost(start, policy):
    target = start("fragile.c", "signals")
    for _ in range(40):
        dump(target, policy)
    check_running(target)
    check_signals(target)


@pytest.mark.parametrize("policy", STOPPING)
@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build("gcc", "-O2")])
def test_parked_calls_are_not_interrupted(start_calls, how, policy):
    target = start_calls(timeout_ms=3_600_000, how=how)
    for _ in range(3):
        dump(target, policy)
        target.wait_parked()
    assert tally(target, "failures") == tally(target, "timeouts") == dict.fromkeys(CALLS, 0)


@pytest.mark.parametrize("policy", STOPPING)
@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build("gcc", "-O2")])
def test_timeouts_still_end(start_calls, how, policy):
    """Restarting a call at each sample would restart its timeout too."""
    target = start_calls(timeout_ms=500, how=how)

    def all_timed_out():
        dump(target, policy)
        return min(tally(target, "timeouts").values()) >= 2

    wait_until(all_timed_out, "every call has timed out twice", timeout=20)
    assert tally(target, "failures") == dict.fromkeys(CALLS, 0)


@pytest.mark.parametrize("policy", STOPPING)
@pytest.mark.unsanitized
def test_calls_between_bursts_of_work_are_not_interrupted(start_calls, policy):
    target = start_calls(timeout_ms=1, work_us=300)
    for _ in range(100):
        dump(target, policy)
    assert tally(target, "failures") == dict.fromkeys(CALLS, 0)
    assert all(tally(target, "timeouts").values())


@pytest.mark.parametrize("policy", POLICIES)
def test_stopped_target_stays_stopped(start, policy):
    target = start("restless.c", "thread-churn", how=Build("gcc", "-O0"), parked=False)

    def stopped():
        return all(target.state(tid) == "T" for tid in target.threads())

    os.kill(target.pid, signal.SIGSTOP)
    wait_until(stopped, "the target stops")
    assert dump(target, policy).thread(target.tid("waiter"))["frames"]
    wait_until(stopped, "the target is back in its stop")
    os.kill(target.pid, signal.SIGCONT)
    check_running(target)


@pytest.mark.parametrize("policy", STOPPING)
@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build("gcc", "-O2")])
def test_thread_that_cannot_stop_does_not_hang_us(start, how, policy):
    target = start("restless.c", "vfork", how=how)
    parent = target.tid("parent")
    assert target.state(parent) == "D"
    check_holder(target, dump(target, policy))
    assert traced(target) == []
    child = Path(f"/proc/{target.pid}/task/{parent}/children").read_text()
    os.kill(int(child), signal.SIGKILL)
    target.expect("child-ended")


@pytest.mark.parametrize("policy", STOPPING)
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGINT"])
def test_ending_lockwatch_leaves_the_target_running(start, name, policy):
    target = start("fragile.c", "signals")
    moments = random.Random(name)
    for _ in range(15):
        with watching(target, policy, settle="5m") as process:
            time.sleep(moments.uniform(0, 0.02))
            process.send_signal(signal.Signals[name])
            finish(process)
        check_running(target)
    check_signals(target)


@pytest.mark.parametrize("policy", STOPPING)
def test_suspending_lockwatch_leaves_the_target_running(start, policy):
    target = start("fragile.c", "signals")
    moments = random.Random(0)
    for _ in range(15):
        with watching(target, policy, settle="5m") as process:
            time.sleep(moments.uniform(0, 0.02))
            process.send_signal(signal.SIGTSTP)
            wait_until(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG),
                       "lockwatch is suspended")
            check_running(target)
    check_signals(target)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("scenario", ["thread-churn", "dlopen-churn"])
def test_churn(start, scenario, policy):
    target = start("restless.c", scenario, build("restless_plugin.c", PLUGIN), parked=False)
    wait_until(lambda: target.state(target.tid("waiter")) == "S", "the waiter has parked")
    for settle in ["0"] * 20 + ["100ms"]:
        check_holder(target, dump(target, policy, settle=settle))
    check_running(target)


@pytest.mark.parametrize("policy", STOPPING)
def test_exec_storm(start, policy):
    target = start("restless.c", "exec-churn", parked=False)
    for _ in range(30):
        assert dump(target, policy).hangs == []
    assert target.process.poll() is None
    assert traced(target) == []


def test_library_loaded_while_we_watch(start):
    target = start("restless.c", "late-dlopen")
    plugin = build("restless_plugin.c", PLUGIN)
    with settling(target) as process:
        target.send(str(plugin))
        target.expect("thread")
        thread = Snapshot(finish(process)).thread(target.tid("plugin"))
    assert "plugin_wait" in functions(thread) and thread["stack_complete"]


def test_exec_while_we_watch(start):
    target = start("restless.c", "late-exec")
    program = build("bank.c")
    with settling(target) as process:
        target.send(str(program))
        target.expect("ready")
        target.wait_parked()
        snapshot = Snapshot(finish(process))
    teller = target.tid("teller-0")
    assert teller in snapshot.finding("deadlock")["threads"]
    assert snapshot.frame(teller, "transfer")["module"] == "bank"


@pytest.mark.parametrize("policy", POLICIES)
def test_main_thread_has_exited(start, policy):
    target = start("restless.c", "main-exits")
    assert target.state() == "Z"
    snapshot = dump(target, policy)
    check_holder(target, snapshot)
    assert "wait_for_holder" in functions(snapshot.thread(target.tid("waiter")))


@pytest.mark.parametrize("policy", STOPPING)
def test_target_dies_while_we_watch(start, policy):
    moments = random.Random(0)
    for _ in range(10):
        target = start("fragile.c", "signals")
        with watching(target, policy, settle="5m") as process:
            time.sleep(moments.uniform(0, 0.02))
            target.close()
            result = finish(process)
        assert target.process.returncode == -signal.SIGKILL
        if result.returncode == 0:
            assert json.loads(result.stdout)["processes"][0]["pid"] == target.pid
        else:
            assert result.returncode == 1 and str(target.pid) in result.stderr


def test_two_lockwatches_at_once(start):
    target = start("fragile.c", "signals")
    with watching(target, "--stop=all", settle="5m"):
        for _ in range(10):
            assert lockwatch("dump", "-p", target.pid, "--settle", "0").returncode == 0
    check_running(target)
    check_signals(target)
