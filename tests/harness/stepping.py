"""Leaves a thread at each instruction of its code in turn, as a preemption might."""
import ctypes
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from .process import Target, wait_until

PTRACE_SINGLESTEP, PTRACE_DETACH, PTRACE_SEIZE = 9, 17, 0x4206
WAIT_FOR_THREADS = 0x40000000  # __WALL
LONGEST_LAP = 1000  # after so many steps to known places, the thread has been all round its loop

Place = tuple[str, ...]  # the stack pointer and the pc

_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request: int, tid: int) -> None:
    if _libc.ptrace(request, tid, None, None) != 0:
        raise OSError(ctypes.get_errno(), f"ptrace request {request:#x} on thread {tid}")


def _await_trap(tid: int) -> None:
    assert os.WIFSTOPPED(os.waitpid(tid, WAIT_FOR_THREADS)[1]), f"thread {tid} ended"


def stop(target: Target) -> None:
    """Stops the target as job control does, so that another tracer can still attach."""
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: all(target.state(tid) == "T" for tid in target.threads()), "it stops")


def each_instruction(target: Target, tid: int, seen: set[Place] | None = None) -> Iterator[Place]:
    """Steps one thread of a stopped target, and yields at each place that is not yet in `seen`."""
    seen = set() if seen is None else seen
    call = Path(f"/proc/{target.pid}/task/{tid}/syscall")
    while True:
        _ptrace(PTRACE_SEIZE, tid)
        try:
            _await_trap(tid)
            for _ in range(LONGEST_LAP):
                _ptrace(PTRACE_SINGLESTEP, tid)
                _await_trap(tid)
                if (place := tuple(call.read_text().split()[-2:])) not in seen:
                    break
            else:
                return
        finally:
            _ptrace(PTRACE_DETACH, tid)
            wait_until(lambda: target.state(tid) == "T", "the thread is back in its stop")
        seen.add(place)
        yield place
