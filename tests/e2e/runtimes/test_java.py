"""HotSpot: Java's frames and locks, against the program's own account and against jstack."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import (TIMEOUT, Snapshot, Target, dump, environment, functions, lockwatch, require,
                     wait_until)
from harness.java import SMALL_JVM, Jstack, java_command, system_jdk
from harness.tool import top
from verdicts.test_real_programs import allow_any_tracer

CYCLES = {"monitors": "monitor", "locks": "lock", "writer": "write", "compiled": "compiled",
          "classes": "class", "jni": "jni", "notified": "notified", "signalled": "signalled",
          "joined": "join"}
EVERYTHING = " ".join([*CYCLES, "readers", "timed", "orphan", "sleeper", "idle"])
SLEEPER = "sleeper-with-a-long-name-\u00e9\U0001f4a4"


def wait_asleep(target):
    """Some wake every second, so they are not asked to stay asleep."""
    wait_until(lambda: all(target.state(tid) in "SX" for tid in 2 * target.threads()),
               "the JVM's threads are asleep")


def play(jdk, scenes, flags=(), settled=True, **popen_args):
    target = Target(java_command(jdk, scenes, flags), preexec_fn=allow_any_tracer, **popen_args)
    try:
        target.wait_ready()
        if settled:
            wait_asleep(target)
    except BaseException:
        target.close()
        raise
    return target


def pair(target, prefix):
    return target.tid(f"{prefix}-left"), target.tid(f"{prefix}-right")


def holders(snapshot, tid):
    return sorted(holder["tid"] for holder in snapshot.awaited(tid)["holders"])


def java_frames(thread):
    return [frame for frame in thread["frames"] if frame["language"] == "java"]


def places(thread):
    return [(frame["function"], frame["line"] and frame["file"], frame["line"])
            for frame in java_frames(thread)]


def cycles(snapshot):
    return sorted(sorted(finding["threads"]) for finding in snapshot.findings
                  if finding["kind"] == "deadlock")


def check_findings(target, snapshot):
    assert cycles(snapshot) == sorted(sorted(pair(target, each)) for each in CYCLES.values())
    orphaned = snapshot.finding("orphaned")
    assert orphaned["threads"] == [target.tid("heir")]
    assert "forgetful" in orphaned["summary"]
    assert holders(snapshot, target.tid("starved-writer")) == sorted(
        [target.tid("reader-1"), target.tid("reader-2")])
    assert holders(snapshot, target.tid("behind-sleeper")) == [target.tid(SLEEPER)]
    assert holders(snapshot, target.tid("timed-right")) == [target.tid("timed-left")]
    assert snapshot.thread(target.tid(SLEEPER))["name"] == SLEEPER


def check_against_jstack(target, snapshot, jstack, same_addresses):
    ours = {thread["tid"]: thread for thread in snapshot.threads}
    for name, tids in target.tids.items():
        for tid in set(tids) - set(target.tids["forgetful"]):
            theirs = jstack.threads[tid]
            assert ours[tid]["stack_complete"], name
            assert places(ours[tid]) == theirs.frames
            if theirs.awaited is None or name == "signalled-left":  # jstack shows its condition
                continue
            lock = snapshot.awaited(tid)
            assert not same_addresses or lock["address"] == hex(theirs.awaited), name
            owners = [holder["tid"] for holder in lock["holders"]
                      if holder["mode"] == "exclusive" and holder["tid"]]
            assert lock["role"] != "lock" or owners == [
                other for other, thread in jstack.threads.items() if theirs.awaited in thread.held]
    for tid, theirs in jstack.threads.items():
        assert tid not in ours or not theirs.name.isascii() or ours[tid]["name"] == theirs.name
    # jstack misses some of our cycles, and counts one that a timeout will break.
    found = [{ours[tid]["name"] for tid in cycle} for cycle in cycles(snapshot)]
    # With heavy monitors, JDK 17's names no members.
    assert len(jstack.deadlocks) >= 4
    assert [each for each in jstack.deadlocks if each and each not in found] == [
        {"timed-left", "timed-right"}]


def check_everything(jdk, flags):
    """The objects are read where they were made, and again once a collection has moved them and
    the compiled code has been discarded."""
    with play(jdk, EVERYTHING, flags) as target:
        snapshot = dump(target, settle="50ms")
        check_findings(target, snapshot)
        check_against_jstack(target, snapshot, Jstack(jdk, target.pid), "-XX:+UseZGC" not in flags)
        target.send("collect")
        target.expect("counters")
        wait_asleep(target)
        later = dump(target, settle="50ms")
        check_findings(target, later)
        for tid in pair(target, "compiled"):
            assert places(later.thread(tid)) == places(snapshot.thread(tid))


def check_idle(jdk, flags=()):
    with play(jdk, "idle", flags) as target:
        snapshot = dump(target, settle=None)
        assert (snapshot.verdict, snapshot.unseen) == ("clear", [])
        assert holders(snapshot, target.tid("joiner")) == [target.tid("object-waiter")]
        assert snapshot.awaited(target.tid("consumer"))["role"] == "event"
        assert snapshot.thread(target.tid("napper"))["waits_for"] is None
        assert not any("perf" in warning for warning in snapshot.warnings)


def cpu_ns(tid):
    return int(Path(f"/proc/{tid}/schedstat").read_text().split()[0])


def sleeps_untimed(tid):
    call = Path(f"/proc/{tid}/syscall").read_text().split()
    return call[0] == "202" and call[4] == "0x0"


def check_safepoint(jdk):
    flags = ["-XX:+UseSerialGC", "-XX:-UseCountedLoopSafepoints", "-XX:-TieredCompilation"]
    with Target(java_command(jdk, "safepoint", flags), preexec_fn=allow_any_tracer) as target:
        while not target.tids["counter"]:
            target.expect("thread")
        counter, bystander = target.tid("counter"), target.tid("bystander")
        wait_until(lambda: cpu_ns(counter) > 50e6, "the counter is well into its loop")
        target.send("collect")
        wait_until(lambda: sleeps_untimed(bystander), "the safepoint has begun")
        snapshot = dump(target, settle="200ms")
        (finding,) = snapshot.findings
        assert snapshot.awaited(bystander)["kind"] == "safepoint"
        assert finding["root"] == counter
        assert java_frames(snapshot.thread(finding["root"]))[0]["function"] == "Scenes.count"


def check_busy(jdk, flags=(), looks=100):
    with play(jdk, "busy collect", flags, settled=False) as target:
        reports = top(target, looks, "--settle", "0")
        assert (reports.count, reports.hangs) == (looks, [])
        assert "Scenes.transact" in reports.text


@pytest.fixture(scope="module")
def jdk():
    return system_jdk()


@pytest.mark.parametrize("flags", [
    "-XX:+UseG1GC",
    "-XX:+UseParallelGC -XX:-UseCompressedOops -XX:-UseCompressedClassPointers "
    "-XX:+UseBiasedLocking -XX:BiasedLockingStartupDelay=0",
    "-XX:+UseShenandoahGC -XX:+UseHeavyMonitors -XX:TieredStopAtLevel=1",
    "-XX:+UseZGC -Xmx2g -XX:-ZProactive",  # so that it collects only when asked
], ids=["g1", "parallel-wide-biased", "shenandoah-heavy-c1", "z"])
def test_every_kind_of_wait_agrees_with_jstack(jdk, flags):
    check_everything(jdk, ["-XX:+IgnoreUnrecognizedVMOptions", *flags.split()])


def test_an_idle_jvm_is_clear(jdk):
    check_idle(jdk)


def test_a_busy_jvm_whose_objects_move_has_no_hang(jdk):
    check_busy(jdk)


def test_the_thread_that_holds_up_a_safepoint(jdk):
    check_safepoint(jdk)


def test_a_pool_that_waits_for_itself_is_a_stall(jdk):
    with play(jdk, "starved") as target:
        finding = dump(target, settle=None).finding("stall")
        assert sorted(finding["threads"]) == sorted(
            [target.tid("pool-worker"), target.tid("client")])


def check_one_moment(target, seen, snapshot):
    """The waiter of a monitor wakes every second, so one reading may not prove all the cycles."""
    assert sorted(pair(target, "lock")) in cycles(seen) and len(cycles(seen)) > 1
    assert all(cycle in cycles(snapshot) for cycle in cycles(seen))
    for tid in target.tid("jni-right"), target.tid(SLEEPER):
        assert functions(seen.thread(tid)) == functions(snapshot.thread(tid))
        assert seen.thread(tid)["name"] == snapshot.thread(tid)["name"]


class TestOneJvm:
    @pytest.fixture(scope="class")
    def target(self, jdk):
        with play(jdk, "monitors locks fields compiled jni sleeper",
                  [*SMALL_JVM, "-XX:+UseSerialGC"],
                  env=os.environ | {"MALLOC_ARENA_MAX": "1"}) as target:
            yield target

    @pytest.fixture(scope="class")
    def snapshot(self, target):
        return dump(target, settle="50ms")

    def test_frames_stand_in_call_order(self, target, snapshot):
        names = functions(snapshot.thread(target.tid("jni-left")))
        order = [names.index(name) for name in (
            "Scenes.enter", "Java_Scenes_withMutex", "Scenes.withMutex", "java.lang.Thread.run")]
        assert order == sorted(order)
        assert snapshot.awaited(target.tid("jni-right"))["name"] == "db_mutex"

    def test_inlined_methods(self, target, snapshot):
        frames = java_frames(snapshot.thread(target.tid("compiled-left")))[:3]
        assert [(frame["function"], frame["inlined"]) for frame in frames] == [
            ("Scenes$Account.credit", True), ("Scenes$Account.receive", True),
            ("Scenes$Account.pay", False)]

    def test_locks_are_named(self, target, snapshot):
        names = [snapshot.awaited(target.tid(role))["name"] for role in (
            "monitor-left", "lock-right", "compiled-left", "lock-left")]
        assert names[:3] == ["Scenes.SECOND", "Scenes.LEDGER", "Scenes$Account"]
        assert names[3].startswith("ReentrantLock in Scenes.take (Scenes.java:")

    def test_locks_in_instance_fields_are_named(self, target, snapshot):
        assert [snapshot.awaited(tid)["name"] for tid in pair(target, "field")] == [
            "Scenes$Store.stock", "Scenes$Shop.till"]

    def test_text_marks_the_holding_frame_and_folds_the_jvms(self, target):
        text, full = (lockwatch("dump", "-p", target.pid, "--settle", "50ms", *options).stdout
                      for options in ([], ["--full"]))
        assert re.search(r"Scenes\.nest \(Scenes\.java:\d+\)\n +- holds Scenes\.FIRST", text)
        assert re.search(r"Account\.pay \(Scenes\.java:\d+\)\n +- holds Scenes\$Account@", text)
        assert "call_stub" in full and "call_stub" not in text

    @pytest.mark.parametrize("option", ["--stop=all", "--stop=none"])
    def test_other_stop_policies(self, target, snapshot, option):
        check_one_moment(target, dump(target, option, settle="50ms"), snapshot)

    def test_saved_files(self, target, snapshot, tmp_path):
        (tmp_path / "s.json").write_text(json.dumps(snapshot.json))
        assert lockwatch("record", "-p", target.pid, "-d", "300ms",
                         "-o", tmp_path / "r.lw").returncode == 3
        saved = Snapshot(lockwatch("dump", tmp_path / "s.json", "--json"))
        assert (saved.threads, cycles(saved)) == (snapshot.threads, cycles(snapshot))
        replay = lockwatch("top", tmp_path / "r.lw").stdout
        for words in "DEADLOCK", SLEEPER, "Scenes$Account.receive (Scenes.java:":
            assert words in replay

    def test_watch(self, target, tmp_path):
        assert lockwatch("watch", "-p", target.pid, "--once", "-o", tmp_path).returncode == 3
        (saved,) = tmp_path.glob("*.txt")
        assert "Scenes.LEDGER" in saved.read_text()

    def test_view(self, target, view, terminal):
        view(target)
        terminal.wait_for("DEADLOCK")
        terminal.wait_for(r"Scenes\.(FIRST|SECOND)")

    def test_core(self, target, snapshot, tmp_path):
        subprocess.run([require("gcore"), "-o", tmp_path / "core", str(target.pid)], check=True,
                       env=environment(), stdin=subprocess.DEVNULL, capture_output=True,
                       timeout=TIMEOUT)
        (core,) = tmp_path.iterdir()
        saved = Snapshot(lockwatch("dump", "--core", core, "--json"))
        core.unlink()
        check_one_moment(target, saved, snapshot)


def test_blame_goes_to_the_critical_sections(jdk, tmp_path):
    with play(jdk, "hot", settled=False) as target:
        assert lockwatch("record", "-p", target.pid, "-d", "1s",
                         "-o", tmp_path / "r.lw").returncode == 0
    rows = json.loads(lockwatch("report", tmp_path / "r.lw", "--group-by", "sync-obj,function",
                                "--format", "json").stdout)["rows"]
    for lock, waiting_in in [("Scenes.class", "Scenes.critical"),
                             ("Scenes.LEDGER", "Scenes.underLedger")]:
        its = [row for row in rows if row["sync_obj"] == lock]
        assert max(its, key=lambda row: row["wait_s"])["function"] == waiting_in
        assert "Scenes.nap" in [row["function"] for row in its if row["blame_s"]]


def test_an_unknown_jvm_is_undecided(jdk, tmp_path):
    """As a later JDK might, this one calls a field by another name."""
    for part in "bin", "lib", "lib/server":
        (tmp_path / part).mkdir()
        for entry in (jdk / part).iterdir():
            if entry.name in ("java", "libjli.so"):  # they find the rest from their real paths
                shutil.copy(entry, tmp_path / part)
            elif entry.name not in ("server", "libjvm.so"):
                (tmp_path / part / entry.name).symlink_to(entry)
    library = (jdk / "lib/server/libjvm.so").read_bytes()
    (tmp_path / "lib/server/libjvm.so").write_bytes(
        library.replace(b"_current_pending_monitor\0", b"_current_pending_MONITOR\0"))
    with play(tmp_path, "monitors") as target:
        snapshot = dump(target)
    (tmp_path / "lib/server/libjvm.so").unlink()
    assert snapshot.verdict == "undecided"
    assert any("_current_pending_monitor" in entry["what"] for entry in snapshot.unseen)
    thread = snapshot.thread(target.tid("monitor-left"))
    assert thread["frames"] and not java_frames(thread)
