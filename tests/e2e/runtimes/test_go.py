"""Goroutines, their stacks and their locks, against what Go itself says of them."""
import json
import re
import subprocess
from pathlib import Path

import pytest

from cli.test_watch import watch  # noqa: F401
from cores.test_cores import crash_site, take_core  # noqa: F401
from harness import Build, Snapshot, build, dump, functions, lockwatch, require
from harness.accuracy import report_rows
from harness.tool import top

STRIPPED = Build(stripped=True)
CYCLES = ["deferred", "ring", "relock", "once", "reread", "upgrade"]
HELD = ["global", "looped", "baton", "forgotten", "guard", "shared", "written"]


@pytest.fixture
def how():
    require("go")
    return STRIPPED


@pytest.fixture(autouse=True)
def still_stacks(monkeypatch):
    """The collector shrinks a stack by moving it, which looks like progress."""
    monkeypatch.setenv("GOGC", "off")


@pytest.fixture
def go(start, how):
    def begin(*args, how=how, **popen_args):
        target = start("go_waits.go", *args, how=how, parked=False, **popen_args)
        for each in target.tids.values():
            each.sort()
        return target
    return begin


@pytest.fixture
def cgo(start, how):
    return lambda scenario: start("go_and_c.go", scenario, how=how)


def ids(coroutines):
    return sorted(coroutine["id"] for coroutine in coroutines)


def doubts(snapshot):
    """Go's monitor thread naps for a while after any work, and may get no CPU to be sampled on."""
    return [unseen["what"] for unseen in snapshot.unseen
            if not re.match(r"thread .* has no usable stack", unseen["what"])]


def tracebacks(target, directory):
    """By id, each goroutine's state and places, without those in the runtime."""
    target.send(f"stacks {directory}/stacks")
    target.expect("written")
    found = {}
    for text in (directory / "stacks").read_text().split("\n\n"):
        its_id, state = re.match(r"goroutine (\d+) \[([^],]+)", text).groups()
        calls = re.findall(r"^(\S+)\(.*\n\t(\S+):(\d+)", text.partition("created by")[0], re.M)
        found[int(its_id)] = state, [(name, file, int(line)) for name, file, line in calls]
    return found


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


def check_against_go(snapshot, target, directory):
    """Go leaves out the runtime's own goroutines and frames, and wrappers."""
    truth = tracebacks(target, directory)
    del truth[1]  # which wrote them
    for its_id, (state, places) in truth.items():
        ours = snapshot.coroutine(its_id)
        frames = ours["frames"]
        assert (ours["wait_reason"], ours["tid"], ours["stack_complete"]) == (state, None, True)
        assert {frame["language"] for frame in frames} == {"go"}
        seen = [(frame["function"], frame["file"], frame["line"]) for frame in frames]
        own = [place for place, frame in zip(seen, frames) if not frame["runtime"]]
        assert places and is_subsequence(places, seen) and is_subsequence(own, places)
    others = [each for each in snapshot.coroutines if each["id"] not in [1, *truth]]
    assert others and all(each["name"].startswith(("runtime.", "unique.")) for each in others)


def check_cycles(snapshot, target):
    assert sorted(ids(finding["coroutines"]) for finding in snapshot.findings) == sorted(
        target.tids[role] for role in CYCLES)
    assert {(finding["kind"], finding["inferred"]) for finding in snapshot.findings} == {
        ("deadlock", True)}
    assert [ids(finding["queued_coroutines"]) for finding in snapshot.findings
            if finding.get("queued_coroutines")] == [target.tids["queued"]]


def check_holders(snapshot, target):
    for name in HELD:
        lock = snapshot.lock_at(target.locks[name])
        assert ids(lock["waiting_coroutines"]) == target.tids[f"{name} waiter"], name
        assert [holder["coroutine"] for holder in lock["holders"]] == target.tids[
            f"{name} holder"], name
        assert all(holder["evidence"] == "inferred" and "release" in holder["reason"]
                   for holder in lock["holders"])
    assert snapshot.verdict == "stall"
    assert sorted(lock for finding in snapshot.findings for lock in finding["locks"]) == sorted(
        snapshot.lock_at(target.locks[name])["id"] for name in HELD)


