"""Leaves a thread at each instruction of its code in turn, as a preemption might."""
import os
import signal
from collections.abc import Iterator

from .machine import MACHINE
from .process import Target, wait_until

PTRACE_SINGLESTEP, PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 9, 17, 0x4206, 0x4207
LONGEST_LAP = 1000  # after so many steps to known places, the thread has been all round its loop

Place = tuple[str, ...]  # the stack pointer and the pc


def _await_trap(tid: int) -> None:
    assert os.WIFSTOPPED(MACHINE.await_trap(tid)), f"thread {tid} ended"


def stop(target: Target) -> None:
    """Stops the target as job control does, so that another tracer can still attach."""
    MACHINE.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: all(target.state(tid) == "T" for tid in target.threads()), "it stops")


def each_instruction(target: Target, tid: int, seen: set[Place] | None = None) -> Iterator[Place]:
    """Steps one thread of a stopped target, and yields at each place that is not yet in `seen`."""
    seen = set() if seen is None else seen
    call = f"/proc/{target.pid}/task/{tid}/syscall"
    while True:
        MACHINE.ptrace(PTRACE_SEIZE, tid)
        try:
            _await_trap(tid)
            for _ in range(LONGEST_LAP):
                MACHINE.ptrace(PTRACE_SINGLESTEP, tid)
                _await_trap(tid)
                if (place := tuple(MACHINE.read(call).decode().split()[-2:])) not in seen:
                    break
            else:
                return
        finally:
            MACHINE.ptrace(PTRACE_DETACH, tid)
            wait_until(lambda: target.state(tid) == "T", "the thread is back in its stop")
        seen.add(place)
        yield place
