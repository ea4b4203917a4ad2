"""Waits across processes: pipes, children, file locks and locks in shared memory."""
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from harness import LOCKWATCH, build, dump, environment, lockwatch, require, wait_until
from harness.cpus import SYSCALLS

READ, WRITE, WAIT4, FCNTL, FLOCK, FUTEX, PAUSE, SLEEP = (
    SYSCALLS[name] for name in "read write wait4 fcntl flock futex pause sleep".split())
NEW_NAMESPACE = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]


def blocked_in(pid, *calls):
    def is_there():
        return Path(f"/proc/{pid}/syscall").read_text().split()[0] in map(str, calls)
    wait_until(is_there, f"{pid} is in system call {calls}")
    return pid


def descendant(pid, name):
    def search(parent):
        try:
            for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
                if Path(f"/proc/{child}/comm").read_text().startswith(name):
                    return int(child)
                if found := search(child):
                    return found
        except (FileNotFoundError, ProcessLookupError):
            return None
    return wait_until(lambda: search(pid), f"{pid} starts {name}")


def pids(snapshot):
    return sorted(process["pid"] for process in snapshot.json["processes"])


def holders(lock):
    return sorted(holder["tid"] for holder in lock["holders"])


def deadlocked(snapshot):
    (finding,) = snapshot.hangs
    assert finding["kind"] == "deadlock"
    return sorted(finding["threads"])