class TestEveryVersion:
    def test_cycles(self, go, tmp_path):
        target = go("hangs")
        for settle, policy in [(None, "--stop=auto"), ("0", "--stop=none"), ("0", "--stop=all")]:
            snapshot = dump(target, policy, settle=settle)
            check_cycles(snapshot, target)
        check_against_go(snapshot, target, tmp_path)

    def test_holders(self, go, tmp_path):
        target = go("stalls")
        snapshot = dump(target, settle=None)
        check_holders(snapshot, target)
        (holder,) = snapshot.lock_at(target.locks["global"])["holders"]
        assert functions(snapshot.coroutine(holder["coroutine"]))[holder["frame"]] == (
            "main.holdGlobal")
        assert {holder["mode"] for holder in snapshot.lock_at(target.locks["shared"])["holders"]
                } == {"shared"}
        (doubt,) = doubts(snapshot)
        assert doubt.startswith(f"goroutine {target.tid('full waiter')} ")
        assert snapshot.lock_at(target.locks["full"])["note"] == "1 of 1 buffered"
        check_against_go(snapshot, target, tmp_path)

    def test_idle_server(self, go, tmp_path):
        target = go("idle")
        target.wait_parked()
        snapshot = dump(target, settle=None)
        assert (snapshot.findings, doubts(snapshot)) == ([], [])
        for name, kind, note in [("jobs", "channel", "0 of 8 buffered"), ("cond", "condvar", None),
                                 ("group", "wait-group", "4 not done")]:
            lock = snapshot.lock(snapshot.coroutine(target.tids[f"{name} waiter"][0])["waits_for"])
            assert (lock["address"], lock["kind"], lock["note"], ids(lock["waiting_coroutines"])
                    ) == (hex(target.locks[name]), kind, note, target.tids[f"{name} waiter"])
        (select,) = {snapshot.coroutine(each)["waits_for"] for each in target.tids["selector"]}
        assert snapshot.lock(select)["note"] == "2 channels"
        main = snapshot.coroutine(1)
        assert "main.main" in functions(main)
        assert functions(snapshot.thread(main["tid"])) == functions(main)
        assert all(thread["stack_complete"] for thread in snapshot.threads if thread["frames"])
        check_against_go(snapshot, target, tmp_path)

    def test_wait_group_that_nobody_counts_down(self, go):
        target = go("undone")
        target.wait_parked()
        (doubt,) = doubts(dump(target, settle=None))
        assert doubt.startswith("goroutine 1 ") and "wait-group" in doubt

    def test_busy_program(self, go):
        target = go("busy")
        reports = top(target, 60, "--settle", "0")
        assert (reports.count, reports.hangs) == (60, [])
        assert "(sync.Mutex" in reports.text


class TestEveryVersionWithC:
    def test_cycle_through_a_native_mutex(self, cgo):
        target = cgo("mixed")
        snapshot = dump(target, settle=None)
        finding = snapshot.finding("deadlock")
        tid = snapshot.coroutine(target.tid("go-first"))["tid"]
        assert (finding["threads"], ids(finding["coroutines"])) == ([tid], target.tids["c-first"])
        assert snapshot.awaited(tid)["address"] == hex(target.locks["native"])
        (holder,) = snapshot.lock_at(target.locks["go"])["holders"]
        frames = snapshot.thread(tid)["frames"]
        assert (holder["tid"], frames[holder["frame"]]["function"]) == (tid, "main.goThenC")
        assert (frames[0]["language"], frames[-1]["language"]) == ("native", "go")

    def test_all_are_asleep(self, cgo):
        target = cgo("asleep")
        finding = dump(target, settle=None).finding("deadlock")
        assert ids(finding["coroutines"]) == [1, *sorted(target.tids["worker"])]


@pytest.mark.parametrize("flags", [("-buildmode=pie",), ("-gcflags=-N -l",)], ids=["pie", "debug"])
def test_other_builds(go, flags, tmp_path):
    stripped = "pie" in flags[0]
    target = go("stalls", how=Build(stripped=stripped, flags=flags))
    snapshot = dump(target, settle=None)
    check_holders(snapshot, target)
    check_against_go(snapshot, target, tmp_path)
    assert snapshot.lock_at(target.locks["global"])["name"] == (None if stripped else "main.global")


def test_native_mutexes_taken_in_two_calls(cgo):
    target = cgo("across-calls")
    snapshot = dump(target, settle=None)
    assert sorted(snapshot.finding("deadlock")["threads"]) == sorted(
        snapshot.coroutine(each)["tid"] for each in target.tids["crosser"])


@pytest.mark.parametrize("cause", ["timer", "signal"])
def test_sleepers_that_may_be_woken(cgo, cause):
    snapshot = dump(cgo(cause), settle=None)
    assert snapshot.verdict == "undecided"
    assert any(doubt.startswith("goroutine 1 (main.main)") for doubt in doubts(snapshot))


