"""lockwatch record: its file, its ends, and the command that it starts."""
import os
import re
import resource
import signal
import socket
import subprocess
import time

import pytest

from harness import LOCKWATCH, TARGETS, TIMEOUT, build, environment, lockwatch, require, wait_until
from harness.accuracy import WITH_TBB, report_rows
from harness.process import HEED_SIGHUP
from harness.terminal import Terminal, process_fields


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.lw"


@pytest.fixture
def recording(file):
    """recording(args) starts lockwatch record, and returns once the file is begun."""
    started = []

    def begin(*args):
        started.append(subprocess.Popen(
            [*HEED_SIGHUP, LOCKWATCH, "record", "-o", file, *map(str, args)], env=environment(),
            text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            start_new_session=True))
        wait_until(lambda: file.exists() and file.stat().st_size > 0, "the file is begun")
        return started[-1]
    yield begin
    for process in started:
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        process.communicate()


def run(*args, **run_args):
    """Unlike lockwatch(), accepts any exit status."""
    return subprocess.run([LOCKWATCH, *map(str, args)], env=environment(), text=True,
                          capture_output=True, timeout=TIMEOUT, **run_args)


def contender(seconds):
    return [build("timed_locks.cpp", WITH_TBB), "mutex", "sleeps", seconds, 10000, 20, 1000, 3]


def waited(*files):
    return sum(row["wait_s"] for row in report_rows("sync-obj", *files))


def test_records_for_a_time_and_says_what_next(start, tmp_path):
    target = start("orderly.c", "mutex", parked=False)
    result = lockwatch("record", "-p", target.pid, "-d", "500ms", "-o", tmp_path / "%h %p%%")
    path = tmp_path / f"{socket.gethostname()} {target.pid}%"
    assert result.returncode == 0 and result.stdout == ""
    assert result.stderr.endswith(f"next: lockwatch report '{path}'\n")
    assert path.stat().st_mode & 0o777 == 0o600
    assert waited(path) > 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, "exit"])
def test_ends_cleanly(launch, recording, file, ending):
    target = launch(["sleep", "600"])
    recorder = recording("-p", target.pid)
    if ending == "exit":
        os.kill(target.pid, signal.SIGKILL)
    else:
        recorder.send_signal(ending)
    assert "wrote" in recorder.communicate(timeout=TIMEOUT)[1] and recorder.returncode == 0
    assert ending == "exit" or process_fields(target.pid)[0] in "RS"


def test_a_hang_is_status_3(start, file):
    target = start("bank.c", "cycle", 2)
    result = lockwatch("record", "-p", target.pid, "-d", "0.2", "-o", file)
    assert result.returncode == 3 and "hang found" in result.stderr


def test_says_when_it_falls_behind(start, file):
    target = start("herd.c", 300)
    result = lockwatch("record", "-p", target.pid, "-d", "0.3", "-F", "10kHz", "-o", file)
    assert re.search(r"fell behind by \d+%", result.stderr)
    assert sum(row["wait_s"] for row in report_rows("sync-obj", file)) > 0.3 * 250


def test_says_when_the_end_has_no_sample(launch, recording):
    target = launch(["sleep", "600"])
    recorder = recording("-p", target.pid)
    recorder.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_fields(recorder.pid)[0] == "T", "lockwatch has stopped")
    time.sleep(1.1)  # the time that it misses
    os.kill(target.pid, signal.SIGKILL)
    wait_until(lambda: process_fields(target.pid)[0] == "Z", "the target has exited")
    recorder.send_signal(signal.SIGCONT)
    assert "the recording lacks up to" in recorder.communicate(timeout=TIMEOUT)[1]


def test_sees_a_lock_held_while_nobody_waits(file):
    assert run("record", "-o", file, "--", build("profiled.c"), "lulls", 2).returncode == 0
    row = max(report_rows("sync-obj", file), key=lambda row: row["wait_s"])
    assert row["work_s"] > 2 * row["wait_s"] > 0


