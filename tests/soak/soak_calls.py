"""Samples threads that alternate work with the calls that a stop makes fail."""
import contextlib
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from figures import Figure
from harness import CPU, Build, Target, build, wait_until
from rig import STOPPING, making_calls, record, scaled, started, tally

BUILDS = {"64-bit": Build(), **({"32-bit": Build(cpu="i386")} if CPU == "x86_64" else {})}
# --stop=all costs more and stops more threads, so it gets fewer of the samples.
SAMPLES = {"--sampler=ptrace": 80_000, "--stop=all": 20_000}
WORK_US = 60


def sleeps(target: Target) -> int:
    return sum(map(target.switches, target.busy))


def sample(target: Target, count: int, policy: str, seconds: float) -> tuple[bool, str]:
    samples = stuck = 0
    while samples < count:
        before = tally(target, "timeouts")
        samples += record(target.pid, seconds, policy)["samples"]
        stuck += sum(now == before[call] for call, now in tally(target, "timeouts").items())
    failures = sum(tally(target, "failures").values())
    calls = sum(tally(target, "timeouts").values())
    return not failures + stuck, (
        f"{samples:,} samples, about {sleeps(target) - calls:,} stops, {calls:,} calls: "
        f"{failures} failed, {stuck} never timed out (bar: 0); the longest 1 ms wait took "
        f"{target.counters()['longest_us'] / 1000:.0f} ms")


@contextlib.contextmanager
def crowded(target: Target) -> Iterator[None]:
    """Makes each of its threads wait for a CPU, and so look busy, whenever it wakes."""
    cpu = {min(os.sched_getaffinity(0))}
    for tid in target.busy:
        os.sched_setaffinity(tid, cpu)
        os.sched_setscheduler(tid, os.SCHED_BATCH, os.sched_param(0))
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as hog:
        try:
            os.sched_setaffinity(hog.pid, cpu)
            yield
        finally:
            hog.kill()


def ignored_signals(policy: str, seconds: float) -> Figure:
    with started(build("fragile.c"), "ignored") as target:
        wait_until(lambda: target.state(target.tid("epoll_wait")) == "S", "it is in epoll_wait")
        samples = record(target.pid, seconds, policy, "-F", 100)["samples"]
        failures = tally(target, "failures")["epoll_wait"]
    text = f"{policy}, 1,000 ignored signals a second: {failures} EINTR in {samples:,} samples"
    return not failures, f"{text} (bar: 0)"


def figures(scale: float) -> Iterator[Figure]:
    def case(name: str, policy: str) -> Figure:
        count = scaled(SAMPLES[policy] // len(BUILDS), scale)
        with making_calls(BUILDS[name], work_us=WORK_US) as target:
            met, text = sample(target, count, policy, seconds)
        return met, f"{name}, {policy}: {text}"

    seconds = min(2, max(0.3, 20 * scale))
    with ThreadPoolExecutor(len(BUILDS)) as pool:
        for policy in STOPPING:
            yield from pool.map(case, BUILDS, [policy] * len(BUILDS))
    with making_calls() as target, crowded(target):
        met, text = sample(target, scaled(2000, scale), "--sampler=ptrace", seconds)
    yield met, f"short of CPU: {text}"
    for policy in "--stop=auto", "--sampler=ptrace":
        yield ignored_signals(policy, seconds)
