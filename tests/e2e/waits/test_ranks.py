"""MPI jobs, and snapshots merged from many hosts."""
import json
import signal
import subprocess

import pytest

from harness import (LOCKWATCH, TIMEOUT, Build, Snapshot, build, lockwatch, require, wait_settled,
                     wait_until)
from harness.accuracy import report_rows
from waits.scenes import judged

RANKS = 3


@pytest.fixture
def job(launch, tmp_path):
    def begin(scene):
        flags = [subprocess.check_output([require("mpicc"), f"--showme:{part}"], text=True).split()
                 for part in ("compile", "link")]
        program = build("mpi_calls.c", Build(stripped=True, flags=tuple(flags[0]),
                                             libraries=tuple(flags[1])))
        mpirun = launch([require("mpirun"), "--allow-run-as-root", "--oversubscribe", "--bind-to",
                         "none", "-np", RANKS, "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
                         "--mca", "btl_vader_backing_directory", tmp_path, "--mca",
                         "oob_tcp_if_include", "lo", "--mca", "orte_tmpdir_base", tmp_path,
                         program, scene])
        pids = dict(map(int, mpirun.expect("rank")) for _ in range(RANKS))
        for pid in pids.values():
            wait_settled(pid, [pid])
        return mpirun, pids
    return begin


def merge(*files):
    return Snapshot(lockwatch("dump", "--json", *files))


def save_each(pids, directory):
    files = [directory / f"rank-{rank}.json" for rank in sorted(pids)]
    for rank, path in enumerate(files):
        lockwatch("dump", "-p", pids[rank], "--json", "-o", path)
    return files


def test_the_rank_that_skipped_a_call_is_the_root(job, tmp_path):
    mpirun, pids = job("skips")
    files = save_each(pids, tmp_path)
    assert {json.loads(path.read_text())["verdict"] for path in files} == {"undecided"}
    for snapshot in judged(mpirun, "--children"), merge(*files):
        (finding,) = snapshot.findings
        assert (finding["root"], set(finding["threads"])) == (pids[1], {pids[0], pids[2]})
        assert finding["summary"].startswith("Rank 1") and "MPI_Barrier" in finding["summary"]
    assert "--children" in judged(mpirun).unseen[0]["next"]


def test_every_rank_receives(job, tmp_path):
    mpirun, pids = job("receives")
    (finding,) = judged(mpirun, "--children").findings
    assert (finding["root"], sorted(finding["threads"])) == (None, sorted(pids.values()))
    assert merge(*save_each(pids, tmp_path)[:2]).verdict == "undecided"  # the third might send


def idleness_of_ranks(*files):
    """By pid, the time blocked in MPI and the idleness."""
    rows = report_rows("process,sync-obj", *files)
    return ({row["pid"]: row["blocked_s"] for row in rows if row["kind"] == "mpi"},
            {row["pid"]: row["idleness_s"] for row in rows if row["idleness_s"]})


def test_ranks_that_wait_for_one_at_work(job, launch, tmp_path):
    mpirun, pids = job("computes")
    assert judged(mpirun, "--children").findings == []

    whole, *apart = (tmp_path / f"{name}.lw" for name in ("job", *range(RANKS)))
    worker = launch([LOCKWATCH, "record", "-p", pids[1], "-o", apart[1]])
    wait_until(lambda: lockwatch("report", apart[1]).returncode == 0, "rank 1 is being recorded")
    lockwatch("record", "-p", mpirun.pid, "--children", "-d", "500ms", "-o", whole)
    for rank in 0, 2:
        lockwatch("record", "-p", pids[rank], "-d", "500ms", "-o", apart[rank])
    worker.process.send_signal(signal.SIGINT)
    worker.process.wait(TIMEOUT)
    for files in [whole], apart:
        blocked, idleness = idleness_of_ranks(*files)
        assert pids[1] not in blocked
        # A rank that has had no CPU has no stack, and so seems to work. It takes its share.
        assert idleness.get(pids[1], 0) >= 0.3 * sum(blocked.values())
        assert sum(idleness.values()) <= 1.01 * sum(blocked.values())
    assert blocked


def test_a_thousand_hosts_with_the_same_ids(start, tmp_path):
    usual, odd = (lockwatch("dump", "-p", start("bank.c", *args).pid, "--json").stdout
                  for args in [("closed",), ("cycle", 2)])
    files = [tmp_path / f"{number}.json" for number in range(1000)]
    for number, path in enumerate(files):
        path.write_text(json.dumps(json.loads(odd if number == 700 else usual)
                                   | {"host": f"node{number}"}))
    merged = tmp_path / "merged"
    assert lockwatch("dump", *files, "--json", "-o", merged).returncode == 3
    snapshot = merge(merged)
    assert len({thread["tid"] for thread in snapshot.threads}) == len(snapshot.threads) > 1000
    assert [process["host"] for process in snapshot.json["processes"]] == [
        f"node{number}" for number in range(1000)]
    text = lockwatch("dump", merged).stdout
    assert text.startswith("DEADLOCK: In node700:") and len(text.splitlines()) < 200
    assert "node700" in text.partition("\nStacks\n")[2].splitlines()[0]


def test_a_merge_never_replaces_one_of_its_files(start, tmp_path):
    files = [tmp_path / "a.json", tmp_path / "b.json"]
    for path in files:
        lockwatch("dump", "-p", start("bank.c", "closed").pid, "--json", "-o", path)
    before = files[1].read_text()
    assert lockwatch("dump", *files, "-o", files[1]).returncode == 1
    assert files[1].read_text() == before
    files[1].write_text("{}")
    result = lockwatch("dump", *files)
    assert (result.returncode, str(files[1]) in result.stderr) == (1, True)
