"""report --base, on a program before and after a fix. Its waiters never move, so each row's wait
is its number of waiters times the duration."""
import csv
import io
import json
import re

import pytest

from harness import Build, Target, build, lockwatch

# Waiters before, waiters after, and the change.
TRUTH = {"withdraw": (3, 0, "less"), "deposit": (3, 1, "less"), "audit": (2, 2, "within-error"),
         "archive": (0, 1, "more")}


def record(path, how, duration):
    with Target([build("improved.c", how)]) as target:
        target.wait_ready()
        target.wait_parked()
        result = lockwatch("record", "-p", target.pid, "-d", duration, "--settle", "1h",
                           "-o", path)
    assert result.returncode == 0, result.stderr
    return path


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Before and after the fix, by whether the program is stripped."""
    folder = tmp_path_factory.mktemp("base")
    return {stripped: (record(folder / f"old{stripped}.lw", Build(stripped=stripped), 1.2),
                       record(folder / f"new{stripped}.lw",
                              Build(optimize="-O1" if stripped else "-O2", stripped=stripped,
                                    flags=("-DFIXED",)), 0.8))
            for stripped in (False, True)}


def compare(old, new, *args):
    result = lockwatch("report", "--base", old, new, *args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def waits(profile):
    """The rows with a wait, each with its waiters before and after, and its change."""
    return [(row, (round(row["base_wait_s"] / profile["duration_s"], 2),
                   round(row["wait_s"] / profile["duration_s"], 2), row["wait_change"]))
            for row in profile["rows"] if row["wait_s"] or row["base_wait_s"]]


def test_rows_are_scaled_paired_and_judged(runs):
    profile = json.loads(compare(*runs[False], "--json"))
    assert {row["function"]: counts for row, counts in waits(profile)} == TRUTH
    assert {row["function"]: row["only_in"] for row, _ in waits(profile)} == {
        "withdraw": "base", "deposit": None, "audit": None, "archive": "now"}
    base = profile["base"]
    assert base["scale"] * base["duration_s"] == pytest.approx(profile["duration_s"], abs=1e-4)
    assert base["rebuilt"] and base["total"]["wait_change"] == "less"
    assert base["total"]["base_wait_s"] == pytest.approx(2 * base["total"]["wait_s"], rel=0.01)
    for row, _ in waits(profile):
        assert (row["wait_change_low_s"] < row["wait_s"] - row["base_wait_s"]
                < row["wait_change_high_s"])
    rows = csv.DictReader(io.StringIO(compare(*runs[False], "--format", "csv")))
    assert [(float(row["base_wait_s"]), row["wait_change"]) for row in rows] == [
        (row["base_wait_s"], row["wait_change"]) for row in profile["rows"]]


@pytest.mark.parametrize("stripped", [False, True])
def test_pairs_survive_a_rebuild(runs, stripped):
    for keys in ["lock-class,function", "sync-obj,line", "address", "stack", "thread"]:
        rows = waits(json.loads(compare(*runs[stripped], "--json", "--group-by", keys)))
        assert sorted(counts for _, counts in rows) == sorted(TRUTH.values()), keys
    moved = [row for row, counts in waits(json.loads(compare(*runs[stripped], "--json")))
             if row["base_function"]]
    assert len(moved) == (2 if stripped else 0)


def test_text(runs):
    text = compare(*runs[False])
    assert "Wait fell by 50%" in text
    for change, lock in [("gone", "cured"), ("less", "eased"), ("new", "added"),
                         ("within error", "mutex in audit")]:
        assert re.search(f" {change} +{lock}$", text, re.M), text
    stripped = compare(*runs[True])
    assert re.search(r"was \S+\+0x", stripped) and "not a proven one" in stripped
    assert "The builds differ" in stripped and "The builds differ" not in text
    assert max(map(len, (text + stripped).splitlines())) <= 100
    assert "Wait rose by 100%" in compare(*reversed(runs[False]))
    assert "within the sampling error" in compare(runs[False][0], runs[True][0])
    assert "Wait that matches the filters fell by 100%" in compare(*runs[False], "--lock", "cured")


def test_too_little_is_no_verdict(runs):
    assert "Cannot tell whether it changed" in compare(*runs[False], "--to", "50ms")


def test_bad_combinations(runs, tmp_path):
    old, new = runs[False]
    for args, status, words in [
            ([old], 2, "--base OLD NEW"), ([old, new, "--format", "pprof"], 2, "-diff_base"),
            ([old, new, "-o", tmp_path / "a.trace"], 2, "text, json, csv or html"),
            ([old, old], 1, "both"), ([tmp_path / "none.lw", new], 1, "none.lw"),
            ([old, new, "-o", old, "--force"], 1, "a file being read")]:
        result = lockwatch("report", "--base", *args)
        assert result.returncode == status and words in result.stderr, result.stderr
