"""The manual's example, on Debian's stripped RocksDB."""
import json
import signal
import subprocess

import pytest

from harness import LOCKWATCH, TIMEOUT, lockwatch, require, wait_until
from harness.accuracy import report_rows

SHARD = "rocksdb::lru_cache::LRUCacheShard::"
THREADS, SAMPLES = 16, 90


def record(launch, command, file):
    """For so many samples rather than seconds, which a busy machine would not give."""
    def is_long_enough():
        found = lockwatch("report", file, "--format", "json", "--top", 1).stdout
        return found and json.loads(found)["samples"] >= SAMPLES

    with launch(command) as bench:
        wait_until(lambda: len(bench.threads()) > THREADS, "its readers have started")
        recorder = launch([LOCKWATCH, "record", "-p", bench.pid, "-o", file]).process
        wait_until(is_long_enough, "there are enough samples")
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(TIMEOUT) == 0


@pytest.mark.unsanitized
def test_one_cache_shard(launch, tmp_path):
    bench = [require("db_bench"), f"--db={tmp_path}/db", "--num=20000", "--progress_reports=0"]
    subprocess.run([*bench, "--benchmarks=fillseq,flush"], check=True, capture_output=True,
                   timeout=TIMEOUT)
    old, new = tmp_path / "old.lw", tmp_path / "new.lw"
    for file, setting in (old, "lru_cache"), (new, "hyper_clock_cache"):
        record(launch, [*bench, "--use_existing_db", f"--threads={THREADS}", "--duration=120",
                        "--file_opening_threads=1", "--benchmarks=readrandom",
                        "--cache_numshardbits=0", f"--cache_type={setting}"], file)

    def in_cache(rows, key):
        return [row for row in rows if SHARD in (row[key] or "")]

    classes = report_rows("lock-class", old)
    assert not any("Mutex::Lock" in (row["lock_class"] or "") for row in classes)
    shard = max(in_cache(classes, "lock_class"), key=lambda row: row["wait_s"])
    assert shard["instances"] == 1
    sections = [row for row in report_rows("lock-class,section", old)
                if row["lock_class"] == shard["lock_class"]]
    assert sum(row["wait_s"] for row in in_cache(sections, "section")) > 0.9 * shard["wait_s"]
    assert shard["lock_class"] in lockwatch("report", old, "--full").stdout

    compared = json.loads(lockwatch("report", "--base", old, new, "--format", "json",
                                    "--group-by", "lock-class").stdout)["rows"]
    (gone,) = [row for row in compared if row["lock_class"] == shard["lock_class"]]
    assert gone["wait_s"] < 0.5 * gone["base_wait_s"]
