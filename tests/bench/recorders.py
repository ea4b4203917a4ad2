"""lockwatch and perf, each recording at 100 Hz, behind one interface that can pause them."""
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import LOCKWATCH, environment, require, wait_until

RATE_HZ = 100


class Recorder:
    """A context manager. It enters once sampling has begun."""
    name: str
    process: subprocess.Popen[str]
    samples = 0  # known once it has ended

    def __init__(self, pid: int, *options: str, prefix: Sequence[str] = ()) -> None:
        self.arguments = ["-p", str(pid), "-F", str(RATE_HZ), *options]
        self.prefix = prefix
        self.directory = tempfile.TemporaryDirectory()
        self.path = Path(self.directory.name) / "recording"

    def run(self, program: str, *options: str, pass_fds: Sequence[int] = ()) -> None:
        self.process = subprocess.Popen(
            [*self.prefix, program, "record", *self.arguments, *options, "-o", self.path],
            stderr=subprocess.PIPE, text=True, env=environment(libc_symbols=True),
            preexec_fn=os.setpgrp, pass_fds=pass_fds)

    def start(self) -> None:
        raise NotImplementedError

    def pause(self) -> None:
        raise NotImplementedError

    def resume(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> "Recorder":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self.directory:
            self.process.send_signal(signal.SIGINT)
            self.process.send_signal(signal.SIGCONT)
            messages = self.process.communicate()[1]
        written = re.search(r"(\d+) sample", messages)
        assert written, messages
        self.samples = int(written[1])


class Lockwatch(Recorder):
    name = "lockwatch"

    def start(self) -> None:
        self.run(str(LOCKWATCH))
        wait_until(lambda: self.path.exists() and self.path.stat().st_size, "the recording begins")

    def pause(self) -> None:
        self.process.send_signal(signal.SIGTSTP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)


class Perf(Recorder):
    name = "perf record --call-graph dwarf"

    def start(self) -> None:
        their_commands, self.commands = os.pipe()
        self.answers, their_answers = os.pipe()
        self.run(require("perf"), "--call-graph", "dwarf", "--no-buildid-cache",
                 f"--control=fd:{their_commands},{their_answers}",
                 pass_fds=[their_commands, their_answers])
        os.close(their_commands)
        os.close(their_answers)
        self.resume()

    def tell(self, command: bytes) -> None:
        os.write(self.commands, command)
        assert os.read(self.answers, 16).startswith(b"ack"), "perf has ended"

    def pause(self) -> None:
        self.tell(b"disable\n")

    def resume(self) -> None:
        self.tell(b"enable\n")

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        os.close(self.commands)
        os.close(self.answers)
