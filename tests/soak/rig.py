"""What the parts of the soak share: targets, and lockwatch in the background."""
import contextlib
import ctypes
import json
import math
import os
import pty
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness import LOCKWATCH, TIMEOUT, Build, Target, build, environment, lockwatch, wait_until

STOPPING = ["--sampler=ptrace", "--stop=all"]
POLICIES = ["--stop=auto", *STOPPING, "--stop=none"]
PLUGIN = Build(flags=("-shared", "-fPIC"))


def scaled(count: int, scale: float) -> int:
    return math.ceil(count * scale)


@contextlib.contextmanager
def started(*command: object, **popen_args: Any) -> Iterator[Target]:
    with Target(command, **popen_args) as target:
        target.wait_ready()
        yield target


@contextlib.contextmanager
def semaphore_set() -> Iterator[int]:
    """Two System V semaphores. They would outlive a killed target, so we own them."""
    libc = ctypes.CDLL(None)
    ipc_private, ipc_rmid = 0, 0
    semaphores = libc.semget(ipc_private, 2, 0o600)
    assert semaphores >= 0
    try:
        yield semaphores
    finally:
        libc.semctl(semaphores, 0, ipc_rmid)


@contextlib.contextmanager
def making_calls(how: Build = Build(), timeout_ms: int = 1, work_us: int = 300) -> Iterator[Target]:
    with semaphore_set() as semaphores, started(
            build("fragile.c", how), "calls", semaphores, timeout_ms, work_us) as target:
        yield target


def tally(target: Target, outcome: str) -> dict[str, int]:
    """How often each call of making_calls() had the outcome: "timeouts" or "failures"."""
    return {name.removesuffix(f".{outcome}"): count for name, count in target.counters().items()
            if name.endswith(f".{outcome}")}


def held(target: Target) -> list[int]:
    """The threads that are traced or stopped."""
    statuses = {tid: target.status(tid) for tid in target.threads()}
    return [tid for tid, status in statuses.items()
            if status and (status["TracerPid"] != "0" or status["State"][0] in "tT")]


def await_progress(target: Target, counter: str = "rounds") -> None:
    before = target.counters()[counter]
    wait_until(lambda: target.counters()[counter] > before, "the target makes progress")


def drain(terminal: int) -> None:
    with contextlib.suppress(OSError):  # the other end has closed
        while os.read(terminal, 65536):
            pass


def become_job() -> None:
    """As an interactive shell starts one. It must be done before anyone can send it a signal."""
    os.setpgrp()  # an orphaned process group would ignore SIGTSTP
    for number in (signal.SIGINT, signal.SIGTSTP):  # a script's background job ignores SIGINT
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def in_background(command: str, pid: int, *options: object,
                  env: dict[str, str] | None = None) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a command until it is ended. "view" is top on a terminal, and "top" its plain text."""
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        commands: dict[str, Sequence[object]] = {
            "dump": ["dump", "--settle", "5m"],
            "record": ["record", "-o", f"{directory}/soak.lw"],
            "top": ["top", "-d", "100ms", "-n", 1_000_000],
            "view": ["top", "-d", "100ms"],
            "watch": ["watch", "-o", directory],
        }
        words = [*commands[command], "-p", pid, *options]
        output = subprocess.DEVNULL
        if command == "view":
            terminal, output = pty.openpty()
            stack.callback(os.close, terminal)
            reader = threading.Thread(target=drain, args=[terminal])
            reader.start()
            stack.callback(reader.join)
            stack.callback(os.close, output)
        process = stack.enter_context(subprocess.Popen(
            [LOCKWATCH, *map(str, words)],
            env=environment() | {"TERM": "xterm"} | (env or {}), stdin=output, stdout=output,
            stderr=subprocess.DEVNULL, preexec_fn=become_job))
        stack.callback(process.kill)
        yield process


def end(process: "subprocess.Popen[bytes]") -> int:
    process.send_signal(signal.SIGTERM)
    return process.wait(TIMEOUT)


def record(pid: int, seconds: float, *options: object) -> dict[str, Any]:
    """The profile of a recording at as high a rate as can be had."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "soak.lw")
        result = lockwatch("record", "-p", pid, "-d", f"{seconds:f}", "-F", 2000, "-o", path,
                           *options, timeout=TIMEOUT + seconds)
        assert result.returncode in (0, 3), result.stderr
        profile: dict[str, Any] = json.loads(lockwatch("report", "--format", "json", path).stdout)
        return profile
