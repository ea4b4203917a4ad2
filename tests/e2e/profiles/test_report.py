"""lockwatch report, on recordings of a bank whose tellers queue behind one holder."""
import csv
import io
import json
import re

import pytest

from harness import lockwatch

METRICS = ["wait", "spin", "blame", "idleness", "work"]
KEYS = {"sync_obj", "thread", "function", "line", "module", "process", "stack"}


@pytest.fixture
def record(start, tmp_path):
    def record_bank(*scenario, name="bank.lw"):
        target = start("bank.c", *scenario)
        path = tmp_path / name
        lockwatch("record", "-p", target.pid, "-d", "300ms", "--settle", "50ms", "-o", path)
        return path
    return record_bank


@pytest.fixture
def queue(record):
    return record("queue")


def report(*args):
    result = lockwatch("report", *args)
    assert result.returncode == 0, result.stderr
    return result.stdout


def profile(*args):
    return json.loads(report(*args, "--format", "json"))


def total(*args, metric="wait"):
    return sum(row[metric + "_s"] for row in profile(*args)["rows"])


def test_rows_have_the_keys_asked_for(queue):
    for asked, keys in [(None, {"sync_obj", "thread", "function"}), ("Sync Obj", {"sync_obj"}),
                        ("line, MODULE process", {"line", "module", "process"}),
                        ("stack,sync_obj,stack", {"stack", "sync_obj"})]:
        result = profile(queue, *(["--group-by", asked] if asked else []))
        assert {"duration_s", "inversions", "findings", "warnings"} <= set(result)
        for row in result["rows"]:
            assert set(row) & KEYS == keys
            assert {"samples", "few_samples", *(name + "_s" for name in METRICS)} <= set(row)
        wait, blame = (sum(row[key] for row in result["rows"]) for key in ("wait_s", "blame_s"))
        assert wait > 0 and blame == pytest.approx(wait, abs=1e-4)


def test_formats_agree(queue, tmp_path):
    rows = list(csv.DictReader(io.StringIO(report(queue, "--format", "CSV"))))
    assert sum(float(row["wait_s"]) for row in rows) == pytest.approx(total(queue))
    folded = report(queue, "--format", "folded", "--metric", "blame_s").splitlines()
    assert sum(int(line.rsplit(" ", 1)[1]) for line in folded) / 1e6 == pytest.approx(
        total(queue), abs=1e-4)
    for name, start in [("a.json", "{"), ("a.CSV", "sync_obj,"), ("a.html", "<"), ("a", "Rec")]:
        report(queue, "-o", tmp_path / name)
        assert (tmp_path / name).read_text().startswith(start)


def test_text(queue):
    text = report(queue)
    worst = profile(queue, "--group-by", "sync-obj")["rows"][0]["sync_obj"]
    for part in [f"1. {worst}", "Held at", "Waited at", "Holding stack", "Waiting stack",
                 "observed wait", "not call counts"]:
        assert part in text
    table = report(queue, "--group-by", "sync-obj,thread,function")
    assert re.search(r"^sync-obj +thread +function +wait .* spin +blame", table, re.M)
    assert max(map(len, (text + table).splitlines())) <= 100
    assert "No contention" in report(queue, "--lock", "no_such_lock")


def test_filters_and_merging(queue, record):
    early, late = total(queue, "--to", "100ms"), total(queue, "--from", "100ms")
    assert early > 0 and early + late == pytest.approx(total(queue), abs=1e-4)
    first, = profile(queue, "--top", 1)["rows"]
    assert {row["tid"] for row in profile(queue, "--thread", first["tid"])["rows"]} == {
        first["tid"]}
    other = record("queue", name="other.lw")
    assert total(queue, other, queue) == pytest.approx(total(queue) + total(other), abs=1e-4)
    by_lock = ["--group-by", "sync-obj,function"]
    assert len(profile(queue, other, *by_lock)["rows"]) == len(profile(queue, *by_lock)["rows"])


def test_a_deadlock_is_a_hang_and_an_inversion(record):
    result = lockwatch("report", record("cycle", 2))
    assert result.returncode == 3
    assert "deadlock:" in result.stdout and "Lock-order inversion" in result.stdout


def test_a_bad_file_among_many_is_named(queue, tmp_path):
    cut, foreign = tmp_path / "cut.lw", tmp_path / "foreign.lw"
    cut.write_bytes(queue.read_bytes()[:-3])
    foreign.write_text("not a recording\n")
    assert any("cut.lw" in warning for warning in profile(queue, cut)["warnings"])
    result = lockwatch("report", queue, foreign)
    assert result.returncode == 1 and "foreign.lw" in result.stderr


def test_output_spares_recordings(queue, tmp_path):
    before = queue.read_bytes()
    (tmp_path / "copy.txt").write_bytes(before)
    (tmp_path / "link").symlink_to(queue)
    for path in queue, tmp_path / "copy.txt", tmp_path / "link":
        result = lockwatch("report", queue, "-o", path)
        assert result.returncode == 1 and "overwrite" in result.stderr
        assert path.read_bytes() == before


@pytest.mark.parametrize("args, cure", [
    ([], "lockwatch record"), (["a", "--group-by", "colour"], "sync-obj"),
    (["a", "--group-by", ","], "empty"), (["a", "--sort", "size"], "blame"),
    (["a", "--format", "xml"], "folded"), (["a", "--from", "2", "--to", "1"], "later"),
    (["a", "--top", "0"], "from 1"),
])
def test_usage(args, cure):
    result = lockwatch("report", *args)
    assert result.returncode == 2 and cure in result.stderr
