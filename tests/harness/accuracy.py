"""Records targets that time themselves, for the tests of accuracy and for its benchmark."""
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .compile import Build, build
from .tool import Json, lockwatch

WITH_TBB = Build(libraries=("-ltbb",))
POOLS = {
    "libgomp": ("openmp", Build("gcc", flags=("-fopenmp",), libraries=("-ltbb",))),
    "libomp": ("openmp", Build("clang", flags=("-fopenmp",), libraries=("-ltbb",))),
    "tbb": ("tbb", Build("gcc", flags=("-fopenmp",), libraries=("-ltbb",))),
    "condvar": ("condvar", Build("gcc", flags=("-fopenmp",), libraries=("-ltbb",))),
}


@dataclass(frozen=True)
class Load:
    """The arguments of timed_locks.cpp."""
    kind: str
    style: str = "sleeps"
    slow_us: int = 10_000
    quick_us: int = 20
    rest_us: int = 3000
    quick_threads: int = 3

    def __str__(self) -> str:
        return f"{self.kind}-{self.style}-{self.slow_us}us"


@dataclass
class Measurement:
    truth_s: float  # by the target's own clock
    by_stack: list[Json]
    by_lock: list[Json]
    output: list[str]

    def total(self, metric: str, function: str = "") -> float:
        return float(sum(row[f"{metric}_s"] for row in self.by_stack
                         if function in str(row["stack"])))

    def share(self, metric: str, function: str) -> float:
        return self.total(metric, function) / self.total(metric)


def report_rows(group_by: str, *files: Path) -> list[Json]:
    result = lockwatch("report", *files, "--format", "json", "--group-by", group_by)
    assert result.returncode in (0, 3), result.stderr
    rows: list[Json] = json.loads(result.stdout)["rows"]
    return rows


def measure(*command: object, seconds: float) -> Measurement:
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "run.lw")
        result = lockwatch("record", "-o", file, "--", *command, timeout=seconds + 60)
        assert result.returncode == 0, result.stderr
        return Measurement(float(result.stdout.split()[-1]), report_rows("stack", file),
                           report_rows("sync-obj", file), result.stdout.split())


def measure_locks(load: Load, seconds: float, how: Build = WITH_TBB) -> Measurement:
    return measure(build("timed_locks.cpp", how), load.kind, load.style, seconds, load.slow_us,
                   load.quick_us, load.rest_us, load.quick_threads, seconds=seconds)


def measure_pool(name: str, seconds: float, serial_s: float = 0.04) -> Measurement:
    scenario, how = POOLS[name]
    return measure(build("timed_pools.cpp", how), scenario, seconds, serial_s, seconds=seconds)
