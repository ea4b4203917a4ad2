"""What lockwatch writes opens again, in memory near its size."""
import filecmp
import json
from pathlib import Path

import pytest

from harness import LOCKWATCH, ROOT, lockwatch, wait_until
from harness.tool import peak_bytes

SAMPLE = (ROOT / "tests" / "samples" / "snapshot-v1.json").read_text()


@pytest.mark.unsanitized
def test_a_snapshot_of_many_deep_stacks(start, tmp_path):
    target = start("deep_crowd.c", 800, 2000)
    wait_until(lambda: all(") S " in stat.read_text()
                           for stat in Path(f"/proc/{target.pid}/task").glob("*/stat")), "sleep")
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    lockwatch("dump", "-p", target.pid, "--settle", 0, "--json", "-o", first)
    assert first.stat().st_size > 256 << 20
    peak = peak_bytes("dump", first, "--json", "-o", second)
    assert filecmp.cmp(first, second, shallow=False)
    if b"__asan_init" not in LOCKWATCH.read_bytes():
        assert peak < 1.2 * first.stat().st_size
    first.unlink()
    second.unlink()


def test_a_snapshot_of_many_processes():
    pids = range(1, 5001)
    saved = json.loads(SAMPLE) | {
        "processes": [{"pid": pid} for pid in pids], "locks": [], "findings": [],
        "threads": [{"pid": pid, "tid": pid} for pid in pids]}
    result = lockwatch("dump", "-", "--json", input=json.dumps(saved))
    assert len(json.loads(result.stdout)["processes"]) == len(pids)


@pytest.mark.parametrize("text, cause", [
    ('{"format": 1, "format": 1}', "line 1, column 22: duplicate object key"),
    ('{"format": 1, 2: 3}', "string expected"),
    ('{"threads": [{} {}]}', "line 1, column 17: ']' expected"),
    ('{"threads": [{},\n {"a": 1, "a": 2}]}', "line 2, column 13: duplicate object key"),
    ('{"threads": [{},]}', "line 1, column 17"),
    ('{"threads": [{}', "is cut short at line 1"),
    ('{"threads": [{}],\n', "is cut short at line 2"),
    (json.dumps(json.loads(SAMPLE) | {"locks": [0]}), '"locks" must be a list of objects'),
    ('{"threads": [' + "{}," * 5_000_000, "more than the limit"),
], ids=range(9))
def test_faults_between_the_parts_are_named(text, cause):
    result = lockwatch("dump", "-", input=text)
    assert result.returncode == 1 and cause in result.stderr
