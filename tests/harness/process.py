"""A running target, and the truth that it reports. tests/targets/target.h is the other end."""
import contextlib
import functools
import shutil
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import pytest

from .cpus import CHOSEN_CPU
from .machine import MACHINE

# Seconds. Only a failing test waits this long.
TIMEOUT = 60
# Goes before a command that a test hangs up on, as the suite itself may run under nohup.
HEED_SIGHUP = ("env", "--default-signal=HUP")
# Far more than the way into a wait takes. A thread that yields or naps gets slices but little time.
SETTLING_NS = 50_000_000 if CHOSEN_CPU == "aarch64" else 3_000_000
SETTLING_SLICES = 10

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT) -> T:
    """Polls until the condition gives a true value, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.005)
    return value


class Progress(NamedTuple):
    state: str
    run_ns: int
    slices: int


def _progress(pid: int, tid: int) -> Progress:
    try:
        stat = MACHINE.read(f"/proc/{pid}/task/{tid}/stat")
        run_ns, _, slices = map(int, MACHINE.read(f"/proc/{pid}/task/{tid}/schedstat").split())
    except (FileNotFoundError, ProcessLookupError):
        return Progress("X", 0, 0)
    return Progress(stat.rpartition(b")")[2].split()[0].decode(), run_ns, slices)


def wait_settled(pid: int, tids: Sequence[int] = ()) -> None:
    """For threads that have said that they are about to wait, and may spin or nap instead of
    parking. Each has got there once it stays asleep, or has run on for a while."""
    def read() -> dict[int, Progress]:
        chosen = tids or [int(name) for name in MACHINE.listdir(f"/proc/{pid}/task")]
        return {tid: _progress(pid, tid) for tid in chosen}

    def settled(start: dict[int, Progress]) -> bool:
        before = read()
        return all(now.state in "SZX" and now == before.get(tid)
                   or now.run_ns - start.setdefault(tid, now).run_ns > SETTLING_NS
                   or now.slices - start[tid].slices > SETTLING_SLICES
                   for tid, now in read().items())

    for _ in range(2):  # one thread may have set out for its wait only as another arrived
        wait_until(functools.partial(settled, read()), "the threads have settled")


def require(program: str) -> str:
    """Returns the path of a program, or skips the test."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed: run `make test`")


class Target:
    """A process in a group of its own, all of which close() kills."""

    def __init__(self, command: Sequence[Any], **popen_args: Any):
        self.process = MACHINE.spawn(command, **popen_args)
        self._input, self._output = self.process.stdin, self.process.stdout
        self._unread = b""
        self._expected_threads = 0
        self.pid: int = self.process.pid
        self.tids: dict[str, list[int]] = defaultdict(list)  # by role
        self.locks: dict[str, int] = {}  # addresses, by name
        self.lines: dict[str, int] = {}
        self.busy: set[int] = set()

    def __enter__(self) -> "Target":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                MACHINE.kill(-self.pid, signal.SIGKILL)
            self.process.wait(TIMEOUT)
        self._input.close()
        self._output.close()

    def tid(self, role: str) -> int:
        (tid,) = self.tids[role]
        return tid

    def send(self, line: str) -> None:
        self._input.write(line.encode() + b"\n")

    def expect(self, word: str) -> list[str]:
        """Takes in facts up to the next line that starts with the word; returns its rest."""
        while True:
            line = self._read_line(TIMEOUT)
            assert line is not None, f"the target never said {word!r}"
            if line[:1] == [word]:
                return line[1:]

    def counters(self) -> dict[str, int]:
        """Asks a target that counts for itself. It answers "counters NAME=NUMBER..."."""
        self.send("counters")
        pairs = (word.split("=") for word in self.expect("counters"))
        return {name: int(value) for name, value in pairs}

    def wait_ready(self) -> None:
        self.expect("ready")
        while self._expected_threads > sum(map(len, self.tids.values())) - len(self.tids["main"]):
            self.expect("thread")

    def wait_parked(self) -> None:
        """Waits until all but the busy threads are asleep at once, so none can wake another."""
        def parked() -> bool:
            while self._read_line(0) is not None:
                pass
            before = self._activity()
            asleep = all(state in "SDZ" for state, _ in before.values())
            return asleep and before == self._activity()

        wait_until(parked, "the target's threads are parked")
        while self._read_line(0) is not None:
            pass

    def threads(self) -> list[int]:
        return sorted(int(name) for name in MACHINE.listdir(f"/proc/{self.pid}/task"))

    def status(self, tid: int | None = None) -> dict[str, str]:
        """The fields of a thread's /proc status file, or none if it has gone."""
        try:
            text = MACHINE.read(f"/proc/{self.pid}/task/{tid or self.pid}/status")
        except (FileNotFoundError, ProcessLookupError):
            return {}
        fields = (line.decode(errors="replace").partition(":") for line in text.split(b"\n"))
        return {name: value.strip() for name, _, value in fields}

    def state(self, tid: int | None = None) -> str:
        """A thread's state letter, X if it has gone."""
        return self.status(tid).get("State", "X")[0]

    def switches(self, tid: int) -> int:
        """How often a thread has gone to sleep. A ptrace stop adds to it."""
        return int(self.status(tid).get("voluntary_ctxt_switches", 0))

    def _activity(self) -> dict[int, tuple[str, int]]:
        return {tid: (self.state(tid), self.switches(tid))
                for tid in self.threads() if tid not in self.busy}

    def _read_line(self, timeout: float) -> list[str] | None:
        while b"\n" not in self._unread:
            more = MACHINE.receive(self._output, timeout)
            if more is None:
                return None
            assert more, f"the target ended, with status {self.process.wait(TIMEOUT)}"
            self._unread += more
        line, self._unread = self._unread.split(b"\n", 1)
        words = line.decode(errors="replace").split()
        match words:
            case ["spawn", *_]:
                self._expected_threads += 1
            case ["thread", *role, tid]:
                self.tids[" ".join(role)].append(int(tid))
            case ["lock", *name, address]:
                self.locks[" ".join(name)] = int(address, 16)
            case ["line", name, number]:
                self.lines[name] = int(number)
            case ["busy", tid]:
                self.busy.add(int(tid))
            case ["skip", *reason]:
                pytest.skip(" ".join(reason))
        return words
