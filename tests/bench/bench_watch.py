"""What `watch` costs while there is no incident."""
import subprocess
import tempfile
import time
from collections.abc import Iterator

from figures import cpu_s
from harness import LOCKWATCH, Target, build, environment

THREADS = 200
MAX_CPU_SHARE = 0.005
WARM_UP_S = 5

# What the threads do, the scenario of calm.c, and the options of watch.
CASES: list[tuple[str, str, list[str]]] = [
    ("wait on a condition variable", "idle", []),
    ("the same, with --children", "idle", ["--children"]),
    ("queue for a held mutex, with --stuck 1h", "queued", ["--stuck", "1h"]),
    ("each wake and take a mutex ten times a second", "ticking", []),
]


def measure(pid: int, options: list[str], seconds: float) -> float:
    with tempfile.TemporaryDirectory() as dumps, subprocess.Popen(
            [str(LOCKWATCH), "watch", "--once", "-o", dumps, "-p", str(pid), *options],
            env=environment(), stderr=subprocess.DEVNULL) as watch:
        try:
            time.sleep(WARM_UP_S)
            before = cpu_s(watch.pid)
            time.sleep(seconds)
            used = cpu_s(watch.pid) - before
            assert watch.poll() is None, f"watch ended with status {watch.returncode}"
            return used / seconds
        finally:
            watch.terminate()


def verdicts(seconds: float) -> Iterator[tuple[bool, str]]:
    for doing, scenario, options in CASES:
        with Target([build("calm.c"), scenario, THREADS]) as target:
            target.wait_ready()
            share = measure(target.pid, options, seconds)
        yield share < MAX_CPU_SHARE, f"{share:.2%}: {doing} (bar: under {MAX_CPU_SHARE:.1%})"
