"""What recording costs the target, by the target's own count, and what it costs lockwatch."""
import os
import socket
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from figures import Figure, cpu_s
from harness import Target, build, wait_until
from recorders import Lockwatch, Perf, Recorder

MAX_SLOWDOWN, MAX_SHARED_SLOWDOWN = 0.02, 0.03
MAX_HOLD_US, MIN_RATE_HZ = 100, 90
WINDOW_S = 0.2

Counters = dict[str, int]


def window(counter: Target) -> Counters:
    counter.counters()  # each answer covers the time since the last
    time.sleep(WINDOW_S)
    return counter.counters()


@dataclass
class Comparison:
    recorder: Recorder
    alone: list[Counters]
    recorded: list[Counters]
    cpu_s: float

    def loss(self) -> tuple[float, float]:
        """The mean and two standard errors. Each recorded window is set against the two around
        it, which cancels slow drift."""
        alone = [each["work"] / each["ns"] for each in self.alone]
        lost_ns = [each["ns"] - 2 * each["work"] / (before + after)
                   for each, before, after in zip(self.recorded, alone, alone[1:])]
        window_ns = statistics.mean(each["ns"] for each in self.recorded)
        return (statistics.mean(lost_ns) / window_ns,
                2 * statistics.stdev(lost_ns) / len(lost_ns) ** 0.5 / window_ns)

    def __str__(self) -> str:
        mean, margin = self.loss()
        seconds = sum(each["ns"] for each in self.recorded) / 1e9
        return (f"{self.recorder.name}: {mean:.1%} less work, give or take {margin:.1%}; "
                f"{self.recorder.samples / seconds:.0f} samples a second, "
                f"on {self.cpu_s / seconds:.1%} of a CPU")

    def against(self, bar: float) -> Figure:
        return self.loss()[0] <= bar, f"{self} (bar: {bar:.0%})"


def compare(recorder: Recorder, counter: Target, seconds: float) -> Comparison:
    """One recording, paused for every other window. Its start and its end are in a window too."""
    alone, recorded = [window(counter)], []
    with recorder:
        for _ in range(max(2, int(seconds / WINDOW_S))):
            time.sleep(WINDOW_S)
            recorded.append(counter.counters())
            recorder.pause()
            alone.append(window(counter))
            recorder.resume()
        used_s = cpu_s(recorder.process.pid)
        time.sleep(WINDOW_S)
    recorded.append(counter.counters())
    alone.append(window(counter))
    return Comparison(recorder, alone, recorded, used_s)


def one_busy_thread(seconds: float) -> Iterator[Figure]:
    with Target([build("herd.c"), 160, "busy"]) as herd:
        herd.wait_ready()
        herd.wait_parked()
        yield compare(Lockwatch(herd.pid), herd, seconds).against(MAX_SLOWDOWN)
        with Lockwatch(herd.pid, "--sampler=ptrace"):
            herd.counters()
            time.sleep(min(seconds, 5))
            holds = herd.counters()
    median_us, p99_us = holds["p50_ns"] / 1000, holds["p99_ns"] / 1000
    yield holds["timed"] > 0 and median_us < MAX_HOLD_US, (
        f"with --sampler ptrace, the busy thread timed {holds['timed']} stops: "
        f"median {median_us:.0f} us, p99 {p99_us:.0f} us (bar: median under {MAX_HOLD_US})")


def shared_cpu(seconds: float) -> Iterator[Figure]:
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with Target([*one_cpu, build("crowd.c"), "hoarder", 50]) as crowd:
        crowd.wait_ready()
        crowd.wait_parked()
        ours = compare(Lockwatch(crowd.pid, prefix=one_cpu), crowd, seconds)
        yield ours.against(MAX_SHARED_SLOWDOWN)
        yield None, str(compare(Perf(crowd.pid, prefix=one_cpu), crowd, seconds))


def rate(seconds: float) -> Iterator[Figure]:
    with Target([build("crowd.c"), "runners", 32]) as crowd:
        crowd.wait_ready()
        for recorder in Lockwatch(crowd.pid), Perf(crowd.pid):
            begun = time.monotonic()
            with recorder:
                time.sleep(seconds / 2)
                elapsed = time.monotonic() - begun
            rate_hz = recorder.samples / elapsed
            if isinstance(recorder, Lockwatch):
                yield rate_hz >= MIN_RATE_HZ, (
                    f"lockwatch: {rate_hz:.0f} samples of all threads a second "
                    f"(bar: {MIN_RATE_HZ})")
            else:
                yield None, f"{recorder.name}: {rate_hz:.0f} samples of one thread a second"


def server(seconds: float) -> Iterator[Figure]:
    with socket.create_server(("127.0.0.1", 0)) as placeholder, socket.socket() as probe:
        host, port = placeholder.getsockname()
        placeholder.close()
        user = ["-u", "root"] if os.geteuid() == 0 else []
        with Target(["memcached", "-l", host, "-p", port, "-U", 0, "-t", 4, *user]) as memcached:
            wait_until(lambda: probe.connect_ex((host, port)) == 0, "memcached listens")
            with Target([build("cache_load.c"), port]) as load:
                load.wait_ready()
                ours, peer = (compare(recorder(memcached.pid), load, seconds)
                              for recorder in (Lockwatch, Perf))
    yield ours.against(MAX_SLOWDOWN)
    yield ours.loss()[0] < peer.loss()[0], f"{peer} (bar: more than under lockwatch)"
    for what, windows in [("alone", ours.alone), ("recorded", ours.recorded)]:
        requests = statistics.mean(each["work"] / each["ns"] * 1e9 for each in windows)
        p50, p99 = (statistics.median(each[key] for each in windows) / 1000
                    for key in ("p50_ns", "p99_ns"))
        yield None, (f"{what}: {requests:,.0f} requests a second, "
                     f"median {p50:.0f} us, p99 {p99:.0f} us")


def unchanged_threads(seconds: float) -> Iterator[Figure]:
    costs_us = {}
    for threads in (200, 2000):
        with Target([build("herd.c"), threads]) as herd:
            herd.wait_ready()
            herd.wait_parked()
            with Lockwatch(herd.pid) as recorder:
                used_s = -cpu_s(recorder.process.pid)
                time.sleep(seconds / 4)
                used_s += cpu_s(recorder.process.pid)
        costs_us[threads] = used_s / recorder.samples * 1e6
        yield None, f"{threads} threads: {costs_us[threads]:.0f} us, writing included"
    yield None, f"each further unchanged thread: {(costs_us[2000] - costs_us[200]) / 1800:.2f} us"