@pytest.mark.parametrize("args, message", [
    (["-p", "1"], "add -o FILE"),
    (["-o", "x"], "or give a command after --"),
    (["-o", "x", "sleep", "1"], "put -- before a command"),
    (["-o", "x", "-p", "1", "--", "true"], "not both"),
    (["-o", "x%q", "--", "true"], "use %p for the PID"),
    (["-o", "-", "--", "true"], "standard output is the command's"),
    (["-o", "x", "-F", "0", "--", "true"], "is not a rate"),
    (["-o", "x", "-F", "nan", "--", "true"], "is not a rate"),
    (["-o", "x", "-d", "0", "--", "true"], "too short"),
])
def test_usage(args, message, tmp_path):
    result = lockwatch("record", *args, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_keeps_a_file_that_is_no_recording_and_runs_nothing(file):
    file.write_text("notes")
    result = run("record", "-o", file, "--", "echo", "ran")
    assert (result.returncode, result.stdout, file.read_text()) == (1, "", "notes")
    assert "is not a recording" in result.stderr


def test_failing_to_start_changes_no_file(file):
    failures = [["-p", 2 ** 31 - 1], ["--", "/no/such/program"]]
    for failure in failures:
        assert run("record", "-o", file, *failure).returncode and not file.exists()
    assert run("record", "-o", file, "--", "sleep", 0.1).returncode == 0
    before = file.read_bytes()
    for failure in failures:
        assert run("record", "-o", file, *failure).returncode and file.read_bytes() == before
    assert run("record", "-o", file, "--", "true").returncode == 0
    assert file.read_bytes() != before


def test_two_recorders_cannot_share_a_file(recording, file):
    recording("--", "cat")
    result = run("record", "-o", file, "--", "true")
    assert result.returncode == 1 and "%p" in result.stderr


def test_a_full_disk_leaves_a_file_that_opens(start, file):
    target = start("orderly.c", "mutex", parked=False)
    lockwatch("record", "-p", target.pid, "-d", "1.5", "-o", file)
    limit = file.stat().st_size * 3 // 2
    result = lockwatch("record", "-p", target.pid, "-o", file, preexec_fn=lambda:
                       resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert result.returncode == 1 and "File too large" in result.stderr
    assert waited(file) > 0
    result = lockwatch("record", "-p", target.pid, "-o", "/dev/full")
    assert result.returncode == 1 and "No space left" in result.stderr


def test_a_disk_that_fills_during_the_run(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    script = """mount -t tmpfs -o size=12k tmpfs disk || exit 99
        "$@" >/dev/null 2>&1 &
        "$0" record -F 1000 -p $! -o disk/run.lw
        status=$?; kill $!; cp disk/run.lw .; exit $status"""
    unshare = [require("unshare"), "--mount"] + (["--map-root-user"] if os.getuid() else [])
    result = subprocess.run(
        [*unshare, "sh", "-c", script, LOCKWATCH, *map(str, contender(60))],
        cwd=tmp_path, env=environment(), text=True, capture_output=True, timeout=TIMEOUT)
    assert result.returncode == 1 and "No space left" in result.stderr
    assert waited(tmp_path / "run.lw") > 0
    assert "Warning" in lockwatch("report", tmp_path / "run.lw").stdout


@pytest.mark.parametrize("front", ["record", "top"])
@pytest.mark.parametrize("command, status", [
    (["true"], 0), (["sh", "-c", "sleep 0.1; exit 42"], 42), (["sh", "-c", "kill $$"], 143),
    (["no-such-program"], 127), (["/etc/passwd"], 126),
])
def test_exit_status_is_the_commands(file, front, command, status):
    options = ["-o", file] if front == "record" else ["-d", "20ms"]
    assert run(front, *options, "--", *command).returncode == status


def test_command_inherits_what_we_did(file):
    def set_up():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (333, hard))
    for command in (["grep", "-hE", "^(Sig[BI]|Max open|hello|se.slice)", "-", "/proc/self/status",
                     "/proc/self/limits", "/proc/self/sched"], ["ls", "/proc/self/fd"]):
        alone = subprocess.run(command, input="hello\n", text=True, capture_output=True,
                               preexec_fn=set_up)
        result = run("record", "-o", file, "--", *command, input="hello\n", preexec_fn=set_up)
        assert (result.returncode, result.stdout) == (alone.returncode, alone.stdout)


def test_command_outlives_the_duration(recording):
    recorder = recording("-d", "50ms", "--", "sh", "-c", "read word; echo $word; exit 7")
    while "waiting for it to end" not in (line := recorder.stderr.readline()):
        assert line
    assert recorder.communicate("alive\n", TIMEOUT)[0] == "alive\n" and recorder.returncode == 7


def test_sigterm_reaches_the_command(recording):
    recorder = recording("--", "sleep", "600")
    recorder.terminate()
    assert recorder.wait(TIMEOUT) == 143 and "wrote" in recorder.stderr.read()


@pytest.mark.parametrize("script, options, seen", [
    ('sleep 0.1; exec "$@"', [], True), ('"$@"; true', ["--children"], True),
    ('"$@"; true', [], False),
])
def test_wrappers(file, script, options, seen):
    result = run("record", "-o", file, *options, "--", "sh", "-c", script, "sh", *contender(1))
    assert result.returncode == 0
    assert (waited(file) > 0) == seen == ("--children" not in result.stderr)


def test_top_follows_a_command_to_its_end():
    result = run("-d", "100ms", "--", *contender(4))  # many reports, even on a busy machine
    assert result.returncode == 0 and "hold_slowly" in result.stdout and "wait_s" in result.stdout


def test_progress_and_ctrl_c_on_a_terminal(tmp_path, file):
    terminal = Terminal(tmp_path)
    try:
        terminal.run(LOCKWATCH, "record", "-o", file, "--", *contender(600))
        terminal.wait_for(r"Recording: .* \d\d+ samples .* [1-9] of \d+ threads")
        terminal.press("C-c")
        terminal.wait_for(r"next: lockwatch report .*\s+ready>")
    finally:
        terminal.close()
    assert waited(file) > 0


def test_mpirun_fans_out(tmp_path):
    program = tmp_path / "rank"
    subprocess.run([require("mpicc"), "-D_GNU_SOURCE", "-O2", "-g", "-pthread", "-o", program,
                    TARGETS / "mpi_rank.c"], check=True)
    result = subprocess.run(
        [require("mpirun"), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
         "--host", "localhost:2", "-n", "2", "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
         "--mca", "oob_tcp_if_include", "lo", LOCKWATCH, "record", "-o", tmp_path / "%h-%p.lw",
         "--", program], env=environment(), text=True, capture_output=True, timeout=TIMEOUT)
    assert result.returncode == 0, result.stderr
    files = [tmp_path / f"{socket.gethostname()}-{pid}.lw"
             for pid in re.findall(r"pid (\d+)", result.stdout)]
    assert len(files) == 2 and set(files) == set(tmp_path.glob("*.lw"))
    merged, = [row for row in report_rows("sync-obj", *files) if row["sync_obj"] == "table_lock"]
    assert merged["wait_s"] == pytest.approx(2, rel=0.4)
