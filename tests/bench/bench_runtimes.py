"""One dump of each language runtime, beside that runtime's own tool."""
import re
import statistics
import sys
from collections.abc import Callable, Iterator

from bench_dump import DUMP, measure
from figures import Figure
from harness import LOCKWATCH, TARGETS, Build, Target, build, dump, lockwatch
from harness.conda import conda_environment
from harness.java import java_command, system_jdk

THREADS = 200


def race(language: str, target: Target, peer_name: str, peer: list[str],
         runs: int) -> Iterator[Figure]:
    """A thread of the target naps for 1 ms at a time. Its counter `pause_us` is the longest that
    a nap has taken since it was last asked."""
    read = sum(any(frame["language"] == language for frame in thread["frames"])
               for thread in dump(target).threads)
    commands = [[*DUMP, "-p", str(target.pid)], peer]
    times: list[list[float]] = [[], []]
    pauses: list[list[float]] = [[], []]
    for _ in range(runs):
        for command, its_times, its_pauses in zip(commands, times, pauses):
            target.counters()
            its_times.append(measure(command).seconds * 1000)
            its_pauses.append(target.counters()["pause_us"] / 1000)
    yield read >= THREADS, f"{language}: {read} threads have its frames"
    for what, samples in [("a dump takes", times), ("a 1 ms nap takes at most", pauses)]:
        ours, theirs = (statistics.median(each) for each in samples)
        yield ours <= theirs, f"  {what} {ours:.1f} ms; with {peer_name}, {theirs:.1f} ms"


def go(runs: int) -> Iterator[Figure]:
    """Go's own tools stop or end the process, so the bar is a time: about a second."""
    goroutines, most_s = 100_000, 1.5
    for scenario, what in [("crowd", "on one mutex and one channel"),
                           ("scattered", "each on its own channel")]:
        with Target([build("go_waits.go", Build(stripped=True)), scenario, goroutines]) as target:
            target.wait_ready()
            command = [str(LOCKWATCH), "dump", "-p", str(target.pid)]
            read = re.search(r"run (\d+) goroutines", lockwatch(*command[1:]).stdout)
            costs = sorted((measure(command) for _ in range(runs)), key=lambda cost: cost.seconds)
        count, cost = int(read[1]) if read else 0, costs[len(costs) // 2]
        yield count > goroutines and cost.seconds <= most_s, (
            f"go: {count:,} goroutines, {what}: {cost} (bar: {most_s} s)")


def java(runs: int) -> Iterator[Figure]:
    jdk = system_jdk()
    with Target(java_command(jdk, "crowd")) as target:
        target.wait_ready()
        yield from race("java", target, "jstack", [str(jdk / "bin" / "jstack"), str(target.pid)],
                        runs)
        target.process.terminate()  # so that it removes jstack's socket from /tmp
        target.process.wait()


def python(runs: int) -> Iterator[Figure]:
    spy = conda_environment("py-spy") / "bin" / "py-spy"
    with Target([sys.executable, TARGETS / "python_scenes.py", "herd", THREADS]) as target:
        target.wait_ready()
        target.wait_parked()
        yield from race("python", target, "py-spy dump --native",
                        [str(spy), "dump", "--native", "-p", str(target.pid)], runs)


# One function for each runtime.
RUNTIMES: list[Callable[[int], Iterator[Figure]]] = [
    go,
    java,
    python,
]


def against_peers(runs: int) -> Iterator[Figure]:
    for runtime in RUNTIMES:
        yield from runtime(runs)
