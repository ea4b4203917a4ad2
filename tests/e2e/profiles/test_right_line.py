"""A profile names the right lock, and the code that makes the others wait."""
import csv
import io
import json
import os
import re

import pytest

from harness import Build, lockwatch


def report(*args):
    result = lockwatch("report", *args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def profile(file, keys, *args):
    return json.loads(report(file, "--format", "json", "--group-by", keys, *args))


def threads_in(file, keys, metric, *args):
    """How many threads each row had on average, by the first key."""
    found = profile(file, keys, *args)
    return {row[keys.split(",")[0].replace("-", "_")]: row[metric + "_s"] / found["duration_s"]
            for row in found["rows"] if row[metric + "_s"]}


@pytest.fixture
def record(tmp_path):
    def record_target(target, duration="200ms"):
        result = lockwatch("record", "-p", target.pid, "-d", duration, "-o", tmp_path / "run.lw")
        assert result.returncode == 0, result.stderr
        return tmp_path / "run.lw"
    return record_target


WAITERS = {"cache_get": 3, "log_write": 1, "inlined_a": 2, "inlined_b": 1, "latch_a": 2,
           "latch_b": 1, "shard_get": 7, "shard_put": 3, "bucket_add": 2, "fit_model": 1,
           "load_archive": 1}
ZLIB = ("-lz",)
CLASS_SIZES = [1, 1, 1, 1, 1, 2, 2, 2, 3, 10]


@pytest.mark.parametrize("how", [Build(libraries=ZLIB), Build("clang", "-O0", libraries=ZLIB)])
def test_locks_behind_wrappers(start, record, how):
    target = start("sections.cpp", how=how)
    file = record(target)
    assert threads_in(file, "section", "wait") == pytest.approx(WAITERS, rel=0.01)
    assert threads_in(file, "function", "wait") == pytest.approx(WAITERS, rel=0.01)
    classes = threads_in(file, "lock-class", "wait")
    assert sorted(classes.values()) == pytest.approx(CLASS_SIZES, rel=0.01)
    assert classes["buckets[].lock"] == pytest.approx(2, rel=0.01)
    (shards,) = [row for row in profile(file, "lock-class")["rows"] if row["instances"] == 8]
    assert shards["lock_class"].endswith(" in shard_get")
    assert shards["hottest_share"] == pytest.approx(0.3, abs=0.01)
    assert threads_in(file, "lock-class", "wait", "--lock", "buckets[].lock").keys() == {
        "buckets[].lock"}

    table = csv.DictReader(io.StringIO(report(file, "--format", "csv", "--group-by",
                                              "lock-class,address")))
    addresses = [row["address"] for row in table if row["lock_class"] == shards["lock_class"]]
    assert len(set(addresses)) == 8 and int(addresses[0], 16) == target.locks["hottest"]

    blame = threads_in(file, "section", "blame")
    for section in "cache_get", "log_write", "inlined_a", "latch_a", "bucket_add":
        assert blame[section] == pytest.approx(WAITERS[section], rel=0.01)
    assert threads_in(file, "function", "blame")["load_archive"] == pytest.approx(1, rel=0.01)
    # Its holder may get no CPU, and so have no stack.
    model = profile(file, "section,function", "--lock", "model")["rows"]
    assert {(row["section"], row["function"]) for row in model
            if row["blame_s"] and row["function"][0] != "("} <= {("fit_model", "integrate")}

    text = report(file)
    assert "8 instances, the hottest has 30%" in text
    assert re.search(r"Holding stack.*\n(      .*\n)+    > shard_get", text)
    assert re.search(r"Unclassified waits.*\n.*\n.* await_signal", text)
    assert max(map(len, text.splitlines())) <= 100


def test_wrappers_in_stripped_code(start, record):
    file = record(start("sections.cpp", how=Build(stripped=True, libraries=ZLIB)))
    for key, sizes in ("section", WAITERS.values()), ("lock-class", CLASS_SIZES):
        assert sorted(threads_in(file, key, "wait").values()) == pytest.approx(sorted(sizes),
                                                                               rel=0.01)


def test_blocked_time_is_the_targets_own(start, record):
    target = start("timed_events.cpp", parked=False)
    before = target.counters()
    file = record(target, "2s")
    spent = {name: value - before[name] for name, value in target.counters().items()}
    found = profile(file, "function")
    rows = {row["function"]: row for row in found["rows"]}
    scale = found["duration_s"] / spent["now"]
    for kind in "condvar", "future", "semaphore", "barrier", "join":
        row = rows["await_" + kind]
        # Twice the interval's reach, as five rows must all hold in every run.
        margin = row["blocked_high_s"] - row["blocked_low_s"]
        assert (0.9 * scale * spent["least_" + kind] - margin < row["blocked_s"]
                < 1.1 * scale * spent["most_" + kind] + margin)
        assert row["wait_s"] < row["blocked_s"]
    states = {site["section"]: site["state"] for site in found["blocked"]}
    assert (states["await_work"], states["await_barrier"]) == ("idle", "held-up")
    assert found["headline_kind"] == "blocked"
    assert "await_work" not in found["headline"] and "Idle pools" not in report(file)
    assert re.search(r"Idle pools.*\n(.*\n)+.* await_work", report(file, "--sort", "blocked"))


def test_idle_workers_are_no_all_clear(start, record):
    file = record(start("timed_events.cpp", "pool"), "1s")
    assert threads_in(file, "section", "blocked") == pytest.approx({"await_work": 8}, rel=0.01)
    assert profile(file, "section")["headline_kind"] in ("idle", "cannot-tell")
    assert "No contention" not in report(file)


SLEEPING = dict(os.environ, OMP_WAIT_POLICY="passive")


def imbalances(file):
    return {row["region"]: row["imbalance"] for row in profile(file, "region")["rows"]
            if row["region"]}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_regions(start, record, compiler):
    target = start("uneven_regions.c", how=Build(compiler, flags=("-fopenmp",)), env=SLEEPING)
    file = record(target)
    worse, better = (f"{name} (uneven_regions.c:{target.lines[name]})"
                     for name in ("triangular", "nearly_even"))
    assert imbalances(file) == pytest.approx({worse: 0.75, better: 0.25}, abs=0.01)
    assert re.search(re.escape(worse) + r": imbalance 75%\n.* run_late", report(file))


@pytest.mark.parametrize("compiler, scene, imbalance",
                         [("gcc", "barrier", 0.5), ("clang", "barrier", 0.5), ("gcc", "even", 0)])
def test_a_region_that_ends_in_tail_calls(start, record, compiler, scene, imbalance):
    target = start("tail_region.c", scene, how=Build(compiler, flags=("-fopenmp",)), env=SLEEPING)
    assert imbalances(record(target)) == pytest.approx(
        {f"solve (tail_region.c:{target.lines['solve']})": imbalance}, abs=0.01)


def test_a_region_in_fortran(start, record):
    target = start("uneven_fortran.f90", how=Build(flags=("-fopenmp",)), env=SLEEPING)
    assert imbalances(record(target)) == pytest.approx(
        {"solver::sweep (uneven_fortran.f90:8)": 0.75}, abs=0.01)
