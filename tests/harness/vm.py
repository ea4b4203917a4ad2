"""An emulated aarch64 machine without a network, booted on first use. tests/vm is its other end.

A Path in a command names the same file on both sides: it is copied in if it exists here, and
otherwise run() copies it out. LOCKWATCH_VM_MODEL chooses qemu's CPU model.
"""
import atexit
import contextlib
import enum
import itertools
import os
import shlex
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .cpus import CROSS, SYSROOT

Operation = enum.IntEnum(
    "Operation", "OPEN CLOSE READ WRITE READ_FILE LIST SPAWN WAIT KILL TRACE TRAP", start=0)
MAX_BYTES = 1 << 20
PATIENCE = 120  # seconds, for a boot or an answer
TURN = 0.1  # seconds that one thread may keep the agent waiting
# A server's CPU, with the single-instruction atomics of ARMv8.1.
MODEL = os.environ.get("LOCKWATCH_VM_MODEL", "neoverse-n1")


class Descriptor:
    def __init__(self, machine: "VirtualMachine", fd: int):
        self.machine, self.fd = machine, fd

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), MAX_BYTES):
            self.machine.call(Operation.WRITE, self.fd, data=data[start:start + MAX_BYTES])

    def read_all(self, timeout: float) -> bytes:
        parts = []
        while more := self.machine.call_patiently(Operation.READ, self.fd, timeout)[1]:
            parts.append(more)
        return b"".join(parts)

    def close(self) -> None:
        if self.fd >= 0:
            self.machine.call(Operation.CLOSE, self.fd)
        self.fd = -1


class Process:
    """As much of Popen as the tests use."""

    def __init__(self, machine: "VirtualMachine", script: str, niceness: int):
        self.machine = machine
        self.pid, ends = machine.call(Operation.SPAWN, niceness, data=script.encode())
        self.stdin, self.stdout = (Descriptor(machine, fd) for fd in struct.unpack("<ii", ends))
        self.returncode: int | None = None

    def wait(self, timeout: float) -> int:
        if self.returncode is None:
            status, _ = self.machine.call_patiently(Operation.WAIT, self.pid, timeout)
            self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def poll(self) -> int | None:
        with contextlib.suppress(TimeoutError):
            self.wait(0)
        return self.returncode


