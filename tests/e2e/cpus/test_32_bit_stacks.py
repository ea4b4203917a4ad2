"""A 64-bit lockwatch unwinds 32-bit x86 programs and their cores, and does them no harm."""
import dataclasses

import pytest

from cpus import cpu_checks
from harness import Build, Snapshot, build, dump, functions, lockwatch
from cores.test_cores import crash_site, essence, read, take_core  # noqa: F401
from safety.test_safety import finish, start_calls, settling  # noqa: F401

NARROW = Build(cpu="i386")
BUILDS = [dataclasses.replace(how, cpu="i386") for how in [
    Build("gcc", "-O0"), Build(), Build(static=True), Build("clang", stripped=True)]]


@pytest.mark.parametrize("how", BUILDS)
def test_parked_threads(start, how):
    cpu_checks.check_parked_stacks(start, how)


def test_code_without_unwind_tables(start):
    cpu_checks.check_without_tables(start, "i386")


def test_hard_stacks(start):
    cpu_checks.check_vdso(start, NARROW)
    cpu_checks.check_smashed_stack(start, NARROW)
    cpu_checks.check_handler_with_siginfo(start, NARROW)


@pytest.mark.parametrize("flags", [(), ("-D_TIME_BITS=64", "-D_FILE_OFFSET_BITS=64")])
def test_calls_are_named_before_and_after_a_restart(start, flags):
    cpu_checks.check_waits(start, Build(cpu="i386", flags=flags))


def test_no_call_fails(start_calls, tmp_path):  # noqa: F811
    cpu_checks.check_no_call_fails(start_calls(timeout_ms=1, work_us=300, how=NARROW), tmp_path)


def test_signals_still_end_calls(start, tmp_path):
    cpu_checks.check_signals_still_end_calls(start, NARROW, "plain", tmp_path)


@pytest.mark.parametrize("writer", ["kernel", "gcore"])
def test_core(start, crash_site, take_core, writer):  # noqa: F811
    target = start("bank.c", "cycle", 3, 2, how=NARROW, **crash_site)
    live = dump(target)
    core = read(take_core(target, writer))
    assert core.finding("deadlock") and essence(core) == essence(live)
    for thread in live.threads:
        assert functions(core.thread(thread["tid"])) == functions(thread)


@pytest.mark.parametrize("before, after", [(Build(), NARROW), (NARROW, Build())])
def test_exec_changes_the_word_size(start, before, after):
    target = start("restless.c", "late-exec", how=before)
    program = build("bank.c", after)
    with settling(target) as process:
        target.send(str(program))
        target.expect("ready")
        target.wait_parked()
        snapshot = Snapshot(finish(process))
    assert target.tid("teller-0") in snapshot.finding("deadlock")["threads"]
    assert snapshot.frame(target.tid("teller-0"), "transfer")["module"] == "bank"


def test_x32_is_refused(start):
    result = lockwatch("dump", "-p", start("entries.c", "x32", how=NARROW).pid)
    assert result.returncode == 1 and "is an x32 program" in result.stderr
