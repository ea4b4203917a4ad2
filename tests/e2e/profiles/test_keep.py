"""record --keep, whose file is replaced again and again while others read it."""
import json
import os
import signal
import subprocess
import time

import pytest

from harness import LOCKWATCH, Snapshot, environment, lockwatch, wait_until


@pytest.fixture
def recorder(start, launch, tmp_path):
    target = start("improved.c")
    path = tmp_path / "run.lw"
    process = launch([LOCKWATCH, "record", "-p", target.pid, "--keep", "1s", "--settle", "1h",
                      "-o", path], env=environment(), stderr=subprocess.PIPE)
    wait_until(lambda: path.exists() and lockwatch("report", path).returncode == 0, "a sample")
    return process, path, target


def replaced(path):
    """Waits for that. The open file keeps its inode from being used again."""
    with open(path, "rb") as old:
        wait_until(lambda: not os.path.samestat(os.fstat(old.fileno()), path.stat()), "a new file")


def span(path):
    """When the file starts and ends, by the clock. It must be undamaged, and have all 8 waits."""
    profile = json.loads(lockwatch("report", path, "--json").stdout)
    assert not [warning for warning in profile["warnings"] if "damaged" in warning]
    assert sum(row["wait_s"] for row in profile["rows"]) == pytest.approx(
        8 * profile["duration_s"], abs=1e-3)
    trace = json.loads(lockwatch("report", path, "--format", "trace").stdout)
    return trace["otherData"]["start_time"], profile["duration_s"]


def test_it_moves_on_is_read_meanwhile_and_survives_sigkill(recorder, tmp_path):
    process, path, target = recorder
    begun = time.time()
    path.chmod(0o640)
    for _ in range(3):
        replaced(path)
        assert span(path)[1] >= 1
    assert "another recording" in lockwatch("record", "-o", path, "--", "true").stderr
    replaced(path)
    os.kill(process.pid, signal.SIGKILL)
    process.process.wait()
    start, duration = span(path)
    assert duration >= 1 and begun < start < time.time() - duration
    assert list(tmp_path.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o640
    last = Snapshot(lockwatch("dump", path, "--json"))
    assert last.awaited(target.tids["depositor"][0])["name"] == "eased"
    assert "last sample" in last.stderr and "ends early" in last.stderr
    assert "eased" in lockwatch("top", path).stdout


def test_it_can_be_moved_away_but_replaces_no_other_file(recorder, tmp_path):
    process, path, _ = recorder
    path.rename(tmp_path / "saved.lw")
    wait_until(path.exists, "a file in its place")
    assert span(tmp_path / "saved.lw")[0] < span(path)[0]
    os.kill(process.pid, signal.SIGSTOP)
    wait_until(lambda: process.state() == "T", "the recorder to stop")
    path.unlink()
    path.write_text("another's")
    os.kill(process.pid, signal.SIGCONT)
    assert process.process.wait() == 1 and path.read_text() == "another's"


def test_bad_combinations(tmp_path):
    for args, status, words in [(["1s", "-o", "-", "-p", os.getpid()], 2, "--keep"),
                                (["100ms", "-o", tmp_path / "a", "--", "true"], 2, "too short"),
                                (["1s", "-o", "/dev/null", "--", "true"], 1, "ordinary file")]:
        result = lockwatch("record", "--keep", *args)
        assert result.returncode == status and words in result.stderr, result.stderr
