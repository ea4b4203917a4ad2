"""Measures lockwatch against its bars, and exits with 1 if it misses one. Run by `make bench`."""
import argparse
import sys
from collections.abc import Callable, Iterable

import bench_accuracy
import bench_dump
import bench_keys
import bench_merge
import bench_overhead
import bench_pipes
import bench_runtimes
import bench_samplers
import bench_watch
from figures import Figure, show

Benchmark = Callable[[argparse.Namespace], Iterable[Figure]]

BENCHMARKS: dict[str, tuple[str, Benchmark]] = {
    "speed": ("One dump: median time and largest RSS, in turn with the peers",
              lambda options: bench_dump.against_peers(options.threads, options.runs)),
    "runtimes": ("One dump of 200 threads of each runtime, in turn with its own tool",
                 lambda options: bench_runtimes.against_peers(options.runs)),
    "scale": ("One dump of ever more threads",
              lambda options: bench_dump.scaling(options.runs)),
    "pipes": ("The CPU time for ten times the threads on pipes",
              lambda options: bench_pipes.scaling(options.runs)),
    "merge": ("The CPU time of a report on many recordings, each of 9 threads for 1 s",
              lambda options: bench_merge.scaling(options.runs)),
    "overhead": ("Recording 160 threads, one of them busy, at 100 Hz",
                 lambda options: bench_overhead.one_busy_thread(options.seconds)),
    "server": ("Recording memcached under load at 100 Hz",
               lambda options: bench_overhead.server(options.seconds)),
    "shared": ("Recording one worker and 50 parked waiters, all on the recorder's CPU",
               lambda options: bench_overhead.shared_cpu(options.seconds)),
    "rate": ("Recording 32 runnable threads at 100 Hz",
             lambda options: bench_overhead.rate(options.seconds)),
    "waits": ("Recorded wait over the target's own count: four threads on one mutex",
              lambda options: bench_samplers.waits(options.seconds)),
    "calls": ("Recording calls that a stop would end early",
              lambda options: bench_samplers.calls(options.seconds)),
    "unchanged": ("The CPU time of one snapshot of parked threads",
                  lambda options: bench_overhead.unchanged_threads(options.seconds)),
    "keys": ("The live view at 200x60",
             lambda options: bench_keys.verdicts(options.threads)),
    "watch": (f"watch on {bench_watch.THREADS} threads: its share of one core",
              lambda options: bench_watch.verdicts(options.seconds)),
    "accuracy": ("Profiles at 100 Hz of targets that time themselves",
                 lambda options: bench_accuracy.verdicts(options.seconds)),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=list(BENCHMARKS))
    parser.add_argument("--threads", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    met = [show(BENCHMARKS[name][0], BENCHMARKS[name][1](options)) for name in options.only]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
