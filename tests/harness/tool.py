"""Runs lockwatch, and looks things up in its JSON."""
import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .cpus import CHOSEN_CPU, CROSS, ROOT
from .machine import MACHINE
from .process import TIMEOUT, Target

BUILD = CROSS if CHOSEN_CPU == "aarch64" else ROOT / "build"
LOCKWATCH = Path(os.environ.get("LOCKWATCH", BUILD / "lockwatch")).resolve()

Json = dict[str, Any]


def environment(libc_symbols: bool = False) -> dict[str, str]:
    """Lockwatch's environment: as on a production host, no debug files unless asked for."""
    env = {name: value for name, value in os.environ.items()
           if name not in ("DEBUGINFOD_URLS", "LOCKWATCH_DEBUG_PATH")}
    return env if libc_symbols else env | {"LOCKWATCH_DEBUG_PATH": ""}


def lockwatch(*args: object, libc_symbols: bool = False, env: Mapping[str, str] | None = None,
              prefix: Sequence[str] = (), **run_args: Any) -> subprocess.CompletedProcess[str]:
    """Runs lockwatch, under the prefix command if any. Fails if it crashes or hangs."""
    run_args.setdefault("timeout", TIMEOUT)
    result = MACHINE.run([*prefix, LOCKWATCH, *args],
                         env={**environment(libc_symbols), **(env or {})}, **run_args)
    assert result.returncode in (0, 1, 2, 3), f"status {result.returncode}\n{result.stderr}"
    return result


def functions(thread: Json) -> list[str | None]:
    """The function of each of a thread's frames, innermost first."""
    return [frame["function"] for frame in thread["frames"]]


class Snapshot:
    """The result of `dump --json`."""

    def __init__(self, result: subprocess.CompletedProcess[str]):
        assert result.returncode in (0, 3), f"status {result.returncode}\n{result.stderr}"
        self.status = result.returncode
        self.stderr = result.stderr
        self.json: Json = json.loads(result.stdout)
        self.threads: list[Json] = self.json["threads"]
        self.coroutines: list[Json] = self.json.get("coroutines", [])
        self.locks: list[Json] = self.json["locks"]
        self.findings: list[Json] = self.json["findings"]
        self.verdict: str = self.json.get("verdict", "")  # the first release has none
        self.unseen: list[Json] = self.json.get("unseen", [])
        self.warnings: list[str] = self.json["warnings"]
        self.hangs = [finding for finding in self.findings if finding["kind"] != "stall"]
        assert self.status == (3 if self.hangs else 0), self.findings

    def thread(self, tid: int) -> Json:
        return _only(self.threads, "tid", tid)

    def coroutine(self, its_id: int) -> Json:
        return _only(self.coroutines, "id", its_id)

    def lock(self, lock_id: str) -> Json:
        return _only(self.locks, "id", lock_id)

    def lock_at(self, address: int) -> Json:
        return _only(self.locks, "address", hex(address))

    def awaited(self, tid: int) -> Json:
        """The lock that a thread waits for."""
        thread = self.thread(tid)
        assert thread["waits_for"], f"thread {tid} waits for nothing, in {functions(thread)}"
        return self.lock(thread["waits_for"])

    def frame(self, tid: int, function: str) -> Json:
        return _only(self.thread(tid)["frames"], "function", function)

    def finding(self, kind: str) -> Json:
        return _only(self.findings, "kind", kind)


def _only(items: list[Json], key: str, value: object) -> Json:
    matches = [item for item in items if item[key] == value]
    assert len(matches) == 1, f"wanted one {key} {value!r} in {[item[key] for item in items]}"
    return matches[0]


def dump(target: Target | int, *args: object, settle: str | None = "0",
         **lockwatch_args: Any) -> Snapshot:
    """Runs `dump --json`. It takes one snapshot unless told a time; None is lockwatch's default."""
    pid = target if isinstance(target, int) else target.pid
    options = [] if settle is None else ["--settle", settle]
    return Snapshot(lockwatch("dump", "-p", pid, "--json", *options, *args, **lockwatch_args))


class Reports:
    """What `top` prints when it has no terminal: a report for each snapshot."""

    def __init__(self, result: subprocess.CompletedProcess[str]):
        assert result.returncode in (0, 3), f"status {result.returncode}\n{result.stderr}"
        self.text = result.stdout
        self.count = self.text.count("\nTaken ")
        self.hangs: list[str] = re.findall(
            r"^(?:DEADLOCK|ORPHANED|LOST WAKE-UP|INVALID LOCK)\b.*(?:\n .*)*", self.text, re.M)
        assert result.returncode == (3 if self.hangs else 0), self.hangs


def top(target: Target, count: int, *args: object) -> Reports:
    """One lockwatch takes that many snapshots, as fast as it can."""
    return Reports(lockwatch("top", "-p", target.pid, "-d", "1ms", "-n", count, *args,
                             timeout=TIMEOUT + count / 10))


def peak_bytes(*args: object, libc_symbols: bool = False) -> int:
    """lockwatch's largest RSS. A child of ours would start from this process's own."""
    result = lockwatch(*args, libc_symbols=libc_symbols, prefix=["/usr/bin/time", "-f", "%M"],
                       timeout=10 * TIMEOUT)
    assert result.returncode == 0, result.stderr
    return int(result.stderr.split()[-1]) << 10
