"""Where targets and lockwatch run: on this host, or in vm.py, which has the same calls."""
import os
import select
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .cpus import CHOSEN_CPU
from .vm import VirtualMachine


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


MACHINE: Host | VirtualMachine = VirtualMachine() if CHOSEN_CPU == "aarch64" else Host()