def test_senders_that_wait_for_each_other(go):
    target = go("jam")
    snapshot = dump(target, settle=None)
    (finding,) = snapshot.findings
    assert finding["kind"] == "stall" and "closing a cycle" in finding["summary"]
    assert {name: [holder["coroutine"] for holder in snapshot.lock_at(address)["holders"]]
            for name, address in target.locks.items()} == {
        "north": target.tids["south waiter"], "south": target.tids["north waiter"],
        "outer": [], "inner": []}


def test_web_server(start, how):
    target = start("go_server.go", how=how, parked=False)
    snapshot = dump(target, settle=None)
    assert (snapshot.findings, doubts(snapshot)) == ([], [])
    target.send("hang")
    target.expect("hung")
    snapshot = dump(target, settle=None)
    assert sorted(snapshot.coroutine(finding["root_coroutine"]["id"])["name"]
                  for finding in snapshot.findings) == ["main.(*cache).refresh", "main.chatter"]
    assert snapshot.verdict == "stall"


def test_running_holder(go):
    target = go("spinning")
    snapshot = dump(target, settle=None)
    finding = snapshot.finding("stall")
    assert ids(finding["coroutines"]) == target.tids["spun waiter"]
    # Go preempts it every 10 ms, and a look may fall between its two stacks.
    holders = snapshot.lock_at(target.locks["spun"])["holders"]
    assert [snapshot.coroutine(each["coroutine"])["name"] for each in holders] in (
        [], ["main.endlessSection"])
    assert "its code goes on to release the lock in main.endlessSection" in top(target, 20).text


def test_crowd_is_folded(go, view, terminal):
    target = go("crowd", 20_000)
    text = lockwatch("dump", "-p", target.pid).stdout
    assert text.startswith("STALL") and "2000 goroutines are queued behind it" in " ".join(
        text.split())
    assert "18000 goroutines are waiting on channel" in text
    assert len(text.splitlines()) < 200
    view(target)
    terminal.press("2")
    terminal.wait_for(r"\n.2000 goroutines +waiting")


def test_saved_files_and_view(go, watch, view, terminal, tmp_path):  # noqa: F811
    target = go("hangs")
    watcher = watch("-p", target.pid, "--once")
    assert watcher.status() == 3
    (saved,) = watcher.out.glob("*.json")
    again = Snapshot(lockwatch("dump", saved, "--json"))
    check_cycles(again, target)
    assert again.coroutines == json.loads(saved.read_text())["coroutines"]

    recording = tmp_path / "run.lw"
    assert lockwatch("record", "-p", target.pid, "-d", "0.3", "-o", recording).returncode == 3
    assert "DEADLOCK [inferred]: 3 goroutines wait for each other" in lockwatch(
        "top", recording).stdout

    view(target)
    terminal.wait_for(r"DEADLOCK.*[Gg]oroutine")


def test_blame(go, tmp_path):
    target = go("contended")
    recording = tmp_path / "run.lw"
    lockwatch("record", "-p", target.pid, "-d", "1", "-o", recording)
    rows = report_rows("stack", recording)
    wait = sum(row["wait_s"] for row in rows)
    named = [row for row in rows if row["blame_s"] and row["stack"] != "(unknown holder)"]
    assert wait > 0 and sum(row["blame_s"] for row in named) > wait / 4
    assert all("main.slowSection" in str(row["stack"]) for row in named)


def test_core(go, crash_site, take_core):  # noqa: F811
    crash_site["env"]["GOTRACEBACK"] = "crash"
    target = go("hangs", stderr=subprocess.DEVNULL, **crash_site)
    check_cycles(Snapshot(lockwatch("dump", "--core", take_core(target), "--json")), target)


def test_unknown_version(launch, how):
    """Go checks its table's first word only as it starts."""
    target = launch([build("go_waits.go", how), "hangs"])
    target.wait_ready()
    program = build("go_waits.go", how).read_bytes()
    (table,) = re.finditer(rb"[\xf0\xf1]\xff\xff\xff\0\0[\1\4]\x08", program)
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(Path(f"/proc/{target.pid}/maps").read_text().split("-")[0], 16)
                    + table.start())
        memory.write(b"\xe0")
    snapshot = dump(target)
    assert (snapshot.verdict, snapshot.coroutines) == ("undecided", [])
    assert any("known version of Go" in unseen["what"] for unseen in snapshot.unseen)
    assert {frame["language"] for thread in snapshot.threads for frame in thread["frames"]} == {
        "native"}
