"""One signal reaches the command once, however it was sent."""
import contextlib
import fcntl
import os
import pty
import re
import select
import subprocess
import termios
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGUSR2

import pytest

from harness import LOCKWATCH, TIMEOUT, build, environment, require, wait_until
from harness.process import HEED_SIGHUP
from harness.terminal import KEY_BAR, process_fields

COPIES = int(os.environ.get("SIGNAL_COPIES", 4))
FRONTS = {"record": ["record", "-F", "10", "-o", "run.lw"], "watch": ["watch"], "top": ["top"],
          "view": ["top"]}
ONCE = 41


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_pending(pid, number):
    mask = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(mask, 16) >> (number - 1) & 1


class Counter:
    """What signal_counter.c says of itself."""

    def __init__(self, log):
        self.log = log
        wait_until(lambda: log.exists() and self.lines(), "the command is ready")
        self.pid, self.lockwatch = map(int, self.lines()[0].split())

    def lines(self):
        return self.log.read_text().splitlines()

    def finish(self, number, count=1):
        """lockwatch relays in turn, so SIGUSR2 comes after any repeat of the signal."""
        wait_until(lambda: len(self.lines()) > count, "the command has the signal")
        wait_until(lambda: not is_pending(self.lockwatch, number), "lockwatch has taken it")
        os.kill(self.lockwatch, SIGUSR2)


class Job:
    """lockwatch and the counter, in a session and on a terminal of their own."""

    def __init__(self, directory, front, prefix, arguments):
        directory.mkdir()
        ours, theirs = pty.openpty()
        self.terminal = open(ours, "r+b", buffering=0)
        self.process = subprocess.Popen(
            [*HEED_SIGHUP, *prefix, LOCKWATCH, *FRONTS[front], "--", build("signal_counter.c"),
             directory / "log", *arguments],
            cwd=directory, env=environment() | {"TERM": "xterm"}, stdin=theirs,
            stdout=theirs if front == "view" else subprocess.DEVNULL, stderr=theirs,
            start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(theirs)
        self.counter = Counter(directory / "log")
        shown = b""
        while front == "view" and b"Quit" not in shown:
            assert select.select([ours], [], [], TIMEOUT)[0]
            shown += self.terminal.read(65536)

    def close(self):
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.counter.pid, SIGKILL)
            os.killpg(self.process.pid, SIGKILL)
        self.process.wait()
        self.terminal.close()


@pytest.fixture
def jobs(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda front, prefix=(), words=(), copies=COPIES: [
            stack.enter_context(contextlib.closing(Job(tmp_path / f"{i}", front, prefix, words)))
            for i in range(copies)]


def alone(job, number):
    os.kill(job.process.pid, number)


def group(job, number):
    os.killpg(job.process.pid, number)


def each_process(job, number):
    """As systemd stops a unit: the main process, then the rest of the cgroup."""
    for pid in [job.process.pid, *children(job.process.pid)]:
        os.kill(pid, number)


def by_name(job, number):
    """What pkill, killall and pkill -f would pick, of this job's processes."""
    for pid in [job.process.pid, *children(job.process.pid)]:
        names = [Path(f"/proc/{pid}/{file}").read_text().split("\0")[0]
                 for file in ("comm", "cmdline")]
        if any(Path(name).name.startswith("lockwatch") for name in names):
            os.kill(pid, number)


def ctrl_c(job, number):
    job.terminal.write(b"\3")


def hang_up(job, number):
    job.terminal.close()


def assert_once(started, send, number):
    for job in started:
        send(job, number)
    for job in started:
        job.counter.finish(number)
    assert [job.process.wait(TIMEOUT) for job in started] == [ONCE] * len(started)


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("send, number", [
    *((send, number) for send in (alone, group) for number in (SIGINT, SIGTERM, SIGHUP)),
    (each_process, SIGTERM), (by_name, SIGTERM), (ctrl_c, SIGINT), (hang_up, SIGHUP)])
def test_once(jobs, front, send, number):
    assert_once(jobs(front), send, number)


@pytest.mark.parametrize("front", FRONTS)
def test_timeout_signals_us_and_then_the_group(jobs, front):
    assert_once(jobs(front, [require("timeout"), "--preserve-status", "600"]), alone, SIGTERM)


@pytest.mark.parametrize("front", ["record", "watch", "top"])
def test_nohup_is_honoured(jobs, front):
    job, = started = jobs(front, [require("nohup")], copies=1)
    alone(job, SIGHUP)
    assert_once(started, alone, SIGTERM)
    assert job.counter.lines()[1:] == [str(int(SIGTERM))]


@pytest.mark.parametrize("send, number", [(group, SIGTERM), (ctrl_c, SIGINT)])
def test_a_command_that_left_the_group(jobs, send, number):
    assert_once(jobs("record", words=["own-group"]), send, number)


def test_later_signals_arrive_too(jobs):
    job, = jobs("record", copies=1)
    for count, (send, number) in enumerate([(group, SIGTERM), (alone, SIGHUP), (alone, SIGTERM),
                                            (group, SIGHUP)], 1):
        send(job, number)
        wait_until(lambda: len(job.counter.lines()) > count, "the command has the signal")
        wait_until(lambda: not is_pending(job.process.pid, number), "lockwatch has taken it")
    job.counter.finish(SIGHUP, 4)
    assert job.process.wait(TIMEOUT) == 44


def test_the_witness_may_be_lost_and_never_stays(jobs):
    first, second = started = jobs("watch", copies=2)
    witnesses = [pid for job in started for pid in children(job.process.pid)
                 if pid != job.counter.pid]
    assert len(witnesses) == 2
    os.kill(witnesses[0], SIGKILL)
    assert_once([first], alone, SIGTERM)
    second.process.kill()
    wait_until(lambda: process_fields(witnesses[1])[0] in "XZ", "the witness has gone")
    with contextlib.suppress(ProcessLookupError):
        os.kill(second.counter.pid, SIGKILL)


@pytest.mark.parametrize("front", ["record", "watch", "view"])
@pytest.mark.parametrize("ending", ["fg", "kill"])
def test_job_control(terminal, tmp_path, front, ending):
    terminal.run("cd", tmp_path)
    terminal.run(LOCKWATCH, *FRONTS[front], "--", build("signal_counter.c"), "log")
    counter = Counter(tmp_path / "log")
    if front == "view":
        terminal.wait_for(KEY_BAR)
    terminal.press("C-z")
    assert terminal.status() == 148
    wait_until(lambda: process_fields(counter.pid)[0] == "T", "the command is stopped")
    if ending == "fg":
        terminal.enter("fg")
        wait_until(lambda: process_fields(counter.pid)[0] == "S", "the command runs again")
        assert terminal.foreground() == counter.lockwatch
        terminal.press("C-c")
    else:
        terminal.enter("kill %1; bg; wait %1")
    counter.finish(SIGINT if ending == "fg" else SIGTERM)
    assert terminal.status() == ONCE
    terminal.assert_restored()
