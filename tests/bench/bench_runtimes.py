"""One dump of each language runtime, beside that runtime's own tool."""
import statistics
from collections.abc import Callable, Iterator

from bench_dump import DUMP, measure
from figures import Figure
from harness import Target, dump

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


# One function for each runtime.
RUNTIMES: list[Callable[[int], Iterator[Figure]]] = [
]


def against_peers(runs: int) -> Iterator[Figure]:
    for runtime in RUNTIMES:
        yield from runtime(runs)
