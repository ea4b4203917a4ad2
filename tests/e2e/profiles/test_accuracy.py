"""Profiles against the targets' own clocks. The bounds allow for short runs on a busy machine;
`make bench BENCH_FLAGS='--only accuracy'` holds the strict ones."""
import pytest

from harness import Build
from harness.accuracy import POOLS, Load, measure_locks, measure_pool

SECONDS = 2
# For a holder or waiters that need a CPU. With turns of a few time slices, a busy machine has them
# wait mostly for a CPU while the lock is free, and rightly nobody is blamed.
LONG_TURNS = {"slow_us": 150_000, "rest_us": 45_000}


@pytest.mark.parametrize("load", [
    Load("mutex"), Load("mutex", "computes", **LONG_TURNS), Load("rwlock"),
    Load("spinlock", quick_threads=1, **LONG_TURNS), Load("tbb-spin-rw", **LONG_TURNS),
    Load("tbb-spin-rw", "computes", **LONG_TURNS),
], ids=str)
def test_wait_and_blame(load):
    found = measure_locks(load, SECONDS)
    assert found.total("wait") == pytest.approx(found.truth_s, rel=0.3)
    assert found.total("blame") == pytest.approx(found.total("wait"), rel=0.01)
    assert found.share("blame", "hold_slowly") > 0.5


@pytest.mark.parametrize("optimize", ["-O0", "-O2"])
def test_waits_far_shorter_than_a_period(optimize):
    load = Load("mutex", slow_us=400, rest_us=200)
    found = measure_locks(load, SECONDS, Build(optimize=optimize, libraries=("-ltbb",)))
    assert found.total("wait") == pytest.approx(found.truth_s, rel=0.35)


@pytest.mark.parametrize("pool", POOLS)
def test_idleness_falls_on_the_serial_part(pool):
    # Long turns, so that a worker that gets no CPU for a while is still idle for most of each.
    found = measure_pool(pool, SECONDS, serial_s=SECONDS / 4)
    serial, unseen = (found.total("idleness", part) for part in ("serial_part", "(no stack"))
    assert 0.5 * found.truth_s < serial < 1.25 * found.truth_s
    assert serial + unseen > 0.7 * found.truth_s
    # Load stretches the parallel part, in which workers are idle too, or queue for their mutex.
    parallel_s = float(found.output[-2])
    for rest in found.total("idleness") - serial - unseen, found.total("wait"):
        assert rest < 0.2 * found.truth_s + 4 / 3 * parallel_s
