"""CPython's frames and locks. The matrix runs TestEveryPython on other versions."""
import functools
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, TARGETS, Build, build, dump, wait_until
from waits.scenes import judged, wait_stuck

SCENES = TARGETS / "python_scenes.py"
LINES = {name: number for number, line in enumerate(SCENES.read_text().splitlines(), 1)
         for name in re.findall(r"  # at (\w+)$", line)}
# By the role of their threads: the kinds of lock in each cycle.
CYCLES = {
    "lock": {"python-lock"}, "rlock": {"python-rlock"}, "acquire": {"python-lock"},
    "condition": {"python-lock", "python-rlock"}, "native": {"python-lock", "mutex"},
    "again": {"python-lock"}, "acquire-again": {"python-lock"}, "generator": {"python-lock"},
    "wrapper": {"python-lock"}, "join": {"python-lock", "join"},
    "logging": {"python-lock", "python-rlock"}, "import": {"import-lock", "join"},
    "exit-stack": {"python-lock"}, "finally": {"python-lock"}, "calls": {"python-lock"}}


def settle(target):
    target.wait_ready()
    target.wait_parked()
    return target


def stage(launch, *words, python=(sys.executable,), **popen_args):
    """Returns the target once all its threads are asleep."""
    return settle(launch([*python, "-S", "-Wignore", SCENES, *words], **popen_args))


def own_frames(thread):
    return [(frame["function"], frame["line"]) for frame in thread["frames"]
            if frame["language"] == "python" and frame["file"] == str(SCENES)]


def holders(lock):
    return [(holder["tid"], holder["evidence"]) for holder in lock["holders"]]


def check_cycles(snapshot, target):
    found = {frozenset(finding["threads"]): {snapshot.lock(it)["kind"] for it in finding["locks"]}
             for finding in snapshot.findings if finding["kind"] == "deadlock"}
    assert found == {frozenset(target.tids[role]): kinds for role, kinds in CYCLES.items()}
    assert len(snapshot.findings) == len(CYCLES)
    for role, evidence in ("lock", "inferred"), ("rlock", "read"):
        one, other = target.tids[role]
        assert holders(snapshot.awaited(one)) == [(other, evidence)]
        assert snapshot.thread(one)["name"] == role
        assert own_frames(snapshot.thread(one)) == [("take", LINES["take"]),
                                                    ("hold", LINES["hold"])]
    assert {lock["name"] for lock in snapshot.locks} >= {
        "first", "second", "Account.lock", "Wrapper.inner", "the import lock of plugin"}


