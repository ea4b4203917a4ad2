"""CPython's GIL. The matrix runs TestEveryVersion on other versions."""
import itertools
import re
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from harness import LOCKWATCH, TARGETS, Build, build, dump, wait_until
from harness.cpus import SYSCALLS
from harness.spinners import dump_settled
from harness.stepping import each_instruction, stop
from harness.terminal import Terminal

FUTEX = str(SYSCALLS["futex"])


@pytest.fixture
def interpreter():
    return [sys.executable]


@pytest.fixture
def embed():
    """embed(source) is the command for a program that has libpython inside it."""
    library = f"-l:{sysconfig.get_config_var('INSTSONAME')}"
    return lambda source: [build(source, Build(stripped=True, libraries=(library,)))]


def run(launch, python, scenario):
    target = launch([*python, "-S", TARGETS / "gil.py", scenario])
    target.wait_ready()
    return target


def system_call(target, tid):
    return Path(f"/proc/{target.pid}/task/{tid}/syscall").read_text().split()


def native_word(target):
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        memory.seek(target.locks["native"])
        return int.from_bytes(memory.read(4), sys.byteorder, signed=True)


def hang(launch, python, scenario):
    """Returns once the keeper has the GIL for good, and the main thread wants it."""
    target = run(launch, python, scenario)
    target.send("go")
    target.expect("keeping")
    if scenario == "long_call":
        wait_until(lambda: native_word(target) < 0, "the keeper spins")
    else:
        wait_until(lambda: system_call(target, target.tid("keeper"))[:2]
                   == [FUTEX, hex(target.locks["native"])], "the keeper waits for the mutex")
    wait_until(lambda: system_call(target, target.pid)[0] == FUTEX, "main waits for the GIL")
    return target


def check_gil(snapshot, target):
    gil = snapshot.awaited(target.pid)
    assert (gil["kind"], gil["name"]) == ("gil", "GIL")
    assert [(holder["tid"], holder["evidence"]) for holder in gil["holders"]] == [
        (target.tid("keeper"), "read")]


class TestEveryVersion:
    @pytest.fixture(params=["executable", "embedded"])
    def python(self, request, interpreter, embed):
        return interpreter if request.param == "executable" else embed("embedded_python.c")

    def test_lender_of_a_thread_state_is_not_accused(self, launch, embed):
        target = launch(embed("lent_state.c"))
        target.expect("keeping")
        target.wait_parked()
        target.send("wait")
        target.expect("thread")
        waiter = target.tid("waiter")
        wait_until(lambda: system_call(target, waiter)[0] == FUTEX, "it waits for the GIL")
        gil = dump(target, settle=None).awaited(waiter)
        assert (gil["kind"], gil["state"], gil["holders"]) == ("gil", "held", [])

    def test_deadlock_with_a_native_mutex(self, launch, python):
        target = hang(launch, python, "deadlock")
        snapshot = dump(target, settle=None)
        check_gil(snapshot, target)
        assert set(snapshot.finding("deadlock")["threads"]) == {target.pid, target.tid("keeper")}

    def test_waiter_is_known_between_its_naps(self, launch, python):
        target = hang(launch, python, "deadlock")
        stop(target)
        for _ in itertools.islice(each_instruction(target, target.pid), 0, None, 7):
            check_gil(dump(target), target)

    def test_long_call_is_a_stall(self, launch, python):
        target = hang(launch, python, "long_call")
        snapshot = dump(target, settle=None)
        check_gil(snapshot, target)
        (stall,) = snapshot.findings
        # The long call is a spin, which is the head of the chain if it is recognised.
        assert stall["kind"] == "stall" and target.pid in stall["threads"] + stall["queued"]

    def test_other_waits_are_idleness(self, launch, python):
        target = run(launch, python, "idle")
        target.wait_parked()
        snapshot = dump(target, settle=None)
        assert not snapshot.findings
        assert snapshot.awaited(target.tid("condvar"))["kind"] == "condvar"
        untimed, timed = map(snapshot.awaited, target.tids["lock"])
        assert untimed == timed
        kinds = snapshot.awaited(target.tid("event"))["kind"], timed["kind"]
        is_read = not any("older than 3.9" in entry["what"] for entry in snapshot.unseen)
        assert kinds == (("event", "python-lock") if is_read else ("semaphore", "semaphore"))


@pytest.mark.parametrize("policy", ["none", "all"])
def test_deadlock_in_other_stop_modes(launch, policy):
    target = hang(launch, [sys.executable], "deadlock")
    check_gil(snapshot := dump(target, f"--stop={policy}", settle=None), target)
    assert snapshot.finding("deadlock")


def test_deadlock_in_the_view(launch, tmp_path_factory):
    target = hang(launch, [sys.executable], "deadlock")
    terminal = Terminal(tmp_path_factory.mktemp("t"))
    try:
        terminal.run(LOCKWATCH, "-p", target.pid, "-d", "50ms")
        terminal.wait_for("DEADLOCK")
        assert re.search(rf"GIL .* {target.tid('keeper')} ", terminal.text())
    finally:
        terminal.close()


def test_unknown_version_has_no_holder(launch):
    if sys.version_info < (3, 11):
        pytest.skip("this Python does not export its version")
    target = hang(launch, [sys.executable], "future_version")
    snapshot = dump(target, settle=None)
    gil = snapshot.awaited(target.pid)
    assert (gil["kind"], gil["holders"], snapshot.hangs) == ("gil", [], [])
    assert "this version of Python" in gil["note"]


def test_threads_that_share_it_are_no_finding(launch):
    target = run(launch, [sys.executable], "busy")
    holders = set()
    for options in [[], ["--stop=none"], ["--stop=all"]]:
        for settle in ["0"] * 10 + [None] * 2:
            snapshot = dump(target, *options, settle=settle)
            assert not snapshot.findings
            holders |= {holder["tid"] for lock in snapshot.locks if lock["kind"] == "gil"
                        for holder in lock["holders"]}
    assert len(holders) > 1 and holders <= set(target.tids["busy"])


@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build("clang", "-O2", stripped=True)])
def test_cycle_through_a_static_guard(launch, how):
    library = f"-l:{sysconfig.get_config_var('INSTSONAME')}"
    target = launch([build("guard_and_gil.cpp", replace(how, libraries=(library,)))])
    target.wait_ready()
    snapshot = dump_settled(target, settle=None)
    finding = snapshot.finding("deadlock")
    assert set(finding["threads"]) == {target.tid("initialiser"), target.pid}
    assert {snapshot.lock(lock)["kind"] for lock in finding["locks"]} == {"gil", "static-guard"}
    assert finding["inferred"]