@pytest.fixture
def in_namespace(launch):
    """Starts the target as pid 1 of a new namespace; returns it, and our id for it."""
    if subprocess.run([*NEW_NAMESPACE, "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("this user may not create namespaces")

    def start_inside(*args):
        program = build("processes.c")
        target = launch([*NEW_NAMESPACE, program, *args])
        target.wait_ready()
        return target, descendant(target.pid, Path(program).name[:15])
    return start_inside


@pytest.mark.parametrize("policy", ["auto", "all", "none"])
@pytest.mark.parametrize("how", ["pid", "any", "group", "waitid", "pidfd"])
def test_parent_waits_before_reading(start, how, policy):
    target = start("processes.c", "unread", how)
    child = blocked_in(target.tid("child"), WRITE)
    for named in target.pid, child:
        snapshot = dump(named, f"--stop={policy}", settle=None)
        assert deadlocked(snapshot) == pids(snapshot) == sorted([target.pid, child])
        pipe = snapshot.awaited(child)
        assert (pipe["kind"], pipe["detail"], holders(pipe)) == ("pipe", "full", [target.pid])
        assert pipe["name"] == os.readlink(f"/proc/{child}/fd/4")
        assert snapshot.awaited(target.pid)["kind"] == "child"


def test_full_fifo(start, tmp_path):
    target = start("processes.c", "unread", "pid", "fifo", tmp_path / "out")
    child = blocked_in(target.tid("child"), WRITE)
    snapshot = dump(target)
    assert deadlocked(snapshot) == sorted([target.pid, child])
    assert snapshot.awaited(child)["name"] == str(tmp_path / "out")


@pytest.mark.parametrize("how, other", [("pid", "thread"), ("pid", "daemon"), ("any", "sibling")])
def test_no_deadlock_while_someone_can_act(start, how, other):
    target = start("processes.c", "unread", how, other)
    blocked_in(target.tid("child"), WRITE)
    snapshot = dump(target)
    assert (snapshot.findings, snapshot.verdict) == ([], "undecided")
    assert dump(target, "--children").findings == []


def test_stopped_reader_is_not_waiting(start):
    target = start("processes.c", "own-end")
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: target.state() == "T", "it stops")
    assert [finding["cause"] for finding in dump(target).findings] == ["stopped"]


def test_python_waits_before_reading(launch):
    target = launch([sys.executable, "-c",
                     "import subprocess as s; s.Popen(['yes'], stdout=s.PIPE).wait()"])
    child = blocked_in(descendant(target.pid, "yes"), WRITE)
    blocked_in(target.pid, WAIT4)
    assert deadlocked(dump(target)) == sorted([target.pid, child])


def test_child_in_another_namespace(in_namespace):
    _, parent = in_namespace("unread", "pid")
    child = blocked_in(descendant(parent, "child"), WRITE)
    assert deadlocked(dump(blocked_in(parent, WAIT4))) == sorted([parent, child])


def test_own_end_left_open(start):
    target = start("processes.c", "own-end")
    snapshot = dump(target)
    assert deadlocked(snapshot) == [target.pid]
    assert snapshot.awaited(target.pid)["detail"] == "empty"


def test_self_pipe_of_a_signal_handler(start):
    assert dump(start("processes.c", "own-end", "handler")).findings == []


def test_vfork_child_waits_for_its_parent(start):
    target = start("processes.c", "vfork")
    child = blocked_in(target.tid("child"), READ)
    snapshot = dump(target)
    assert deadlocked(snapshot) == sorted([target.pid, child])
    assert snapshot.awaited(target.pid)["detail"] == "vfork"


@pytest.mark.parametrize("reader", ["asleep", "busy"])
def test_logger_behind_a_full_pipe(start, reader):
    target = start("processes.c", "logger", reader)
    other = target.tid("reader")
    if reader == "asleep":
        blocked_in(other, PAUSE)
    switches = voluntary_switches(other)
    snapshot = dump(target, "--stop=all", settle="50ms")
    pipe = os.readlink(f"/proc/{target.pid}/fd/4")
    summary = snapshot.finding("stall")["summary"]
    assert f"holds log_mutex and is blocked writing to {pipe}" in summary
    assert f"which pid {other} (reader) reads" in summary
    assert "4 threads are queued behind it" in summary
    assert pids(snapshot) == sorted([target.pid, other])
    assert voluntary_switches(other) == switches  # a stop would count


def voluntary_switches(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return [line for line in status.splitlines() if line.startswith("voluntary")]


def test_idle_shell_and_pipeline(launch):
    shell = launch(["sh", "-c", "sleep 999 | cat"])
    sleeper = blocked_in(descendant(shell.pid, "sleep"), SLEEP)
    cat = blocked_in(descendant(shell.pid, "cat"), READ)
    for pid, ahead in (blocked_in(shell.pid, WAIT4), [sleeper, cat]), (cat, [sleeper]):
        snapshot = dump(pid, settle=None)
        assert (snapshot.findings, pids(snapshot)) == ([], [pid])
        assert holders(snapshot.awaited(pid)) == sorted(ahead)
    tree = dump(shell, "--children")
    assert (tree.findings, pids(tree)) == ([], sorted([shell.pid, sleeper, cat]))


def test_children_that_start_later(launch):
    shell = launch(["sh", "-c", "read word; sleep 999; :"])
    blocked_in(shell.pid, READ)
    view = launch([LOCKWATCH, "-p", shell.pid, "--children", "-d", "20ms", "-n", 999],
                  env=environment())
    assert view.process.stdout.readline()
    shell.send("go")
    late = f"{descendant(shell.pid, 'sleep')} (sleep)".encode()
    for _ in range(2000):
        if late in view.process.stdout.readline():
            return
    pytest.fail("the new child never appeared")


def test_shared_locks_in_two_processes(start, tmp_path):
    first = start("processes.c", "shared", tmp_path / "shm", "create", 0)
    second = start("processes.c", "shared", tmp_path / "shm", "open", 1)
    for target in first, second:
        target.send("go")
        blocked_in(target.pid, FUTEX)
    for more in [], ["-p", second.pid]:
        snapshot = dump(first, *more)
        assert deadlocked(snapshot) == sorted([first.pid, second.pid])
        assert snapshot.awaited(second.pid)["name"] == f"{tmp_path}/shm+0x40"


@pytest.mark.parametrize("reused", [False, True])
def test_shared_lock_of_an_exited_process(start, launch, tmp_path, reused):
    owner = start("processes.c", "shared", tmp_path / "shm", "create", 0)
    waiter = start("processes.c", "shared", tmp_path / "shm", "open", 1)
    owner.close()
    if reused:
        with open(tmp_path / "shm", "r+b") as file:
            file.seek(0x40 + 8)
            file.write(struct.pack("i", launch(["sleep", "999"]).pid))
    waiter.send("go")
    snapshot = dump(blocked_in(waiter.pid, FUTEX))
    assert f"{tmp_path}/shm+0x40" in snapshot.finding("orphaned")["summary"]
    assert pids(snapshot) == [waiter.pid]


@pytest.mark.parametrize("both", [False, True])
def test_shared_lock_across_namespaces(start, in_namespace, tmp_path, both):
    _, owner = in_namespace("shared", tmp_path / "shm", "create", 0)
    args = "shared", tmp_path / "shm", "open", 1
    waiter, pid = in_namespace(*args) if both else (start("processes.c", *args), None)
    waiter.send("go")
    pid = blocked_in(pid or waiter.pid, FUTEX)
    snapshot = dump(pid)
    (holder,) = snapshot.awaited(pid)["holders"]
    assert (holder["tid"], holder["evidence"]) == (owner, "inferred" if both else "read")
    assert snapshot.hangs == []


def take(target, *request):
    target.send(" ".join(map(str, request)))
    return int(target.expect("locked")[0])


def block(target, *request):
    target.send(" ".join(map(str, request)))
    blocked_in(target.pid, FLOCK, FCNTL)


@pytest.mark.parametrize("style", ["flock", "OFD"])
def test_file_lock_cycle(start, tmp_path, style):
    one, two = start("processes.c", "locker"), start("processes.c", "locker")
    take(one, tmp_path / "a", style, "w", 0, 0)
    take(two, tmp_path / "b", style, "w", 0, 0)
    block(one, tmp_path / "b", style, "w", 0, 0)
    block(two, tmp_path / "a", style, "r", 0, 0)
    snapshot = dump(one)
    assert deadlocked(snapshot) == sorted([one.pid, two.pid])
    lock = snapshot.awaited(one.pid)
    assert (lock["kind"], lock["name"], lock["detail"]) == ("file-lock", f"{tmp_path}/b", style)


@pytest.mark.parametrize("wanted", ["POSIX", "OFD"])
@pytest.mark.parametrize("held", ["POSIX", "OFD"])
def test_only_conflicting_ranges_hold(start, tmp_path, held, wanted):
    path = tmp_path / "db"
    reader, writer, elsewhere, flocker, waiter = (start("processes.c", "locker") for _ in range(5))
    take(reader, path, held, "r", 0, 10)
    take(writer, path, held, "w", 10, 10)
    take(elsewhere, path, held, "w", 30, 0)
    take(flocker, path, "flock", "w", 0, 0)
    take(waiter, path, wanted, "w", 20, 10)
    block(waiter, path, wanted, "r", 5, 25)
    snapshot = dump(waiter, settle="50ms")
    assert holders(snapshot.awaited(waiter.pid)) == [writer.pid]
    assert [finding["kind"] for finding in snapshot.findings] == ["stall"]


@pytest.mark.parametrize("style", ["flock", "OFD"])
def test_lock_kept_by_an_heir(start, tmp_path, style):
    target = start("processes.c", "inherited", tmp_path / "lock", style)
    snapshot = dump(target, settle="50ms")
    assert holders(snapshot.awaited(target.pid)) == [target.tid("daemon")]
    summary = snapshot.finding("stall")["summary"]
    assert f"{target.tid('daemon')} (daemon) holds {tmp_path}/lock" in summary
    assert "fd 9" in summary


@pytest.mark.parametrize("timeout", [[], ["-w", "999"]])
def test_nested_flock_command(launch, tmp_path, timeout):
    lock = [require("flock"), *timeout, tmp_path / "lock"]
    outer = launch([*lock, *lock, "true"])
    inner = blocked_in(descendant(outer.pid, "flock"), FLOCK)
    blocked_in(outer.pid, WAIT4)
    snapshot = dump(inner)
    assert outer.pid in holders(snapshot.awaited(inner))
    if timeout:
        assert snapshot.hangs == []
    else:
        assert deadlocked(snapshot) == sorted([outer.pid, inner])


@pytest.mark.parametrize("options", [[], ["--children"], ["--stop=all"],
                                     ["--children", "--stop=all"]], ids=" ".join)
@pytest.mark.parametrize("work", ["1", "1000000000", "yes | cat | cat >/dev/null",
                                  "while :; do flock lock true & flock lock true; wait; done"])
def test_busy_and_correct(start, launch, tmp_path, work, options):
    target = (start("processes.c", "churn", work, parked=False) if work.isdigit()
              else launch(["sh", "-c", work], cwd=tmp_path))
    for _ in range(int(os.environ.get("SOAK_DUMPS", 5))):
        assert dump(target, *options).hangs == []
    view = lockwatch("-p", target.pid, *options, "-n", 20, "-d", "1ms")
    assert view.returncode == 0, view.stdout + view.stderr
    assert "deadlock" not in view.stdout.lower().replace("no deadlock", "")
