"""How soon the live view answers a key, and what it costs, on a process with many threads."""
import os
import pty
import select
import statistics
import subprocess
import termios
import time
from collections.abc import Iterator

from figures import cpu_s
from harness import LOCKWATCH, TIMEOUT, Target, build, environment

MAX_ANSWER_MS = 50
MAX_CPU_SHARE = 0.10
QUIET_S = 0.06  # with no output for this long, a redraw is over
WARM_UP_S, METERED_S = 4, 10
ROUNDS = 3

# Every one changes the screen: each view, and in the longest of them every key that reads all rows.
KEYS = [b"2", b"\x1bOB", b"\x1b[6~", b"\x1bOF", b"\x1bOH", b">", b">", b"I", b"I", b"<", b"<",
        b"/", b"z", b"\r", b"\\", b"w", b"\x7f", b"\r", b"3", b"4", b"?", b"q", b"1"]


def drain(terminal: int, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([terminal], [], [], left)[0]:
            os.read(terminal, 1 << 16)


def answer_ms(terminal: int, key: bytes) -> float:
    """A refresh that follows at once is counted in, so this errs on the slow side."""
    while select.select([terminal], [], [], QUIET_S)[0]:
        os.read(terminal, 1 << 16)
    pressed = time.perf_counter()
    os.write(terminal, key)
    answered, patience = float("inf"), float(TIMEOUT)
    while select.select([terminal], [], [], patience)[0]:
        os.read(terminal, 1 << 16)
        answered, patience = time.perf_counter(), 0.005
    return (answered - pressed) * 1000


def measure(pid: int) -> tuple[float, list[float]]:
    terminal, far_end = pty.openpty()
    termios.tcsetwinsize(far_end, (60, 200))
    with subprocess.Popen([str(LOCKWATCH), "-p", str(pid)], stdin=far_end, stdout=far_end,
                          env=environment() | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}) as view:
        try:
            drain(terminal, WARM_UP_S)
            before = cpu_s(view.pid)
            drain(terminal, METERED_S)
            share = (cpu_s(view.pid) - before) / METERED_S
            return share, [answer_ms(terminal, key) for key in KEYS * ROUNDS]
        finally:
            view.kill()
            os.close(terminal)
            os.close(far_end)


def verdicts(threads: int) -> Iterator[tuple[bool, str]]:
    with Target([build("herd.c"), threads]) as herd:
        herd.wait_ready()
        herd.wait_parked()
        share, times = measure(herd.pid)
    slowest = KEYS[times.index(max(times)) % len(KEYS)]
    yield max(times) <= MAX_ANSWER_MS, (
        f"{len(times)} keys: median {statistics.median(times):.1f} ms, slowest "
        f"{max(times):.1f} ms for {slowest!r} (bar: {MAX_ANSWER_MS})")
    yield share < MAX_CPU_SHARE, (
        f"{share:.1%} of a CPU when left alone (bar: under {MAX_CPU_SHARE:.0%})")
