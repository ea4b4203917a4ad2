"""A core file, the kernel's or gcore's, gives what a live dump gives."""
import gzip
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import (TIMEOUT, Build, Snapshot, build, dump, environment, functions, lockwatch,
                     require, wait_settled)

each_writer = pytest.mark.parametrize("writer", ["kernel", "gcore"])


@pytest.fixture
def crash_site(tmp_path):
    """Arguments for start() or launch() that let the target dump core, with small stacks."""
    def set_limits():
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
    site = tmp_path / "cores"
    site.mkdir()
    yield {"cwd": site, "preexec_fn": set_limits, "env": os.environ | {"MALLOC_ARENA_MAX": "1"}}
    shutil.rmtree(site)


@pytest.fixture
def take_core(crash_site):
    def take(target, writer="kernel", pid=None):
        site = crash_site["cwd"]
        if writer == "gcore":
            subprocess.run([require("gcore"), "-o", site / "core", str(pid or target.pid)],
                           env=environment(), stdin=subprocess.DEVNULL, capture_output=True,
                           timeout=TIMEOUT, check=True)
        else:
            pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
            if pattern.startswith(("|", "@")) or "/" in pattern:
                pytest.skip(f"the kernel sends cores elsewhere: core_pattern is {pattern}")
            os.kill(target.pid, signal.SIGABRT)
            target.process.wait(TIMEOUT)
        (core,) = site.iterdir()
        return core
    return take


def read(core, *options):
    return Snapshot(lockwatch("dump", "--core", core, "--json", *options))


def essence(snapshot):
    """What a core and a live dump must agree on."""
    def lock(it):
        name = None if it["kind"] == "join" else it["name"]  # a core has no thread names
        return (it["kind"], name, it["state"],
                sorted((holder["tid"] or 0, holder["mode"], holder["evidence"])
                       for holder in it["holders"]),
                sorted(waiter["tid"] for waiter in it["waiters"]))
    return ({it["address"]: lock(it) for it in snapshot.locks if it["address"]},
            sorted((it["kind"], sorted(it["threads"])) for it in snapshot.hangs))


def segments(core):
    """The file offset, address and size of each PT_LOAD."""
    with open(core, "rb") as file:
        table, count = struct.unpack("<32xQ16xH", file.read(58))
        file.seek(table)
        rows = struct.iter_unpack("<I4xQQ8xQ16x", file.read(56 * count))
    return [row[1:] for row in rows if row[0] == 1]


@each_writer
@pytest.mark.parametrize("how", [Build(), Build("clang", "-O2", stripped=True), Build(static=True)])
def test_deadlock_has_the_same_locks_and_stacks(start, crash_site, take_core, writer, how):
    target = start("bank.c", "cycle", 3, 2, how=how, **crash_site)
    live = dump(target)
    core = read(take_core(target, writer))
    assert sorted(core.finding("deadlock")["threads"]) == sorted(
        target.tid(f"teller-{i}") for i in range(3))
    assert essence(core) == essence(live)
    for thread in live.threads:
        assert functions(core.thread(thread["tid"])) == functions(thread)
        assert core.thread(thread["tid"])["parked_s"] is None
    assert core.warnings == live.warnings


@pytest.mark.parametrize("writer, source, scenario, kind", [
    ("kernel", "hangs.c", "joining plain", "deadlock"),
    ("kernel", "hangs.c", "joining inherit", "deadlock"),
    ("kernel", "hangs.c", "joining stdio", "deadlock"),
    ("kernel", "hangs.c", "once plain", "deadlock"),
    ("kernel", "hangs.c", "abandoned plain,cancel", "orphaned"),
    ("gcore", "hangs.c", "abandoned rwlock,return", "orphaned"),
    ("kernel", "hangs.c", "abandoned robust", None),
    ("kernel", "hangs.c", "overwritten poisoned", "invalid-lock"),
    ("kernel", "hangs.c", "overwritten ownerless", "invalid-lock"),
    ("kernel", "hangs.c", "overwritten unmapped", "invalid-lock"),
    ("kernel", "hangs.c", "overwritten stdio", "invalid-lock"),
    ("kernel", "ownerless.c", "read-twice", "deadlock"),
    ("gcore", "ownerless.c", "read-twice", "deadlock"),
    ("kernel", "ownerless.c", "signal-in-localtime", "deadlock"),
    ("kernel", "reported.cpp", "condvar", "deadlock"),
    ("kernel", "reported.cpp", "idle", None),
    ("kernel", "bank.c", "queue 3", None),
    ("kernel", "bank.c", "timed-cycle 2", None),
    ("gcore", "bank.c", "timed-cycle 2", None),
])
def test_same_verdict(start, crash_site, take_core, writer, source, scenario, kind):
    target = start(source, *scenario.split(), **crash_site)
    live = dump(target, settle="60ms")
    dump(target, "--stop=all")  # turns a timed wait into restart_syscall
    target.wait_parked()
    core = read(take_core(target, writer))
    assert [finding["kind"] for finding in core.findings] == ([kind] if kind else [])
    assert essence(core) == essence(live) and core.locks