class TestEveryPython:
    @pytest.fixture
    def python(self):
        return [sys.executable]

    @pytest.fixture
    def scene(self, launch, python):
        return functools.partial(stage, launch, python=python)

    def test_layout_is_as_in_the_headers(self, python):
        ask = "import sysconfig; print(sysconfig.get_path('include'))"
        include = subprocess.check_output([*python, "-c", ask], text=True).strip()
        how = Build(optimize="-O0", flags=("-w", f"-I{include}"))
        row = subprocess.check_output([build("python_layout.c", how)], text=True)
        table = (ROOT / "src/runtimes/cpython/layouts.def").read_text()
        assert "".join(row.split()).replace(",}", "}") in "".join(table.split())

    def test_opcodes_are_as_in_its_library(self, python):
        row = subprocess.check_output([*python, "-S", TARGETS / "python_opcodes.py"], text=True)
        assert row in (ROOT / "src/runtimes/cpython/opcodes.def").read_text()

    def test_cycles(self, scene, tmp_path):
        target = scene("cycles", tmp_path)
        check_cycles(judged(target), target)

    def test_a_lock_that_another_may_release_is_no_hang(self, scene):
        target = scene("lookalikes")
        snapshot = judged(target)
        assert not snapshot.hangs
        for role in "signal", "signal-in-block", "left", "lender":
            lock = snapshot.awaited(target.tid(role))
            assert (lock["kind"], lock["holders"]) == ("python-lock", []), role
        stalled = {tid for it in snapshot.findings for tid in [*it["threads"], it["root"]]}
        for role in "rescued", "timer", "watched", "timed":
            assert stalled >= set(target.tids[role]), role

    def test_idle_threads_and_their_frames(self, scene):
        target = scene("idle")
        snapshot = judged(target)
        assert snapshot.verdict == "clear"
        assert not [it for it in snapshot.warnings
                    if re.match(r"names are missing: \S*/python[\d.]* ", it)]
        kinds = {"event": "event", "queue": "queue", "simple-queue": "queue", "pool": "queue",
                 "condvar": "condvar", "semaphore": "semaphore"}
        assert {role: snapshot.awaited(target.tid(role))["kind"] for role in kinds} == kinds
        assert snapshot.awaited(target.tid("queue"))["name"] == "jobs"
        assert snapshot.thread(target.pid)["name"] == "MainThread"

        name = "a-name-that-is-longer-than-the-kernel's-名前"
        thread = snapshot.thread(target.tid(name))
        assert thread["name"] == name and thread["stack_complete"]
        assert own_frames(thread)[:4] == [("rest", LINES["rest"]), ("größe", LINES["callback"]),
                                          ("sort", LINES["sort"]), ("generate", LINES["generate"])]
        order = [frame["function"] if frame["language"] == "python" else "libc"
                 for frame in thread["frames"]
                 if frame["language"] == "python" or frame["module"].startswith("libc.so")]
        assert re.match(r"(libc )+rest größe (libc )+sort generate", " ".join(order))

    def test_stalls_name_their_roots(self, scene):
        target = scene("stalls")
        snapshot = judged(target)
        assert not snapshot.hangs
        roots = {tid: it["root"] for it in snapshot.findings for tid in it["threads"]}
        assert roots[target.tid("waiter")] == target.tid("sleeper")
        assert roots[target.tid("loop-waiter")] == target.tid("loop-holder")
        assert roots[target.tid("slot-waiter")] == target.tid("slot-holder")
        # One is in write(), and the other waits for the file's lock.
        assert any(holders(snapshot.awaited(one)) == [(other, "read")]
                   for one, other in (target.tids["writer"], target.tids["writer"][::-1]))

    def test_a_pool_waits_for_its_own_queue(self, scene):
        target = scene("own_pool")
        snapshot = judged(target)
        finding = snapshot.finding("deadlock")
        assert set(finding["threads"]) == set(target.tids["stuck"])
        assert {snapshot.lock(lock)["kind"] for lock in finding["locks"]} == {"future"}

    @pytest.mark.parametrize("kind", ["lock", "rlock"])
    def test_a_fork_leaves_a_lock_behind(self, scene, kind):
        target = scene("forked", kind)
        child = target.tid("child")
        wait_stuck(child, [child], checks=10)
        snapshot = judged(target)
        finding = snapshot.finding("orphaned")
        assert finding["threads"] == [child] and "fork" in finding["summary"]
        assert own_frames(snapshot.thread(child))[0] == ("take", LINES["take"])

    def test_a_thread_that_keeps_the_gil_is_the_root(self, launch, python):
        # A free-threaded build has a GIL when it is asked to.
        target = launch([*python, "-S", "-Xgil=1", SCENES, "runaway"])
        target.wait_ready()
        target.send("go")
        target.expect("matching")
        regex = target.tid("regex")
        schedstat = Path(f"/proc/{target.pid}/task/{regex}/schedstat")
        wait_until(lambda: int(schedstat.read_text().split()[0]) > 50e6, "it is matching")
        snapshot = dump(target, settle=None)
        stall = snapshot.finding("stall")
        assert stall["root"] == regex and snapshot.awaited(target.pid)["kind"] == "gil"
        assert f"validate (python_scenes.py:{LINES['match']})" in stall["summary"]
