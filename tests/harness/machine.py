"""Where targets and lockwatch run: on this host, or in vm.py, which has the same calls."""
import ctypes
import os
import select
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .cpus import CHOSEN_CPU
from .vm import VirtualMachine

WAIT_FOR_THREADS = 0x40000000  # __WALL

_libc = ctypes.CDLL(None, use_errno=True)


class Host:
    def spawn(self, command: Sequence[Any], **popen_args: Any) -> Any:
        """Starts a session, with pipes for stdin and stdout."""
        return subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, start_new_session=True, **popen_args)

    def run(self, command: Sequence[Any], **run_args: Any) -> subprocess.CompletedProcess[str]:
        defaults: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                                    "encoding": "utf-8"}
        if "input" not in run_args:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run([str(word) for word in command], **defaults | run_args)

    def receive(self, pipe: Any, timeout: float) -> bytes | None:
        """What the pipe holds, or None if nothing came in time."""
        return os.read(pipe.fileno(), 65536) if select.select([pipe], [], [], timeout)[0] else None

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def listdir(self, path: str) -> list[str]:
        return os.listdir(path)

    def kill(self, pid: int, signal: int) -> None:
        os.kill(pid, signal)

    def ptrace(self, request: int, tid: int, data: int = 0) -> None:
        """A request that takes no address."""
        if _libc.ptrace(request, tid, None, ctypes.c_long(data)) != 0:
            raise OSError(ctypes.get_errno(), f"ptrace request {request:#x} on thread {tid}")

    def await_trap(self, tid: int) -> int:
        """A tracee's next wait status."""
        return os.waitpid(tid, WAIT_FOR_THREADS)[1]


MACHINE: Host | VirtualMachine = VirtualMachine() if CHOSEN_CPU == "aarch64" else Host()
