"""The strict bars on a profile's accuracy. They need a machine that is otherwise quiet."""
import math
from collections.abc import Iterator

from harness.accuracy import POOLS, Load, measure_locks, measure_pool

MAX_WAIT_ERROR = 0.05
MIN_SHARE = 0.85
COVERAGE = 0.95

ONE_SLOW_HOLDER = [Load(kind, style) for kind in ("mutex", "tbb-spin-rw")
                   for style in ("sleeps", "computes")]
OTHER_LOADS = [Load("mutex", slow_us=400, rest_us=200), Load("mutex", "computes", 400, rest_us=200),
               Load("rwlock"), Load("spinlock", quick_threads=1), Load("tbb-spin")]

Verdict = tuple[bool, str]


def waits_and_blame(seconds: float) -> Iterator[Verdict]:
    for load in ONE_SLOW_HOLDER + OTHER_LOADS:
        found = measure_locks(load, seconds)
        error = found.total("wait") / found.truth_s - 1
        yield abs(error) <= MAX_WAIT_ERROR, (
            f"{load}: wait is {error:+.1%} off the target's {found.truth_s:.1f} s "
            f"(bar: {MAX_WAIT_ERROR:.0%})")
        if load in ONE_SLOW_HOLDER:
            share = found.share("blame", "hold_slowly")
            yield share >= MIN_SHARE, (
                f"{load}: {share:.1%} of blame is on the slow holder (bar: {MIN_SHARE:.0%})")


def idleness(seconds: float) -> Iterator[Verdict]:
    for pool in POOLS:
        found = measure_pool(pool, seconds)
        share = found.share("idleness", "serial_part")
        yield share >= MIN_SHARE, (
            f"{pool}: {share:.1%} of idleness is on the serial function (bar: {MIN_SHARE:.0%}), "
            f"{found.total('idleness', 'serial_part'):.1f} s of a true {found.truth_s:.1f} s")


def coverage(runs: int, seconds: float) -> Verdict:
    covered = 0
    for _ in range(runs):
        found = measure_locks(Load("mutex"), seconds)
        row = max(found.by_lock, key=lambda row: float(row["wait_s"]))
        covered += row["wait_low_s"] <= found.truth_s <= row["wait_high_s"]
    fewest = math.floor(runs * COVERAGE - 2 * math.sqrt(runs * COVERAGE * (1 - COVERAGE)))
    return covered >= fewest, (
        f"the 95% interval covers the truth in {covered} of {runs} runs (bar: {fewest})")


def verdicts(seconds: float) -> Iterator[Verdict]:
    yield from waits_and_blame(seconds)
    yield from idleness(seconds / 4)
    yield coverage(40, seconds / 10)
