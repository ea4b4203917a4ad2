"""A wait that an alarm or a timer will end is no part of a deadlock; other signals hide none."""
import sys
from pathlib import Path

import pytest

from harness import build, dump, require, wait_until
from harness.cpus import SYSCALLS

WAITS = {"child": ("child", "wait4", "read"), "read": ("pipe", "read", "read"),
         "write": ("pipe", "write", "write"), "flock": ("file-lock", "flock", "read")}


def asleep_in(pid, call):
    def is_there():
        return Path(f"/proc/{pid}/syscall").read_text().split()[0] == str(SYSCALLS[call])
    wait_until(is_there, f"{pid} is in {call}")


def dump_pair(target, parent_call, child_call):
    child = int(*target.expect("child"))
    asleep_in(child, child_call)
    asleep_in(target.pid, parent_call)
    return dump(target), sorted([target.pid, child])


@pytest.mark.parametrize("signal", ["alarm", "timer"])
@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_that_will_be_interrupted(launch, tmp_path, wait, signal):
    kind, *calls = WAITS[wait]
    target = launch([build("alarms.c"), wait, signal, tmp_path / "lock"])
    snapshot, _ = dump_pair(target, *calls)
    assert snapshot.awaited(target.pid)["kind"] == kind
    assert not snapshot.hangs


@pytest.mark.parametrize(
    "signal", ["none", "blocked-alarm", "blocked-timer", "cpu-timer", "silent-timer", "profiler"])
@pytest.mark.parametrize("wait", WAITS)
def test_a_signal_that_will_not_end_the_wait(launch, tmp_path, wait, signal):
    _, *calls = WAITS[wait]
    target = launch([build("alarms.c"), wait, signal, tmp_path / "lock"])
    snapshot, both = dump_pair(target, *calls)
    assert sorted(snapshot.finding("deadlock")["threads"]) == both


@pytest.mark.parametrize("timeout", [False, True])
def test_python_waits_for_a_child_that_wants_input(launch, timeout):
    target = launch([sys.executable, "-c", f"""
import signal, subprocess
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
if {timeout}:
    signal.signal(signal.SIGALRM, lambda *_: child.kill())
    signal.alarm(3600)
print("child", child.pid, flush=True)
child.wait()
"""])
    snapshot, both = dump_pair(target, "wait4", "read")
    assert [sorted(hang["threads"]) for hang in snapshot.hangs] == ([] if timeout else [both])


@pytest.mark.parametrize("trap", [":", "trap : EXIT"])
def test_a_shell_that_cleans_up_on_exit_can_still_deadlock(launch, trap):
    script = f"{trap}; exec 3> >(exec cat); echo child $!; wait $!"
    target = launch([require("bash"), "-c", script])
    snapshot, both = dump_pair(target, "wait4", "read")
    assert sorted(snapshot.finding("deadlock")["threads"]) == both
