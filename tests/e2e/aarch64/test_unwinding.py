"""Stacks, stops and cores on aarch64."""
import signal
import struct
import subprocess

import pytest

from cpus import cpu_checks
from harness import (MACHINE, TIMEOUT, Build, Snapshot, build, dump, functions, lockwatch,
                     wait_until)
from harness.cpus import ROOT, SYSROOT
from harness.vm import MODEL
from cores.test_cores import essence

SIGNED = Build(flags=("-mbranch-protection=standard",))


# A stop only adds registers, so one build is enough to try both ways. The signed one does too.
@pytest.mark.parametrize("how, policies", [
    (Build("gcc", "-O0"), ["none"]), (Build(static=True), ["none", "all"]),
    (Build("clang", stripped=True), ["none"])], ids=["O0", "static", "clang-stripped"])
def test_parked_threads(start, how, policies):
    cpu_checks.check_parked_stacks(start, how, policies)


def test_code_without_unwind_tables(start):
    cpu_checks.check_without_tables(start, "aarch64")


def test_musl(start):
    how = Build("musl-gcc", flags=("-mno-outline-atomics", "-Wl,-z,stack-size=2097152"))
    cpu_checks.check_parked_stacks(start, how, ["auto"])


def test_hard_stacks(start):
    cpu_checks.check_vdso(start, Build())
    cpu_checks.check_smashed_stack(start, Build())
    cpu_checks.check_handler_with_siginfo(start, Build())


def test_calls_are_named_before_and_after_a_restart(start):
    cpu_checks.check_waits(start, Build())


def test_no_call_fails(start, tmp_path):
    target = start("fragile.c", "calls", "new", 1, 300)
    cpu_checks.check_no_call_fails(target, tmp_path, unmendable="semtimedop")


@pytest.mark.parametrize("stack", ["plain", "alternate"])
def test_signals_still_end_calls(start, tmp_path, stack):
    cpu_checks.check_signals_still_end_calls(start, Build(), stack, tmp_path)


def test_core_opens_there_and_here(launch, tmp_path):
    program, core = build("bank.c"), tmp_path / "core"
    target = launch(["sh", "-c", 'ulimit -c unlimited; ulimit -s 256; exec "$@"', "sh", program,
                     "cycle", 3], cwd=tmp_path, env={"MALLOC_ARENA_MAX": "1"})
    target.wait_ready()
    target.wait_parked()
    live = dump(target)
    MACHINE.kill(target.pid, signal.SIGABRT)
    target.process.wait(TIMEOUT)
    there = lockwatch("dump", "--json", "--core", core)  # which also copies it out
    here = subprocess.run([ROOT / "build" / "lockwatch", "dump", "--json", "--core", core,
                           "--sysroot", SYSROOT], capture_output=True, text=True)
    for snapshot in map(Snapshot, [there, here]):
        assert snapshot.finding("deadlock") and essence(snapshot) == essence(live)
        for thread in live.threads:
            assert functions(snapshot.thread(thread["tid"])) == functions(thread)


def test_32_bit_arm_is_refused(launch, tmp_path):
    base, size = 0x10000, 96
    header = struct.pack("<16sHHIIIIIHHH6x", b"\x7fELF\1\1\1", 2, 40, 1, base + 84, 52, 0,
                         0x5000000, 52, 32, 1)
    segment = struct.pack("<8I", 1, 0, base, base, size, size, 5, 4096)
    pause_forever = struct.pack("<3I", 0xe3a0701d, 0xef000000, 0xeafffffc)
    program = tmp_path / "old-arm"
    program.write_bytes(header + segment + pause_forever)
    program.chmod(0o755)
    target = launch([program])
    wait_until(lambda: target.status()["Name"] == "old-arm" and target.state() == "S", "it runs")
    result = lockwatch("dump", "-p", target.pid)
    assert result.returncode == 1 and "is a 32-bit ARM program" in result.stderr


@pytest.fixture
def pointer_authentication():
    MACHINE.use_model("max,pauth-impdef=on,sve=off")
    yield
    MACHINE.use_model(MODEL)


def test_signed_return_addresses(pointer_authentication, start):
    assert b" paca" in MACHINE.read("/proc/cpuinfo")
    cpu_checks.check_parked_stacks(start, SIGNED)
    target = start("entries.c", "waits", how=SIGNED)
    cpu_checks.check_waits_in(dump(target, "--stop=none"), target)
