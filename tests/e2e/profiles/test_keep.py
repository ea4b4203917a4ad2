"""record --keep, whose file is replaced again and again while others read it."""
import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest

from harness import LOCKWATCH, TIMEOUT, Snapshot, environment, lockwatch, wait_until


@pytest.fixture
def recorder(start, launch, tmp_path):
    target = start("improved.c")
    path = tmp_path / "run.lw"
    process = launch([LOCKWATCH, "record", "-p", target.pid, "--keep", "1s", "--settle", "1h",
                      "-o", path], env=environment())
    wait_until(lambda: path.exists() and lockwatch("report", path).returncode == 0, "a sample")
    return process, path, target


def replaced(path):
    """Waits for that. The open file keeps its inode from being used again."""
    with open(path, "rb") as old:
        wait_until(lambda: not os.path.samestat(os.fstat(old.fileno()), path.stat()), "a new file")


@contextlib.contextmanager
def paused(process, folder):
    """Stops the recorder while it has one file open there, and so is not about to replace it."""
    def stops_between_copies():
        os.kill(process.pid, signal.SIGSTOP)
        wait_until(lambda: process.state() == "T", "the recorder to stop")
        files = {fd.stat().st_ino for fd in Path(f"/proc/{process.pid}/fd").iterdir()
                 if fd.readlink().parent == folder}
        return len(files) == 1 or os.kill(process.pid, signal.SIGCONT)
    wait_until(stops_between_copies, "a moment between copies")
    yield
    os.kill(process.pid, signal.SIGCONT)


def span(path):
    """When the file starts and ends, by the clock. It must be undamaged, and have all 8 waits."""
    with open(path, "rb") as file:
        profile = json.loads(lockwatch("report", "-", "--json", stdin=file).stdout)
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        trace = json.loads(lockwatch("report", "-", "--format", "trace", stdin=file).stdout)
    assert not [warning for warning in profile["warnings"] if "damaged" in warning]
    assert sum(row["wait_s"] for row in profile["rows"]) == pytest.approx(
        8 * profile["duration_s"], abs=1e-3)
    return trace["otherData"]["start_time"], profile["duration_s"]


def test_it_moves_on_is_read_meanwhile_and_survives_sigkill(recorder, tmp_path):
    process, path, target = recorder
    with paused(process, tmp_path):
        path.chmod(0o640)
    spans = [span(path)]
    for _ in range(2):
        replaced(path)
        spans.append(span(path))
        assert spans[-1][0] > spans[-2][0] and spans[-1][1] >= 1
    assert "another recording" in lockwatch("record", "-o", path, "--", "true").stderr
    with paused(process, tmp_path):
        os.kill(process.pid, signal.SIGKILL)
    process.process.wait(TIMEOUT)
    start, duration = span(path)
    assert duration >= 1 and sum(spans[-1]) - 1e-3 < start + duration < time.time()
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
    with paused(process, tmp_path):
        path.unlink()
        path.write_text("another's")
    assert process.process.wait(TIMEOUT) == 1 and path.read_text() == "another's"


def test_bad_combinations(tmp_path):
    for args, status, words in [(["1s", "-o", "-", "-p", os.getpid()], 2, "--keep"),
                                (["100ms", "-o", tmp_path / "a", "--", "true"], 2, "too short"),
                                (["1s", "-o", "/dev/null", "--", "true"], 1, "ordinary file")]:
        result = lockwatch("record", "--keep", *args)
        assert result.returncode == status and words in result.stderr, result.stderr
