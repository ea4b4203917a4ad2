"""Runs a program up to a lock site, and steps it from there. x86-64 only.

The kernel takes ptrace requests only from the thread that traces, and lets go of every tracee when
that thread ends. So each Run lives in a thread of its own: see run_traced().
"""
import contextlib
import ctypes
import os
import signal
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from harness import Build, build

from sites import Site, sites_in

TRACEME, POKEUSER, CONT, SINGLESTEP, GETREGS, DETACH, SETOPTIONS = 0, 6, 7, 9, 12, 17, 0x4200
TRACE_CLONE = 8
OUR_THREADS = 0x60000000  # __WALL | __WNOTHREAD
REGISTERS = ("r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp "
             "ss fs_base gs_base ds es fs gs").split()
AT_ENTRY, BREAKPOINT = 9, b"\xcc"
LONGEST_RUN_S = 20

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long] * 4
Result = TypeVar("Result")


class Ended(Exception):
    """The program ended before it got that far."""


class Run:
    def __init__(self, command: Sequence[str], directory: Path):
        spare = build(Path(__file__).with_name("spare.c"), Build(flags=("-shared", "-fPIC")))
        theirs, self.orders = os.pipe()
        self.process = subprocess.Popen(
            command, cwd=directory, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, pass_fds=[theirs], start_new_session=True,
            env={"PATH": "/usr/bin:/usr/sbin", "HOME": str(directory), "LANG": "C.UTF-8",
                 "LD_PRELOAD": str(spare), "SPARE_FD": str(theirs)},
            preexec_fn=lambda: _libc.ptrace(TRACEME, 0, 0, 0))
        os.close(theirs)
        self.pid = self.tid = self.process.pid
        self.memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        self.bases: dict[str, int] = {}

    def read(self, address: int, size: int) -> int:
        return int.from_bytes(os.pread(self.memory, size, address), "little")

    def register(self, name: str) -> int:
        values = (ctypes.c_ulong * len(REGISTERS))()
        _libc.ptrace(GETREGS, self.tid, 0, ctypes.addressof(values))
        return int(values[REGISTERS.index(name)])

    def _next_trap(self, stepping: bool) -> int:
        """Lets every thread go on through its other stops."""
        while True:
            tid, status = os.waitpid(-1, OUR_THREADS)
            if not os.WIFSTOPPED(status):
                if tid == self.pid or (stepping and tid == self.tid):
                    raise Ended
                continue
            number, is_event = os.WSTOPSIG(status), status >> 16
            if number == signal.SIGTRAP and not is_event:
                return tid
            _libc.ptrace(SINGLESTEP if stepping and tid == self.tid else CONT, tid, 0,
                         0 if is_event or number == signal.SIGSTOP else number)

    def _hits(self, addresses: set[int]) -> Iterator[int]:
        """Yields each address once, with the thread that reached it stopped just before it."""
        covered = {address: os.pread(self.memory, 1, address) for address in addresses}
        for address in covered:
            os.pwrite(self.memory, BREAKPOINT, address)
        while True:
            _libc.ptrace(CONT, self.tid, 0, 0)
            self.tid = self._next_trap(stepping=False)
            address = self.register("rip") - 1
            _libc.ptrace(POKEUSER, self.tid, 8 * REGISTERS.index("rip"), address)
            if address in covered:
                os.pwrite(self.memory, covered.pop(address), address)
                yield address

    def load(self) -> None:
        """Runs to the entry point, by when the libraries are mapped and the spare thread runs."""
        self._next_trap(stepping=False)
        vector = struct.iter_unpack("QQ", Path(f"/proc/{self.pid}/auxv").read_bytes())
        next(self._hits({value for key, value in vector if key == AT_ENTRY}))
        _libc.ptrace(SETOPTIONS, self.pid, 0, TRACE_CLONE)
        lines = [line.split() for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines()]
        code = {fields[-1] for fields in lines if "x" in fields[1] and fields[-1][0] == "/"}
        for fields in lines:
            if fields[-1] in code:
                start = int(fields[0].split("-")[0], 16)
                is_fixed = self.read(start + 16, 2) == 2  # ET_EXEC
                self.bases.setdefault(fields[-1], 0 if is_fixed else start)

    def survey(self) -> list[Site]:
        """Runs to the end, and returns the sites that it reached."""
        sites = {base + site.offset: site
                 for module, base in self.bases.items() for site in sites_in(module)}
        reached = []
        with contextlib.suppress(Ended), self.limited():
            for address in self._hits(set(sites)):
                reached.append(sites[address])
        return reached

    def run_to(self, site: Site) -> int:
        """Returns the lock's address."""
        base = self.bases[site.module]
        next(self._hits({base + site.offset}))
        return (self.register(site.register) if site.register else base) + site.displacement

    def step(self) -> None:
        _libc.ptrace(SINGLESTEP, self.tid, 0, 0)
        # Another thread may have run into the breakpoint before it was removed.
        if self._next_trap(stepping=True) != self.tid:
            raise Ended

    def leave_stopped(self) -> None:
        """As job control does, so that lockwatch can attach."""
        _libc.ptrace(DETACH, self.tid, 0, signal.SIGSTOP)

    @contextlib.contextmanager
    def limited(self) -> Iterator[None]:
        timer = threading.Timer(LONGEST_RUN_S, os.kill, [self.pid, signal.SIGKILL])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.orders)
        os.close(self.memory)


@contextlib.contextmanager
def run_traced(command: Sequence[str], directory: Path,
               act: Callable[[Run], Result]) -> Iterator[tuple[Run, Result | None]]:
    """Gives what act() returned, or None if the program ended first. Nobody traces it by then."""
    runs = []

    def trace() -> Result | None:
        runs.append(Run(command, directory))
        with contextlib.suppress(Ended):
            runs[0].load()
            return act(runs[0])
        return None

    try:
        with ThreadPoolExecutor(1) as tracer:
            result = tracer.submit(trace).result()
        yield runs[0], result
    finally:
        for run in runs:
            run.end()
