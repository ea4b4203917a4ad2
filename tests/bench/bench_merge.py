"""The CPU time of one report on many recordings, as from the ranks of a large job."""
import shutil
import statistics
import tempfile
from collections.abc import Iterator

from bench_dump import parked
from bench_pipes import cpu_s
from figures import Figure
from harness import build, lockwatch

FEW, MANY, BAR_S = 240, 2400, 2


def scaling(runs: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{rank}.lw" for rank in range(MANY)]
        with parked(build("improved.c")) as target:
            lockwatch("record", "-p", target.pid, "-d", "1s", "-o", files[0])
        for file in files[1:]:
            shutil.copy(files[0], file)
        for extension in ["txt", "json", "html"]:
            few, many = (statistics.median(
                cpu_s("report", *files[:count], "-o", f"{folder}/report.{extension}")
                for _ in range(runs)) for count in (FEW, MANY))
            yield many < BAR_S, (f"{extension}: {few:.2f} s for {FEW} files and {many:.2f} s for "
                                 f"{MANY} (bar: {BAR_S} s)")
