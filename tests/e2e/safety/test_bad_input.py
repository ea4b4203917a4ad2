"""Damaged processes and planted files get a sensible answer, in bounded time and memory."""
import json
import os
import random
import re
import resource
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (CPU, LOCKWATCH, Build, Snapshot, build, dump, environment, functions,
                     wait_settled, wait_until)
from harness.terminal import KEY_BAR
from cores.test_cores import crash_site, take_core  # noqa: F401
from locks.test_openmp import KMP
from locks.test_tbb import PLAIN

MEMORY_MIB, CPU_SECONDS = 256, 20


def capped(*args):
    """Runs lockwatch. A cap on its address space would stop a sanitizer, so memory is measured."""
    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    def reap():
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        process.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return pid and usage

    env = environment()
    env["ASAN_OPTIONS"] = env.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=8"
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [LOCKWATCH, *map(str, args)], env=env, stdout=out,
            stderr=errors, stdin=subprocess.DEVNULL, preexec_fn=limit)
        try:
            usage = wait_until(reap, "lockwatch ends")
        finally:
            if process.returncode is None:
                process.kill()
                process.wait()
        out.seek(0)
        errors.seek(0)
        assert usage.ru_maxrss < MEMORY_MIB * 1024
        return subprocess.CompletedProcess(args, process.returncode, out.read(), errors.read())


def capped_dump(target, *options):
    return Snapshot(capped("dump", "-p", target.pid, "--json", "--settle", "0", *options))


