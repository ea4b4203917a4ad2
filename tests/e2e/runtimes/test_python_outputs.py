"""Python through every command and kind of build, on one version."""
import os
import sys
import sysconfig

import pytest

from cores.test_cores import crash_site, read, take_core  # noqa: F401
from harness import Build, Snapshot, build, dump, lockwatch, require
from harness.accuracy import report_rows
from harness.tool import top
from waits.scenes import judged, wait_stuck

from .test_python import CYCLES, LINES, SCENES, check_cycles, settle, stage

TAKE = f"take (python_scenes.py:{LINES['take']})"


def test_text_saved_files_watch_and_a_core(launch, crash_site, take_core, tmp_path):  # noqa: F811
    target = stage(launch, "cycles", tmp_path, **crash_site)
    saved = tmp_path / "saved.json"
    lockwatch("dump", "-p", target.pid, "--json", "-o", saved)
    check_cycles(Snapshot(lockwatch("dump", saved, "--json")), target)
    brief, full = (lockwatch("dump", saved, *more).stdout for more in ([], ["--full"]))
    assert TAKE in brief and "_PyEval_EvalFrameDefault" not in brief
    assert TAKE in full and "_PyEval_EvalFrameDefault" in full

    watched = lockwatch("watch", "-p", target.pid, "--once", "--stuck", "200ms", "--settle",
                        "200ms", "-o", tmp_path / "dumps")
    assert watched.returncode == 3
    (report,) = (tmp_path / "dumps").glob("*.json")
    check_cycles(Snapshot(lockwatch("dump", report, "--json")), target)

    check_cycles(read(take_core(target)), target)


def test_the_view(launch, view, terminal):
    target = stage(launch, "stall")
    terminal.resize(140, 50)
    view(target)
    terminal.wait_for(rf"first +python-lock +\?{target.tid('sleeper')} \(sleeper\) +rest")
    terminal.wait_for(rf"hold +python_scenes\.py:{LINES['hold']} +<- holds")
    assert "_PyEval" not in terminal.text()


def test_blame_falls_on_the_line_that_holds_the_lock(launch, tmp_path):
    target = launch([sys.executable, "-S", SCENES, "hot"])
    target.wait_ready()
    file = tmp_path / "run.lw"
    assert lockwatch("record", "-p", target.pid, "-o", file, "-d", "1s").returncode == 0
    rows = [row for row in report_rows("sync-obj,function,line", file)
            if row["sync_obj"] == "first"]
    assert max(rows, key=lambda row: row["wait_s"])["function"] == "slow_section"
    blamed = max(rows, key=lambda row: row["blame_s"])
    assert blamed["line"].endswith(f"python_scenes.py:{LINES['slow']}")


def test_a_healthy_program_is_no_hang(launch):
    target = launch([sys.executable, "-S", SCENES, "busy"])
    target.wait_ready()
    for option in "--stop=auto", "--stop=all", "--stop=none":
        reports = top(target, 25, option, "--settle", "0")
        assert reports.count == 25 and not reports.hangs


@pytest.mark.parametrize("name, advice", [("task_not_done", "task_done"),
                                          ("bare_cycle", "two orders")])
def test_a_standstill(launch, name, advice):
    target = stage(launch, name)
    finding = judged(target).finding("deadlock")
    assert target.pid in finding["threads"] and advice in finding["next"]


def test_a_handler_could_end_a_standstill(launch):
    code = ("import queue, signal; jobs = queue.Queue(); jobs.put(1);"
            "signal.signal(signal.SIGINT, lambda *_: jobs.task_done());"
            "print('ready'); jobs.join()")
    assert judged(settle(launch([sys.executable, "-uSc", code]))).verdict == "undecided"


@pytest.mark.parametrize("name", ["until_interrupt", "process_pool"])
def test_an_idle_service_is_no_finding(launch, name):
    assert not judged(stage(launch, name)).findings


def test_a_blocked_event_loop_is_a_stall(launch):
    target = stage(launch, "event_loop")
    snapshot = judged(target)
    assert snapshot.finding("stall")["threads"] == [target.pid]
    assert any("asyncio" in entry["what"] for entry in snapshot.unseen)


def test_a_cycle_through_another_process(launch, tmp_path):
    target = stage(launch, "across_processes", tmp_path / "lock")
    child = target.tid("child")
    wait_stuck(child, [child], checks=10)
    snapshot = judged(target)
    finding = snapshot.finding("deadlock")
    assert set(finding["threads"]) == {target.pid, target.tid("reaper"), child}
    assert {snapshot.lock(lock)["kind"] for lock in finding["locks"]} == {
        "python-lock", "child", "file-lock"}


def test_libpython_in_a_container(launch, tmp_path):
    """Its library exists only in the container, whose ids are not ours."""
    name = sysconfig.get_config_var("INSTSONAME")
    program = build("embedded_python.c", Build(stripped=True, libraries=(f"-l:{name}",)))
    library = f"{sysconfig.get_config_var('LIBDIR')}/{name}"
    inside = tmp_path / "inside"
    inside.mkdir()
    outer = launch([require("unshare"), "--user", "--map-root-user", "--mount", "--pid", "--fork",
                    "--mount-proc", "--kill-child", "sh", "-ec",
                    f"mount -t tmpfs none {inside}; cp {library} {program} {inside};"
                    f"LD_LIBRARY_PATH={inside} exec {inside}/{program.name} -S {SCENES} "
                    f"cycles {inside}"])
    outer.wait_ready()
    with open(f"/proc/{outer.pid}/task/{outer.pid}/children") as children:
        pid = int(children.read())
    for _ in range(2):  # some threads start others
        wait_stuck(pid, os.listdir(f"/proc/{pid}/task"), checks=10)
    snapshot = judged(pid)
    names = [{snapshot.thread(tid)["name"] for tid in it["threads"]} for it in snapshot.hangs]
    assert sorted(name for (name,) in names) == sorted(CYCLES)


def test_an_unknown_version_has_native_frames(launch):
    target = launch([sys.executable, "-S", SCENES.with_name("gil.py"), "future_version"])
    target.wait_ready()
    snapshot = dump(target)
    assert {frame["language"] for it in snapshot.threads for frame in it["frames"]} == {"native"}
    assert any("version 3.99" in entry["what"] for entry in snapshot.unseen)
