"""Leaves each long-running command on a target that is never the same twice."""
import contextlib
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from harness import build, wait_until
from rig import PLUGIN, end, in_background, started

SECONDS = 150
READINGS = 60
MOST_GROWTH_KIB = 512
MOST_NEW_DESCRIPTORS = 4
FEWEST_DESCRIPTORS = 10
# Far faster than their defaults, so that a minute stands for much longer.
COMMANDS = {"record": ["-F", "2000"], "top": ["-F", "500"], "view": ["-F", "500"],
            "watch": ["--stuck", "20ms"]}


def footprint(pid: int) -> tuple[int, int]:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def figures(scale: float, most_growth_kib: float = MOST_GROWTH_KIB) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        targets = {command: stack.enter_context(started(
            build("restless.c"), "novelty", build("restless_plugin.c", PLUGIN)))
            for command in COMMANDS}
        running = {command: stack.enter_context(in_background(command, target.pid,
                                                              *COMMANDS[command]))
                   for command, target in targets.items()}
        wait_until(lambda: all(footprint(process.pid)[1] >= FEWEST_DESCRIPTORS
                               for process in running.values()), "each has begun to sample")
        readings: dict[str, list[tuple[int, int]]] = {command: [] for command in COMMANDS}
        for _ in range(READINGS):
            time.sleep(SECONDS * scale / READINGS)
            for command, process in running.items():
                assert process.poll() is None, f"{command} ended with status {process.returncode}"
                readings[command].append(footprint(process.pid))
        for command, series in readings.items():
            periods = series[:2 * READINGS // 3], series[2 * READINGS // 3:]
            # Memory rises and falls with each block of a recording; descriptors, with each pass.
            kib = [max(memory for memory, _ in period) for period in periods]
            files = [statistics.median(count for _, count in period) for period in periods]
            threads = targets[command].counters()["rounds"]
            end(running[command])
            yield (kib[1] - kib[0] <= most_growth_kib
                   and files[1] - files[0] <= MOST_NEW_DESCRIPTORS), (
                f"{command}, {threads:,} new threads and locks in {SECONDS * scale:.0f} s; up "
                f"to and in the last third: {kib[0]:,} and {kib[1]:,} KiB at most (bar: "
                f"+{most_growth_kib:.0f}), {files[0]:.0f} and {files[1]:.0f} descriptors "
                f"(bar: +{MOST_NEW_DESCRIPTORS})")
