"""Measures lockwatch against its bars, and exits with 1 if it misses one. Run by `make bench`."""
import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import bench_accuracy
import bench_keys
import bench_watch
from harness import LOCKWATCH, Target, build, dump, environment

MIN_SPEEDUP = 10
MAX_RSS_MIB = 64


@dataclass
class Cost:
    seconds: float
    rss_mib: float


def measure(command: list[str]) -> Cost:
    """GNU time takes the RSS, because a child of Python would inherit Python's own peak."""
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        subprocess.run(["/usr/bin/time", "-f", "%M", "-o", usage.name, *command], check=True,
                       stdout=subprocess.DEVNULL, env=environment(libc_symbols=True))
        return Cost(time.perf_counter() - started, int(usage.read()) / 1024)


def verdict(met: bool, text: str) -> bool:
    print(f"  {'ok    ' if met else 'MISSED'} {text}", flush=True)
    return met


def speed(threads: int, runs: int) -> bool:
    print(f"One dump of {threads} threads: median time and largest RSS of {runs} runs in turn")
    with Target([build("herd.c"), threads]) as herd:
        herd.wait_ready()
        herd.wait_parked()
        complete = sum(thread["stack_complete"] for thread in dump(herd).threads)
        commands = {"lockwatch dump --settle 0": [str(LOCKWATCH), "dump", "--settle", "0"],
                    "eu-stack": ["eu-stack"]}
        costs: dict[str, list[Cost]] = {name: [] for name in commands}
        for _ in range(runs):
            for name, command in commands.items():
                herd.wait_parked()
                costs[name].append(measure([*command, "-p", str(herd.pid)]))
    ours, peer = summaries = [
        Cost(statistics.median(cost.seconds for cost in each), max(cost.rss_mib for cost in each))
        for each in costs.values()]
    for name, cost in zip(costs, summaries):
        print(f"  {name:28}{cost.seconds * 1000:8.0f} ms{cost.rss_mib:8.1f} MiB")
    speedup = peer.seconds / ours.seconds
    return all([
        verdict(complete == threads, f"{complete} of {threads} stacks complete"),
        verdict(speedup >= MIN_SPEEDUP, f"{speedup:.1f} times faster (bar: {MIN_SPEEDUP})"),
        verdict(ours.rss_mib < MAX_RSS_MIB, f"{ours.rss_mib:.1f} MiB (bar: under {MAX_RSS_MIB})"),
    ])


def soak(dumps: int) -> bool:
    print(f"{dumps} dumps of a correct, busy program (12 threads, 4 mutexes)", flush=True)
    false_hangs = contended = 0
    started = time.perf_counter()
    with Target([build("orderly.c"), "mutex"]) as target:
        target.wait_ready()
        for _ in range(dumps):
            snapshot = dump(target)
            contended += any(lock["holders"] and lock["waiters"] for lock in snapshot.locks)
            false_hangs += bool(snapshot.hangs)
            for finding in snapshot.hangs:
                print(f"  false {finding['kind']}: {finding['summary']}", flush=True)
    print(f"  took {time.perf_counter() - started:.0f} s")
    return all([
        verdict(contended > 0, f"{contended} dumps showed a lock with a holder and waiters"),
        verdict(false_hangs == 0, f"{false_hangs} false hang findings (bar: 0)"),
    ])


def accuracy(seconds: float) -> bool:
    print(f"Profiles at 100 Hz of targets that time themselves, for up to {seconds:g} s each")
    return all([verdict(*each) for each in bench_accuracy.verdicts(seconds)])


def keys(threads: int) -> bool:
    print(f"The live view of {threads} threads at 200x60: from a key to the end of its redraw")
    return all([verdict(*each) for each in bench_keys.verdicts(threads)])


def watch(seconds: float) -> bool:
    print(f"watch on {bench_watch.THREADS} threads: its share of one core over {seconds:g} s")
    return all([verdict(*each) for each in bench_watch.verdicts(seconds)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "soak", "accuracy", "keys", "watch"])
    parser.add_argument("--threads", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--dumps", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    met = True
    if options.only in (None, "speed"):
        met &= speed(options.threads, options.runs)
    if options.only in (None, "soak"):
        met &= soak(options.dumps)
    if options.only in (None, "accuracy"):
        met &= accuracy(options.seconds)
    if options.only in (None, "keys"):
        met &= keys(options.threads)
    if options.only in (None, "watch"):
        met &= watch(options.seconds)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
