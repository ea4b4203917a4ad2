"""What recording costs the target, by the target's own count, and what it costs lockwatch."""
import contextlib
import os
import re
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

from figures import Figure, cpu_s
from harness import LOCKWATCH, Target, build, environment, wait_until

MAX_SLOWDOWN, MAX_SERVER_SLOWDOWN = 0.02, 0.05
MAX_HOLD_US = 100
WARM_UP_S, WINDOW_S = 2, 0.2

Counters = dict[str, int]


@dataclass
class Recorder:
    pid: int
    rate_hz: float = 0  # achieved; known once it has ended
    suspended_s: float = 0

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        os.kill(self.pid, signal.SIGTSTP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)
        begun = time.monotonic()
        try:
            yield
        finally:
            self.suspended_s += time.monotonic() - begun
            os.kill(self.pid, signal.SIGCONT)


@contextlib.contextmanager
def recording(pid: int) -> Iterator[Recorder]:
    """Enters once the first snapshot, which loads symbols, is over."""
    with tempfile.NamedTemporaryFile() as file, subprocess.Popen(
            [str(LOCKWATCH), "record", "-p", str(pid), "-o", file.name], stderr=subprocess.PIPE,
            text=True, env=environment(libc_symbols=True), preexec_fn=os.setpgrp) as process:
        recorder = Recorder(process.pid)
        try:
            wait_until(lambda: os.path.getsize(file.name), "the recording begins")
            begun = time.monotonic()
            yield recorder
            elapsed = time.monotonic() - begun - recorder.suspended_s
        finally:
            process.send_signal(signal.SIGINT)
        written = re.search(r"wrote (\d+) sample", process.communicate()[1])
        assert written and process.returncode == 0
        recorder.rate_hz = int(written[1]) / elapsed


def window(counter: Target) -> Counters:
    counter.counters()  # each answer covers the time since the last
    time.sleep(WINDOW_S)
    return counter.counters()


@dataclass
class Comparison:
    alone: list[Counters]
    recorded: list[Counters]
    rate_hz: float
    cpu_share: float

    def slowdown(self, bar: float, what: str) -> Figure:
        """Each recorded window is set against the two around it, which cancels slow drift."""
        alone, recorded = ([each["work"] / each["ns"] for each in windows]
                           for windows in (self.alone, self.recorded))
        losses = [1 - 2 * rate / (before + after)
                  for rate, before, after in zip(recorded, alone, alone[1:])]
        mean, margin = statistics.mean(losses), 2 * statistics.stdev(losses) / len(losses) ** 0.5
        return mean <= bar, (
            f"{what} by {mean:.1%}, give or take {margin:.1%} (bar: {bar:.0%}); "
            f"lockwatch kept {self.rate_hz:.0f} Hz on {self.cpu_share:.1%} of a CPU")


def compare(pid: int, counter: Target, seconds: float) -> Comparison:
    """One recording, suspended for every other window."""
    recorded = []
    with recording(pid) as recorder:
        time.sleep(WARM_UP_S)
        used_s = -cpu_s(recorder.pid)
        with recorder.suspended():
            alone = [window(counter)]
        for _ in range(max(2, int(seconds / WINDOW_S))):
            recorded.append(window(counter))
            with recorder.suspended():
                alone.append(window(counter))
        used_s += cpu_s(recorder.pid)
    return Comparison(alone, recorded, recorder.rate_hz, used_s / WINDOW_S / len(recorded))


def one_busy_thread(seconds: float) -> Iterator[Figure]:
    with Target([build("herd.c"), 160, "busy"]) as herd:
        herd.wait_ready()
        herd.wait_parked()
        yield compare(herd.pid, herd, seconds).slowdown(MAX_SLOWDOWN, "the target is slowed")
        with recording(herd.pid):
            herd.counters()
            time.sleep(min(seconds, 20))
            holds = herd.counters()
    median_us, p99_us = holds["p50_ns"] / 1000, holds["p99_ns"] / 1000
    yield holds["timed"] > 0 and median_us < MAX_HOLD_US, (
        f"the busy thread timed {holds['timed']} stops: median {median_us:.0f} us, "
        f"p99 {p99_us:.0f} us (bar: median under {MAX_HOLD_US})")


def server(seconds: float) -> Iterator[Figure]:
    with socket.create_server(("127.0.0.1", 0)) as placeholder, socket.socket() as probe:
        host, port = placeholder.getsockname()
        placeholder.close()
        user = ["-u", "root"] if os.geteuid() == 0 else []
        with Target(["memcached", "-l", host, "-p", port, "-U", 0, "-t", 4, *user]) as memcached:
            wait_until(lambda: probe.connect_ex((host, port)) == 0, "memcached listens")
            with Target([build("cache_load.c"), port]) as load:
                load.wait_ready()
                found = compare(memcached.pid, load, seconds)
    yield found.slowdown(MAX_SERVER_SLOWDOWN, "throughput is down")
    for what, windows in [("alone", found.alone), ("recorded", found.recorded)]:
        rate = statistics.mean(each["work"] / each["ns"] * 1e9 for each in windows)
        p50, p99 = (statistics.median(each[key] for each in windows) / 1000
                    for key in ("p50_ns", "p99_ns"))
        yield None, f"{what}: {rate:,.0f} requests a second, median {p50:.0f} us, p99 {p99:.0f} us"


def unchanged_threads(seconds: float) -> Iterator[Figure]:
    costs_us = {}
    for threads in (200, 2000):
        with Target([build("herd.c"), threads]) as herd:
            herd.wait_ready()
            herd.wait_parked()
            with recording(herd.pid) as recorder:
                used_s = -cpu_s(recorder.pid)
                time.sleep(seconds / 4)
                used_s += cpu_s(recorder.pid)
        costs_us[threads] = used_s / (seconds / 4) / recorder.rate_hz * 1e6
        yield None, f"{threads} threads: {costs_us[threads]:.0f} us, writing included"
    yield None, f"each further unchanged thread: {(costs_us[2000] - costs_us[200]) / 1800:.2f} us"
