"""What is seen at different moments is not taken for one lasting state."""
import os
import signal

import pytest

from cli.test_watch import watch  # noqa: F401
from harness import TIMEOUT, Build, build, dump, require, wait_until
from harness.tool import top

TBB = Build(libraries=("-ltbb",))
each_lock = pytest.mark.parametrize("kind", ["spin_rw_mutex", "spin_mutex", "pthread", "handmade"])


@pytest.mark.unsanitized
def test_thread_that_has_just_got_a_mutex_does_not_wait_for_itself(start):
    target = start("brief_waits.c", len(os.sched_getaffinity(0)))
    reports = top(target, 2000, "--settle", "0")
    assert reports.hangs == []
    assert reports.count == 2000 and "mutex queue" in reports.text


@each_lock
@pytest.mark.parametrize("client", ["eager", "rested"])
def test_spinner_that_keeps_getting_its_lock(start, watch, kind, client):  # noqa: F811
    target = start("spin_turns.cpp", kind, client, how=TBB)
    watcher = watch("-p", target.pid, "--kill", "--stuck", "2s")
    wait_until(lambda: target.counters()["batches"] >= 100, "it has worked for twice --stuck")
    assert (watcher.end(), watcher.dumps()) == (0, [])


@each_lock
def test_spinner_that_never_gets_its_lock(start, watch, kind):  # noqa: F811
    target = start("spin_turns.cpp", kind, "starved", how=TBB)
    watcher = watch("-p", target.pid, "--kill", "--stuck", "2s")
    assert -target.process.wait(TIMEOUT) in (signal.SIGTERM, signal.SIGKILL)
    assert watcher.status() == 3
    (finding,) = watcher.dumps()[0]["findings"]
    assert (finding["kind"], finding["threads"], finding["root"]) == (
        "stall", [target.tid("client")], target.tid("holder"))


@pytest.mark.parametrize("client, perf, verdict", [
    ("eager", True, None), ("eager", False, None),
    ("starved", True, "stall"), ("starved", False, "undecided")])
def test_spinner_and_holder_on_our_only_cpu(launch, client, perf, verdict):
    on_one_cpu = [require("taskset"), "-c", str(min(os.sched_getaffinity(0)))]
    target = launch([*on_one_cpu, build("spin_turns.cpp", TBB), "spin_mutex", client])
    target.wait_ready()
    prefix = on_one_cpu + ([] if perf else [build("without_perf.c")])
    if verdict:
        snapshot = dump(target, settle=None, prefix=prefix)
        assert snapshot.verdict == verdict
        assert perf or any("a second CPU" in entry["next"] for entry in snapshot.unseen)
    else:
        assert [dump(target, settle=None, prefix=prefix).findings for _ in range(6)] == [[]] * 6