class VirtualMachine:
    def __init__(self, model: str = MODEL) -> None:
        self._model = model
        self._lock = threading.RLock()
        self._channel: socket.socket | None = None
        self._copied: dict[Path, int] = {}
        self._serial = itertools.count()
        atexit.register(self.power_off)

    def power_off(self) -> None:
        if self._channel:
            self._qemu.kill()
            self._qemu.wait()
            self._channel.close()
            self._console.close()
        self._channel = None
        self._copied.clear()

    def use_model(self, model: str) -> None:
        if model != self._model:
            self.power_off()
        self._model = model

    def spawn(self, command: Sequence[Any], env: Mapping[str, str] | None = None,
              cwd: Path | str = "/tmp", redirect: str = "", niceness: int = 19) -> Any:
        """A target is nice, or its spinners would leave lockwatch a small share of a slow CPU."""
        for word in command:
            if isinstance(word, Path) and word.is_file():
                self.copy_in(word)
        # What the host's environment has by itself means nothing in there.
        changed = [f"{name}={value}" for name, value in (env or {}).items()
                   if os.environ.get(name) != value]
        place = shlex.quote(str(cwd))
        return Process(self, "; ".join([
            f"[ -d {place} ] || mkdir -p {place}", f"cd {place}",
            f"export LANG=C.UTF-8 {shlex.join(changed)}",
            f"exec {shlex.join(map(str, command))} {redirect}"]), niceness)

    def run(self, command: Sequence[Any], timeout: float = PATIENCE,
            **spawn_args: Any) -> subprocess.CompletedProcess[str]:
        outputs = [word for word in command if isinstance(word, Path) and not word.exists()]
        if outputs:
            self.run(["mkdir", "-p", *(str(path.parent) for path in outputs)])
        errors = f"/tmp/stderr-{next(self._serial)}"
        process = self.spawn(command, redirect=f"2>{errors}", niceness=0, **spawn_args)
        process.stdin.close()
        with contextlib.closing(process.stdout):
            output = process.stdout.read_all(timeout)
        status = process.wait(timeout)
        for path in outputs:
            with contextlib.suppress(FileNotFoundError):
                self.copy_out(path)
        return subprocess.CompletedProcess(command, status, output.decode(),
                                           self.read(errors).decode())

    def receive(self, pipe: Any, timeout: float) -> bytes | None:
        try:
            return self.call_patiently(Operation.READ, pipe.fd, timeout)[1]
        except TimeoutError:
            return None

    def read(self, path: str) -> bytes:
        """The first MAX_BYTES of a file."""
        return self.call(Operation.READ_FILE, data=path.encode())[1]

    def listdir(self, path: str) -> list[str]:
        names = self.call(Operation.LIST, data=path.encode())[1].decode().split("\0")
        return [name for name in names if name not in ("", ".", "..")]

    def kill(self, pid: int, signal: int) -> None:
        self.call(Operation.KILL, pid, signal)

    def ptrace(self, request: int, tid: int) -> None:
        self.call(Operation.TRACE, request, tid)

    def await_trap(self, tid: int) -> int:
        return self.call(Operation.TRAP, tid)[0]

    def copy_in(self, path: Path) -> None:
        with self._lock:
            facts = path.stat()
            if self._copied.get(path) != facts.st_mtime_ns:
                self.run(["mkdir", "-p", str(path.parent)])
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                with self._open(path, flags, facts.st_mode & 0o777) as file:
                    file.write(path.read_bytes())
                self._copied[path] = facts.st_mtime_ns

    def copy_out(self, path: Path) -> None:
        with self._open(path, os.O_RDONLY) as file:
            path.write_bytes(file.read_all(PATIENCE))
        self._copied[path] = path.stat().st_mtime_ns

    def call(self, operation: Operation, first: int = 0, second: int = 0,
             data: bytes = b"") -> tuple[int, bytes]:
        with self._lock:
            channel = self._channel or self._boot()
            channel.sendall(struct.pack("<iiiI", operation, first, second, len(data)) + data)
            result, size = struct.unpack("<iI", self._take(channel, 8))
            answer = self._take(channel, size)
        if result < 0:
            raise OSError(-result, f"in the VM, {operation.name}: {os.strerror(-result)}")
        return result, answer

    def call_patiently(self, operation: Operation, first: int, timeout: float) -> tuple[int, bytes]:
        """Waits in short turns, so that other threads can use the agent meanwhile."""
        deadline = time.monotonic() + timeout
        while time.monotonic() + TURN < deadline:
            with contextlib.suppress(TimeoutError):
                return self.call(operation, first, int(TURN * 1000))
            time.sleep(0.001)
        return self.call(operation, first, 0)

    def _open(self, path: Path, flags: int, mode: int = 0) -> contextlib.closing[Descriptor]:
        fd, _ = self.call(Operation.OPEN, flags, mode, bytes(path))
        return contextlib.closing(Descriptor(self, fd))

    def _take(self, channel: socket.socket, size: int) -> bytes:
        data = bytearray()
        with contextlib.suppress(OSError):
            while len(data) < size and (more := channel.recv(size - len(data))):
                data += more
        if len(data) < size:
            self._console.seek(0)
            console = self._console.read().decode(errors="replace")
            self.power_off()
            raise AssertionError(f"the VM does not answer; its console shows:\n{console}")
        return bytes(data)

    def _boot(self) -> socket.socket:
        assert (CROSS / "initrd").exists(), "the VM is not built: run `make vm`"
        (kernel,) = SYSROOT.glob("boot/vmlinuz-*")
        self._channel, far_end = socket.socketpair()
        self._channel.settimeout(PATIENCE)
        self._console = tempfile.TemporaryFile()
        with far_end:
            self._qemu = subprocess.Popen(
                ["qemu-system-aarch64", "-M", "virt", "-cpu", self._model, "-smp", "2", "-m",
                 "2048", "-nodefaults", "-display", "none", "-serial", "stdio", "-nic", "none",
                 "-no-reboot", "-kernel", kernel, "-initrd", CROSS / "initrd",
                 "-append", "console=ttyAMA0 quiet panic=-1 mitigations=off cryptomgr.notests",
                 "-chardev", f"socket,id=agent,fd={far_end.fileno()}",
                 "-device", "virtio-serial-device", "-device", "virtserialport,chardev=agent"],
                pass_fds=[far_end.fileno()], stdin=subprocess.DEVNULL, stdout=self._console,
                stderr=subprocess.STDOUT)
        self._take(self._channel, 1)
        return self._channel
