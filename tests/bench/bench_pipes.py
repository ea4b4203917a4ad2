"""How the CPU time grows with the number of threads that are blocked on pipes."""
import resource
import statistics
import tempfile
from collections.abc import Iterator

from bench_dump import parked
from figures import Figure
from harness import build, lockwatch

FEW, MANY, BAR = 200, 2000, 12


def cpu_s(*args: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = lockwatch(*args)
    assert result.returncode == 0, result.stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def scaling(runs: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        commands = [["dump"], ["record", "-d", "2s", "-F", "2", "-o", f"{folder}/recording"]]
        for scenario, words in [("own", "a pipe each"), ("one", "all on one pipe")]:
            costs = []
            for threads in (FEW, MANY):
                with parked(build("pipe_herd.c"), scenario, threads) as herd:
                    costs.append([
                        statistics.median(cpu_s(*command, "-p", herd.pid) for _ in range(runs))
                        for command in commands])
            for command, few, many in zip(commands, *costs):
                yield many <= BAR * few, (
                    f"{command[0]}, {words}: {few * 1000:.0f} ms for {FEW} threads and "
                    f"{many * 1000:.0f} ms for {MANY}, {many / few:.1f} times (bar: {BAR})")