def test_semaphore_is_neither_deadlock_nor_clear(start, crash_site, take_core):
    """A core does not say which signals are caught, and a handler could post it."""
    target = start("reported.cpp", "semaphore", **crash_site)
    core = read(take_core(target, "kernel"))
    assert core.verdict == "undecided" and not core.findings


@each_writer
@pytest.mark.parametrize("scenario", ["spin-cycle", "mixed-cycle"])
def test_spinners_deadlock(start, crash_site, take_core, writer, scenario):
    target = start("ownerless.c", scenario, **crash_site)
    wait_settled(target.pid)
    finding = read(take_core(target, writer)).finding("deadlock")
    assert set(finding["threads"]) == {target.tid("left"), target.tid("right")}


def test_busy_program_has_no_hang(start, crash_site, take_core):
    for _ in range(5):
        core = take_core(start("ownerless.c", "orderly", **crash_site))
        assert read(core).findings == []
        core.unlink()


def test_lost_wake_up_is_only_suspected(start, crash_site, take_core):
    core = read(take_core(start("hangs.c", "lost", "plain", **crash_site)))
    assert core.findings == []
    assert any("a lost wake-up, unless" in warning for warning in core.warnings)


def test_lock_that_came_over_fork(start, crash_site, take_core):
    target = start("hangs.c", "forked", "plain", **crash_site)
    child = target.tid("child")
    wait_settled(child)
    finding = read(take_core(target, "gcore", child)).finding("orphaned")
    assert finding["threads"] == [child] and "over fork" in finding["summary"]


def test_gcore_from_outside_a_pid_namespace(launch, crash_site, take_core):
    unshare = [require("unshare"), "--user", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("namespaces are not allowed here")
    target = launch([*unshare, build("bank.c", Build()), "cycle", 2], **crash_site)
    target.wait_ready()
    pid = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    wait_settled(pid)
    live, core = dump(pid), read(take_core(target, "gcore", pid))
    assert live.hangs and essence(core) == essence(live)


def test_other_ways_to_ask(start, crash_site, take_core, tmp_path):
    target = start("bank.c", "cycle", 2, **crash_site)
    live = dump(target, "--all-locks")
    core = take_core(target)
    assert essence(read(core, "--all-locks")) == essence(live)
    followed = {it["name"]: it["state"] for it in read(core, "--lock", "accounts[3].lock").locks}
    assert followed["accounts[3].lock"] == "free"
    text = lockwatch("dump", core)
    assert text.returncode == 3 and "DEADLOCK" in text.stdout and "(null)" not in text.stdout
    lockwatch("dump", core, "--json", "-o", tmp_path / "saved.json")
    assert lockwatch("dump", tmp_path / "saved.json").stdout == text.stdout
    assert "overwrite" in lockwatch("dump", core, "-o", core).stderr
    assert "dump --core" in lockwatch("top", core).stderr


@each_writer
def test_program_that_moved_or_changed(launch, crash_site, take_core, tmp_path, writer):
    original, program = build("bank.c", Build()), tmp_path / "bank"
    shutil.copy(original, program)
    target = launch([program, "cycle", 2], **crash_site)
    target.wait_ready()
    target.wait_parked()
    core = take_core(target, writer)
    target.close()

    def names_and_warnings(*options):
        snapshot = read(core, *options)
        assert snapshot.finding("deadlock")
        named = "transfer" in functions(snapshot.thread(target.tid("teller-0")))
        return named, "\n".join(snapshot.warnings)

    program.unlink()
    named, warnings = names_and_warnings()
    assert not named and f"{program} (No such file" in warnings and "--exe" in warnings
    shutil.copy(build("bank.c", Build("gcc", "-O0")), program)
    named, warnings = names_and_warnings()
    assert not named and f"{program} (not used, because its build-id is" in warnings
    assert names_and_warnings("--exe", original) == (True, "")
    copy = tmp_path / "root" / program.relative_to("/")
    copy.parent.mkdir(parents=True)
    shutil.copy(original, copy)
    assert names_and_warnings("--sysroot", tmp_path / "root") == (True, "")


def test_truncated_core_yields_what_it_holds(start, crash_site, take_core):
    target = start("bank.c", "cycle", 2, **crash_site)
    core = take_core(target)
    offsets = [offset for offset, _, size in segments(core) if size]
    os.truncate(core, offsets[-2])
    assert read(core).finding("deadlock")
    for size in offsets[-2::-2]:
        os.truncate(core, size)
        snapshot = read(core)
        assert {finding["kind"] for finding in snapshot.findings} <= {"deadlock"}
        assert snapshot.thread(target.tid("teller-0"))
        assert any("truncated" in warning for warning in snapshot.warnings)
    os.truncate(core, 100)
    assert "cut short" in lockwatch("dump", core).stderr


def test_truncated_gcore(start, crash_site, take_core):
    core = take_core(start("bank.c", "cycle", 2, **crash_site), "gcore")
    data = core.read_bytes()
    os.truncate(core, data.rindex(b"GDB\0"))  # its last note, which describes the CPU
    snapshot = read(core)
    assert snapshot.finding("deadlock") and "truncated" in snapshot.warnings[0]
    os.truncate(core, data.rindex(b"ELIFCORE\0"))  # NT_FILE
    assert any("mapped files" in warning for warning in read(core).warnings)
    assert lockwatch("dump", core).stdout.startswith("Cannot tell whether there is a hang")
    os.truncate(core, len(data) // 2)
    result = lockwatch("dump", core)
    assert result.returncode == 1
    for words in [f"truncated to {len(data) // 2} of", "gcore writes it last", "dump it again"]:
        assert words in result.stderr


def test_damaged_headers_and_notes(start, crash_site, take_core):
    core = take_core(start("bank.c", "cycle", 2, **crash_site))
    chance = random.Random(1)
    with open(core, "r+b", buffering=0) as file:
        intact = file.read(5000)
        for _ in range(40):
            damaged = bytearray(intact)
            for at in chance.sample(range(24, len(intact), 4), 8):
                damaged[at:at + 4] = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(4)])
            os.pwrite(file.fileno(), damaged, 0)
            result = lockwatch("dump", "--core", core)
            assert result.stdout or result.stderr.startswith("lockwatch: ")
            assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr


def core_header(bits, machine):
    return (b"\x7fELF" + bytes([bits // 32, 1, 1]) + bytes(9)
            + struct.pack("<HH", 4, machine)).ljust(64, b"\0")


@pytest.mark.parametrize("content, message", [
    pytest.param(b"", "is empty", id="empty"),
    pytest.param(b"some text", "is not a core file", id="text"),
    pytest.param(gzip.compress(core_header(64, 62)), "gzip -dc", id="gzip"),
    pytest.param(b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "is damaged", id="zstd"),
    pytest.param(core_header(64, 22), "another CPU (64-bit s390", id="s390"),
    pytest.param(core_header(32, 40), "another CPU (32-bit ARM", id="arm"),
])
def test_file_that_will_not_do(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    result = lockwatch("dump", "--core", tmp_path / "file")
    assert result.returncode == 1 and message in result.stderr


# systemd writes lz4 in linked blocks of 256 KiB.
PACKERS = {"zstd": ["-1"], "lz4": ["-B5", "-BD"], "xz": ["-0"]}


def pack(packer, content):
    return subprocess.run([require(packer), "-c", *PACKERS[packer]], input=content,
                          capture_output=True, timeout=TIMEOUT, check=True).stdout


@pytest.mark.parametrize("packer", PACKERS)
def test_compressed_core(start, crash_site, take_core, tmp_path, packer):
    core = take_core(start("bank.c", "cycle", 3, 2, **crash_site))
    plain, content = read(core), core.read_bytes()
    packed, scratch = tmp_path / "any name", tmp_path / "scratch"
    scratch.mkdir()

    def given(data, *options, **run_args):
        packed.write_bytes(data)
        result = lockwatch("dump", *options, packed, "--json", env={"TMPDIR": str(scratch)},
                           **run_args)
        assert not list(scratch.iterdir())
        return result

    def refusal(data, **run_args):
        result = given(data, **run_args)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    whole = pack(packer, content)
    for options in [], ["--core"]:
        snapshot = Snapshot(given(whole, *options))
        assert snapshot.finding("deadlock")
        for part in "threads", "locks", "findings", "warnings":
            assert snapshot.json[part] == plain.json[part]
    assert "would overwrite a core file" in lockwatch("dump", core, "-o", packed).stderr
    for command in "top", "report":
        assert "is a core file; use 'lockwatch dump" in lockwatch(command, packed).stderr
    assert "one core at a time" in lockwatch("dump", core, packed).stderr

    # Streams may follow one another, so this cut leaves exactly the first half.
    half = len(content) // 2
    cut = Snapshot(given(pack(packer, content[:half]) + pack(packer, content[half:])[:30]))
    assert any("the core is truncated" in warning for warning in cut.warnings)
    assert cut.verdict != "clear"
    assert "is truncated" in refusal(whole[:30])
    assert "is damaged" in refusal(whole[:-2] + bytes([whole[-2] ^ 1]) + whole[-1:])
    assert "set TMPDIR" in refusal(
        whole, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))


def test_compressed_file_that_will_not_do(tmp_path):
    vast = bytearray(core_header(64, 62) + struct.pack("<I4xQ16xQ16x", 1, 4096, 64 << 30))
    struct.pack_into("<Q14xHH", vast, 32, 64, 56, 1)
    for content, message in (vast, "more than 64 GiB"), (b"some text", "is not a core file"):
        (tmp_path / "file").write_bytes(pack("zstd", content))
        result = lockwatch("dump", "--core", tmp_path / "file")
        assert result.returncode == 1 and message in result.stderr and "zstd -dc" in result.stderr


@pytest.mark.parametrize("arguments, message", [
    ("--exe a", "add --core"), ("--core a -p 1", "not both"), ("--core a b", "--exe b"),
    ("--core a --stop=all", "no effect"),
])
def test_usage(arguments, message):
    result = lockwatch("dump", *arguments.split())
    assert result.returncode == 2 and message in result.stderr
