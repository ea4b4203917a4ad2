"""Starts tests/targets/Scenes.java on a JDK, and reads what jstack says of it."""
import fcntl
import functools
import hashlib
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .compile import CACHE, TARGETS, Build, build
from .process import TIMEOUT, require

# For a core of 200 MB, and not of gigabytes.
SMALL_JVM = ["-Xmx16m", "-Xss256k", "-XX:ReservedCodeCacheSize=8m",
             "-XX:CompressedClassSpaceSize=8m"]


def system_jdk() -> Path:
    return Path(require("javac")).resolve().parents[1]


@functools.cache
def classes() -> Path:
    source = TARGETS / "Scenes.java"
    directory = CACHE / hashlib.sha256(source.read_bytes()).hexdigest()[:16]
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "finished").exists():
            subprocess.run([require("javac"), "-J-XX:TieredStopAtLevel=1", "--release", "11",
                            "-d", directory, source], check=True)
            (directory / "finished").touch()
    return directory


def java_command(jdk: Path, scenes: str, flags: Sequence[str] = ()) -> list[object]:
    library = build("scenes_jni.c", Build(flags=("-shared", "-fPIC")))
    # Only the program's methods are compiled, and at once: that is quick, and the same each time.
    return [jdk / "bin" / "java", "-XX:-UsePerfData", "-Xmx64m", "-Xbatch",
            "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Scenes*::*",
            "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", f"-Djni={library}", *flags,
            "-cp", classes(), "Scenes", *scenes.split()]


@dataclass
class JavaThread:
    name: str
    frames: list[tuple[str, str | None, int | None]] = field(default_factory=list)
    awaited: int | None = None  # the address of an object that it is to lock, or is parked on
    held: set[int] = field(default_factory=set)


def _read_thread(name: str, text: str) -> JavaThread:
    thread = JavaThread(name)
    for function, place in re.findall(r"^\tat (\S+)\((.*)\)$", text, re.M):
        file, _, line = place.rpartition("/")[2].partition(":")
        thread.frames.append((re.sub(r"/0x[0-9a-f]+", "", function),
                              file if line else None, int(line) if line else None))
    for verb, address in re.findall(r"^\t- ([a-z ()-]*)<(0x[0-9a-f]+)>", text, re.M):
        if verb in ("locked ", ""):
            thread.held.add(int(address, 16))
        elif not verb.startswith("waiting on"):
            thread.awaited = int(address, 16)
    # It lists the monitor that Object.wait has released.
    for address in re.findall(r"^\t- waiting (?:on|to re-lock in wait\(\)) <(0x\w+)>", text, re.M):
        thread.held.discard(int(address, 16))
    return thread


class Jstack:
    """A thread dump: its threads by tid, and its deadlocks as sets of names."""

    def __init__(self, jdk: Path, pid: int):
        try:
            text = subprocess.run(
                [jdk / "bin" / "jstack", "-J-XX:TieredStopAtLevel=1", "-J-Dfile.encoding=UTF-8",
                 "-l", str(pid)], check=True, capture_output=True, text=True, errors="replace",
                timeout=TIMEOUT).stdout
        finally:
            Path(f"/tmp/.java_pid{pid}").unlink(missing_ok=True)  # a killed JVM would leave it
        threads, *deadlocks = text.split("Found one Java-level deadlock:")
        self.threads = {int(tid, 0): _read_thread(name, body) for name, tid, body in re.findall(
            r'^"(.*)" #\d+ .* nid=(\w+) .*\n((?:(?!").*\n)*)', threads, re.M)}
        self.deadlocks = [set(re.findall(r'which is held by "(.*)"', each)) for each in deadlocks]
