"""Runs lockwatch one call at a time, so that a test can act in the narrowest of windows."""
import contextlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from harness import LOCKWATCH, TIMEOUT, build, environment
from rig import PLUGIN


class Step(NamedTuple):
    when: str  # "before" or "after"
    call: str  # "read", or ptrace's "seize", "interrupt", "detach" or "other"
    id: int
    result: int


def preloaded(**settings: int) -> dict[str, str]:
    """The environment for tests/targets/tripwire.c."""
    return {"LD_PRELOAD": str(build("tripwire.c", PLUGIN)),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
            **{f"TRIPWIRE_{name}": str(value) for name, value in settings.items()}}


def in_steps(act: Callable[[Step, int], None], *args: object) -> "subprocess.CompletedProcess[str]":
    """lockwatch waits while act has each step and its pid."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    env = environment() | preloaded(FD=theirs.fileno())
    command = [str(word) for word in (LOCKWATCH, *args)]
    with ours, tempfile.TemporaryFile("w+") as output, subprocess.Popen(
            command, env=env, pass_fds=[theirs.fileno()], stdout=output, stderr=subprocess.PIPE,
            text=True) as process:
        theirs.close()
        ours.settimeout(TIMEOUT)
        try:
            with contextlib.suppress(ConnectionError):  # act has killed it
                while words := ours.recv(64).decode().split():
                    act(Step(words[0], words[1], int(words[2]), int(words[3])), process.pid)
                    ours.send(b".")
            errors = process.communicate(timeout=TIMEOUT)[1]
        finally:
            process.kill()
        output.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, output.read(), errors)
