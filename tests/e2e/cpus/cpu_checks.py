"""What must hold of stacks and stops on every CPU. Each CPU's tests call these."""
from collections.abc import Sequence
from typing import Any

from harness import Build, Snapshot, Target, dump, functions, lockwatch, wait_until
from safety.test_safety import tally
from stacks.test_stacks import DESCENT, ENDINGS, own_functions

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


def check_parked_stacks(start: Any, how: Build, policies: Sequence[str] = ("none", "all")) -> None:
    target = start("stacks.c", "parked", how=how)
    for policy in policies:
        snapshot = dump(target, f"--stop={policy}")
        # A 32-bit main realigns its stack, which only its unwind table can undo.
        assert snapshot.thread(target.pid)["stack_complete"] or how.flags == NO_TABLES
        for role, ending in ENDINGS.items():
            thread = snapshot.thread(target.tid(role))
            assert thread["stack_complete"], thread
            if how.stripped:
                own = [frame for frame in thread["frames"] if frame["module"] == "stacks"]
                assert len(own) == len(ending + DESCENT)
            else:
                assert own_functions(thread) == ending + DESCENT


def check_without_tables(start: Any, cpu: str) -> None:
    check_parked_stacks(start, Build(stripped=True, flags=NO_TABLES, cpu=cpu), ["all"])


def check_vdso(start: Any, how: Build) -> None:
    target = start("stacks.c", "running", "clock", how=how)

    def caught_in_vdso() -> bool:
        thread = dump(target).thread(target.tid("runner"))
        if "did not stop in time" in (thread["stack_cut_reason"] or ""):
            return False  # an emulated CPU can stall for longer than lockwatch waits
        assert own_functions(thread) == ["read_clock"] + DESCENT and thread["stack_complete"]
        return "vdso" in thread["frames"][0]["module"]

    wait_until(caught_in_vdso, "a sample lands in the vDSO")


def check_smashed_stack(start: Any, how: Build) -> None:
    target = start("stacks.c", "smashed", how=how)
    thread = dump(target).thread(target.tid("smashed"))
    assert own_functions(thread)[:2] == ["block", "smash"] and not thread["stack_complete"]


def check_waits_in(snapshot: Snapshot, target: Target) -> None:
    for role in ["in_recv", "in_sleep", "in_poll", "in_select", "in_timedlock", "in_futex"]:
        thread = snapshot.thread(target.tid(role))
        assert {role, "enter"} <= set(functions(thread)) and thread["stack_complete"], thread
    doing = {thread["name"] or "": thread["doing"] for thread in snapshot.threads}
    assert f"receiving from fd {target.lines['socket']}" in doing["in_recv"]
    assert doing["in_sleep"] == "sleeping"
    assert (doing["in_poll"], doing["in_select"]) == ("waiting in poll", "waiting in select")
    lock = snapshot.awaited(target.tid("in_timedlock"))
    assert [holder["tid"] for holder in lock["holders"]] == [target.pid]


def check_waits(start: Any, how: Build) -> None:
    """The stop in the middle turns the timed calls into restart_syscall."""
    target = start("entries.c", "waits", how=how)
    for policy in ["none", "all", "none"]:
        check_waits_in(dump(target, f"--stop={policy}"), target)
        target.wait_parked()


def check_handler_with_siginfo(start: Any, how: Build) -> None:
    target = start("entries.c", "interrupted", how=how)
    thread = dump(target, "--stop=none").thread(target.tid("waiter"))
    assert {"informed_handler", "wait_for_main"} <= set(functions(thread))
    assert thread["stack_complete"]


def stop_often(target: Target, seconds: int, scratch: Any) -> None:
    result = lockwatch("record", "-p", target.pid, "-d", f"{seconds}s", "-F", 500, "-o",
                       scratch / "stops.lw")
    assert result.returncode == 0, result.stderr


def check_no_call_fails(target: Target, scratch: Any, unmendable: str = "") -> None:
    """The thread in an unmendable call is left alone from the first time that it is seen there."""
    stop_often(target, 2, scratch)
    failures = tally(target, "failures")
    assert failures.pop(unmendable, 0) <= 1 and not any(failures.values()), failures
    assert all(tally(target, "timeouts").values())


def check_signals_still_end_calls(start: Any, how: Build, stack: str, scratch: Any) -> None:
    target = start("entries.c", "signals", stack, how=how)
    stop_often(target, 1, scratch)
    counters = target.counters()
    assert counters["handled"] and (counters["eaten"], counters["failed"]) == (0, 0)
