"""--fail-on, and which incidents end watch --once and watch --kill."""
import json
import signal

import pytest

from harness import LOCKWATCH, ROOT, TIMEOUT, build, lockwatch, require
from harness.terminal import KEY_BAR

from .test_watch import is_alive, watch  # noqa: F401 (a fixture)

SPARED = "nothing is killed"


@pytest.mark.parametrize("level, status", [([], 0), (["--fail-on", "hang"], 0),
                                           (["--fail-on=stall"], 3)])
def test_a_stall_fails_only_on_request(start, tmp_path, level, status):
    live = ["-p", start("bank.c", "queue", 2).pid, "--settle", "50ms"]
    for command in [["dump", *live, "--json", "-o", "s.json"], ["top", *live],
                    ["record", *live, "-d", "300ms", "-o", "s.lw"],
                    ["dump", "s.json"], ["s.json"], ["s.lw"]]:
        assert lockwatch(*command, *level, cwd=tmp_path).returncode == status, command
    findings = json.loads((tmp_path / "s.json").read_text())["findings"]
    assert [finding["kind"] for finding in findings] == ["stall"]


def test_a_hang_is_worse_than_a_stall_and_idleness_is_neither(start):
    sample = ROOT / "tests" / "samples" / "snapshot-v1.json"
    assert lockwatch("dump", sample, "--fail-on", "stall").returncode == 3
    idle = start("bank.c", "closed")
    assert lockwatch("dump", "-p", idle.pid, "--fail-on", "stall").returncode == 0


@pytest.mark.parametrize("level, status", [("hang", 0), ("stall", 3)])
def test_in_the_view(start, terminal, level, status):
    target = start("bank.c", "queue", 2)
    terminal.run(LOCKWATCH, "-p", target.pid, "--settle", "50ms", "--fail-on", level)
    terminal.wait_for(KEY_BAR)
    terminal.wait_for("STALL")
    terminal.press("q")
    assert terminal.status() == status


@pytest.mark.unsanitized
def test_kill_lets_a_job_outlast_the_default_stall(watch, tmp_path):  # noqa: F811
    flock = require("flock")
    job = (f"exec 9> lock; {flock} 9; {flock} lock touch done 9>&- & "
           f"read line; {flock} -u 9; wait; exit 42")
    watcher = watch("--kill", "--", "sh", "-c", job)
    watcher.await_log(SPARED)
    assert [finding["kind"] for finding in watcher.dumps()[0]["findings"]] == ["stall"]
    watcher.process.communicate(b"\n", TIMEOUT)
    assert watcher.status() == 42 and (tmp_path / "done").exists()


@pytest.mark.parametrize("options", [["--kill"], ["--kill", "--fail-on", "stall"]])
def test_kill_ends_a_stall_at_the_limit_given(start, watch, options):  # noqa: F811
    target = start("bank.c", "queue", 2)
    watcher = watch("-p", target.pid, "--stuck", "200ms", *options)
    assert watcher.status() == 3
    assert target.process.wait(TIMEOUT) == -signal.SIGKILL


@pytest.mark.parametrize("option", ["--kill", "--once"])
def test_a_stall_that_becomes_a_hang_ends_the_watch(start, watch, option):  # noqa: F811
    target = start("worsening.c")
    watcher = watch("-p", target.pid, option, "--stuck", "200ms", "--fail-on", "hang",
                    "--max-dumps", 1)
    watcher.await_log(".json\n")
    watcher.request()
    assert is_alive(target.pid)
    target.send("deadlock")
    assert watcher.status() == 3
    kinds = sorted(dump["findings"][0]["kind"] for dump in watcher.dumps())
    assert kinds == ["deadlock", "stall", "stall"]  # the last is saved in spite of --max-dumps
    if option == "--kill":
        assert target.process.wait(TIMEOUT) == -signal.SIGKILL
    else:
        assert is_alive(target.pid)


def test_a_failing_stall_alone_ends_nothing(watch):  # noqa: F811
    watcher = watch("--stuck", "200ms", "--fail-on", "stall", "--", build("worsening.c"))
    watcher.await_log("stall in process")
    watcher.request()
    watcher.process.communicate(b"", TIMEOUT)
    assert watcher.status() == 3