class Memory:
    """A target's memory, to damage."""

    def __init__(self, target):
        self._proc = Path(f"/proc/{target.pid}")

    def read(self, address, size):
        with open(self._proc / "mem", "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, address)

    def write(self, address, data):
        with open(self._proc / "mem", "r+b", buffering=0) as file:
            os.pwrite(file.fileno(), data, address)

    def word(self, address):
        return struct.unpack("Q", self.read(address, 8))[0]

    def point(self, address, to):
        self.write(address, struct.pack("Q", to))

    def words(self, reach=1 << 18):
        """The address and value of each word near either end of a heap or a stack."""
        for first, last in re.findall(r"^(\w+)-(\w+) rw-p \w+ 00:00",
                                      (self._proc / "maps").read_text(), re.MULTILINE):
            start, end = int(first, 16), int(last, 16)
            for at in {start, max(start, end - reach)}:
                values = memoryview(self.read(at, min(reach, end - at))).cast("Q")
                yield from ((at + 8 * i, value) for i, value in enumerate(values) if value)


SMASHES = {
    "zeros": lambda words, sp, pc, chance: [0] * len(words),
    "noise": lambda words, sp, pc, chance: [chance.getrandbits(64) for _ in words],
    "shuffled": lambda words, sp, pc, chance: chance.sample(words, len(words)),
    "returns to itself": lambda words, sp, pc, chance: [pc] * len(words),
    # Frame pointers and the stack pointers in signal frames all lead back inwards.
    "loops": lambda words, sp, pc, chance: [sp if abs(word - sp) < 1 << 20 else word
                                            for word in words],
}


@pytest.mark.parametrize("smash", SMASHES)
@pytest.mark.parametrize("how", [Build(), Build("gcc", "-O0")])
def test_smashed_stacks(start, how, smash):
    target = start("stacks.c", "parked", how=how)
    memory, chance = Memory(target), random.Random(smash)
    victims = [tid for tid in target.threads() if tid != target.pid]
    for tid in victims:
        fields = Path(f"/proc/{target.pid}/task/{tid}/syscall").read_text().split()
        sp, pc = int(fields[-2], 16), int(fields[-1], 16)
        words = list(memoryview(memory.read(sp, 1024)).cast("Q"))
        memory.write(sp, struct.pack("128Q", *SMASHES[smash](words, sp, pc, chance)))
    for policy in ["none", "auto", "all"]:
        snapshot = capped_dump(target, "--stop", policy)
        assert not snapshot.hangs and "main" in functions(snapshot.thread(target.pid))
        for thread in map(snapshot.thread, victims):
            assert thread["state"] == "parked" and 1 <= len(thread["frames"]) <= 2048
            assert smash != "noise" or thread["stack_cut_reason"]


@pytest.mark.parametrize("count", [1, 32])
def test_a_deadlock_under_runaway_recursion(start, tmp_path, count):
    target = start("abyss.c", count, 100_000)
    snapshot = capped_dump(target)
    assert sorted(snapshot.finding("deadlock")["threads"]) == sorted(target.tids["diver"])
    for thread in map(snapshot.thread, target.tids["diver"]):
        assert functions(thread)[-1] == "descend" and "deep" in thread["stack_cut_reason"]
    text = capped("dump", "-p", target.pid, "--settle", "0")
    assert text.returncode == 3 and "DEADLOCK" in text.stdout
    recording = tmp_path / "deep.lw"
    assert capped("record", "-p", target.pid, "-d", "100ms", "--settle", "100ms",
                  "-o", recording).returncode == 3
    assert capped("report", recording, "-o", tmp_path / "deep.html").returncode == 3


def test_a_core_that_gives_every_thread_one_deep_stack(start, crash_site, take_core):  # noqa: F811
    target = start("abyss.c", 1, 3000, **crash_site)
    core = take_core(target, "gcore")
    data = bytearray(core.read_bytes())
    (table,) = struct.unpack_from("Q", data, 32)
    kind, start_of_notes, size = struct.unpack_from("I4xQ16xQ", data, table)
    assert kind == 4  # PT_NOTE
    notes = data[start_of_notes:start_of_notes + size]
    status = re.search(b"(?s)\5\0\0\0(....)\1\0\0\0CORE.{36}"
                       + re.escape(struct.pack("i", target.tid("diver"))), notes)
    head, rest = status[0][:-4], notes[status.end():][:struct.unpack("I", status[1])[0] - 36]
    notes += b"".join(head + struct.pack("i", 5_000_000 + i) + rest for i in range(3000))
    struct.pack_into("Q", data, table + 8, len(data))
    struct.pack_into("Q", data, table + 32, len(notes))
    core.write_bytes(data + notes)
    result = capped("dump", "--core", core)
    assert result.returncode == 3 and "more frames than it has room for" in result.stdout


if CPU == "x86_64":
    def test_a_maze_without_unwind_tables(start):
        target = start("maze.c", how=Build(stripped=True, frame_pointers=True))
        assert len(capped_dump(target).thread(target.tid("lost"))["frames"]) > 500


@pytest.mark.parametrize("knot", ["tail to itself", "tail to head", "head to itself",
                                  "waiter to itself"])
@pytest.mark.parametrize("name, links", [("queuing_mutex", [8]), ("queuing_rw_mutex", [16, 8])])
def test_a_cyclic_tbb_queue(start, name, links, knot):
    target = start("tbb_locks.cpp", "held", name, how=PLAIN)
    wait_settled(target.pid)
    memory, lock = Memory(target), target.locks["lock"]
    before = {memory.word(node + links[0]): node for node, value in memory.words()
              if value == lock}
    queue = [memory.word(lock) & ~1]
    while queue[0] in before:
        queue.insert(0, before.pop(queue[0]))
    assert len(queue) >= 3
    ends = {"head": queue[0], "waiter": queue[1], "tail": queue[-1]}
    source, _, goal = knot.split()
    for link in links:
        memory.point(ends[source] + link, ends.get(goal, ends[source]))

    snapshot = capped_dump(target, "--settle", "50ms")
    assert not snapshot.hangs
    assert {holder["tid"] for holder in snapshot.lock_at(lock)["holders"]} <= {target.tid("holder")}


def test_a_cyclic_libomp_queue(start):
    target = start("openmp.c", "contend", "lock", how=KMP, parked=False)
    wait_settled(target.pid)
    memory = Memory(target)
    # A queuing lock starts with its own address, and has the ids of its tail and head at 16.
    queues = [at for at, value in memory.words() if value == at and all(
        0 < id < 64 for id in struct.unpack("ii", memory.read(at + 16, 8)))]
    assert queues
    for at in queues:
        memory.write(at + 16, memory.read(at + 20, 4))
    snapshot = capped_dump(target, "--settle", "50ms")
    lock = snapshot.awaited(target.tids["waiter"][0])
    assert [holder["tid"] for holder in lock["holders"]] == target.tids["holder"]
    assert not snapshot.hangs


@pytest.mark.parametrize("how", [Build(), Build("musl-gcc", static=True)])
def test_a_cyclic_robust_list(start, how):
    target = start("locks.c", "mutex", "plain", "robust", how=how)
    (lock,) = target.locks.values()
    for link in [24, 32]:
        Memory(target).point(lock + link, lock + 32)
    snapshot = capped_dump(target, "--all-locks")
    assert [holder["tid"] for holder in snapshot.lock_at(lock)["holders"]] == target.tids["holder"]


def plant_fifo(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    os.mkfifo(path)


@pytest.fixture
def bank(launch, tmp_path, crash_site):  # noqa: F811
    """A deadlock in a stripped program of the test's own, which may be replaced."""
    program = Path(shutil.copy(build("bank.c", Build(stripped=True)), tmp_path))
    target = launch([program, "cycle", 2], **crash_site)
    target.wait_ready()
    target.wait_parked()
    return target


def test_fifos_for_debug_files(bank, tmp_path):
    saved, debug = tmp_path / "saved.json", tmp_path / "debug"
    before = dump(bank)
    saved.write_text(json.dumps(before.json))
    for module in before.json["processes"][0]["modules"]:
        id, name = module["build_id"] or "0000", module["name"]
        for path in [f".build-id/{id[:2]}/{id[2:]}.debug", name, f"{name}.debug", "../bank.debug"]:
            plant_fifo(debug / path)
    for source in [["-p", bank.pid], [saved]]:
        snapshot = Snapshot(capped("dump", *source, "--json", "--debug-dir", debug))
        assert snapshot.finding("deadlock")
        assert list(map(functions, snapshot.threads)) == list(map(functions, before.threads))


def test_a_fifo_for_a_module(bank, tmp_path, take_core):  # noqa: F811
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps(dump(bank).json))
    core = take_core(bank, "gcore")
    plant_fifo(tmp_path / "bank")
    for source in [["-p", bank.pid], [saved, "--debug-dir", tmp_path], ["--core", core]]:
        snapshot = Snapshot(capped("dump", *source, "--json"))
        assert snapshot.finding("deadlock")
    assert any("not a regular file" in warning for warning in snapshot.warnings)


def test_a_fifo_for_a_perf_map(start):
    target = start("generated.c")
    path = Path(f"/tmp/perf-{target.pid}.map")
    plant_fifo(path)
    try:
        snapshot = capped_dump(target)
    finally:
        path.unlink()
    assert "take" in functions(snapshot.thread(target.tid("waiter")))
    assert any(f"{path} is not a regular file" in warning for warning in snapshot.warnings)


@pytest.fixture
def public_path():
    """Root reads a saved file's source as nobody."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def test_a_fifo_for_a_source_file(start, terminal, public_path):
    saved, source = public_path / "saved.json", public_path / "bank.c"
    text = json.dumps(dump(start("bank.c", "cycle", 2)).json)
    saved.write_text(re.sub(r'[^"]*/bank\.c', str(source), text))
    terminal.resize(120, 70)
    source.write_text("a line of the source\n" * 999)
    source.chmod(0o644)
    terminal.run(LOCKWATCH, saved)
    terminal.wait_for("a line of the source")
    terminal.press("q")
    assert terminal.status() == 3

    plant_fifo(source)
    terminal.run(LOCKWATCH, saved)
    terminal.wait_for(KEY_BAR)
    terminal.wait_for(r"transfer.*bank\.c:\d+")
    terminal.press("q")
    assert terminal.status() == 3
