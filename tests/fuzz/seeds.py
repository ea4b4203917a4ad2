"""Makes each harness's first inputs, from tests/samples, real targets and specimen.c."""
import contextlib
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import (MACHINE, ROOT, TARGETS, TIMEOUT, Build, Target, build, environment, lockwatch,
                     require, wait_settled)
from harness.conda import bare_python
from harness.cpus import CHOSEN_CPU, CPU, compiler_for
from harness.java import SMALL_JVM, java_command, system_jdk

SAMPLES = ROOT / "tests" / "samples"
Seeds = Iterator[bytes]


@dataclass(frozen=True)
class Scene:
    source: str
    words: str = ""
    how: Build = Build()
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        words = [Path(self.source).stem, self.words, self.how.compiler, self.how.cpu,
                 "bare" * self.how.stripped, *self.settings.values()]
        return re.sub(r"\W+", "-", " ".join(words).strip())

    def command(self) -> list[object]:
        if self.source.endswith(".py"):
            version = self.settings.get("PYTHON")
            python = bare_python(version) / "bin" / "python" if version else sys.executable
            return [python, "-S", TARGETS / self.source, self.words]
        if self.source.endswith(".java"):
            return java_command(system_jdk(), self.words, SMALL_JVM)
        shared = Build(flags=("-shared", "-fPIC"))
        library = [build("libxlsmp.c", shared)] if "xlsmp" in self.source else []
        return [build(self.source, self.how), *library, *self.words.split()]


def scenes() -> Iterator[Scene]:
    """At least one for each lock family that a core can show."""
    def each(source: str, scenarios: str, how: Build = Build()) -> Iterator[Scene]:
        return (Scene(source, words.strip(), how) for words in scenarios.split(","))

    def package(name: str) -> tuple[str, ...]:
        command = [require("pkg-config"), "--cflags", "--libs", name]
        return tuple(subprocess.check_output(command, text=True).split())

    common = ("mutex plain robust pi, mutex timed recursive, rwlock plain read write,"
              "rwlock plain write read, condvar plain, semaphore plain, mixed-cycle")
    musl, kmp = Build("musl-gcc", static=True), Build("clang", flags=("-fopenmp",),
                                                      libraries=("-latomic",))
    narrow = [Build(cpu="i386")] if CPU == "x86_64" else []
    for how in [Build(), musl, Build(static=True, stripped=True), *narrow]:
        yield from each("locks.c", common, how)
    yield from each("musl_waits.c", "cycle recursive, abandoned-mutex recursive, condvar broadcast,"
                    "barrier shared, once, join, stdio held, internal", musl)
    yield from each("libc_waits.c", "join plain, once plain, stdio stdout, loader-list,"
                    "barrier, destroy, setxid, aio, relock broadcast",
                    Build(stripped=True, libraries=("-ldl", "-lrt")))
    yield from each("hangs.c", "cycle inherit 2, abandoned inherit, overwritten stray")
    yield from each("ownerless.c", "signal-in-localtime, arena, read-twice, spin-cycle")
    yield Scene("cxx_waits.cpp", how=Build(flags=("-std=gnu++20",)))
    yield Scene("glib_locks.c", how=Build(libraries=package("glib-2.0")))
    yield Scene("abseil_locks.cpp", how=Build(libraries=(
        "-Wl,--start-group", *package("absl_synchronization"), "-Wl,--end-group")))
    yield Scene("rust_locks.rs", how=Build("/usr/bin/rustc", stripped=True))
    yield Scene("papi_locks.c", "cycle", Build(libraries=("-lpapi",)))
    if not CHOSEN_CPU:
        yield Scene("gil.py", "busy")
    yield Scene("xlsmp_user.c", "_xlsmpWSDoSetup_TPO _xlsmpGetSLock")
    yield from each("tbb_locks.cpp", "held queuing_mutex, read queuing_rw_mutex heap,"
                    "held queuing_rw_mutex, held mutex, read rw_mutex, held spin_rw_mutex, idle,"
                    "table", Build(libraries=("-ltbb",)))
    if narrow:
        yield Scene("tbb_locks.cpp", "read speculative_spin_rw_mutex",
                    Build(stripped=True, flags=("-mrtm",), libraries=("-ltbb",)))
    for how in [Build(flags=("-fopenmp",)), kmp]:
        yield from each("openmp.c", "contend nest, cycle named, barrier-cycle, taskwait, ordered,"
                        "nested", how)
    for kind in ["ticket", "futex"]:
        yield Scene("openmp.c", "contend lock", kmp, {"KMP_LOCK_KIND": kind})


@contextlib.contextmanager
def running(scene: Scene, directory: Path | str = "/") -> Iterator[Target]:
    limits = ["sh", "-c", 'ulimit -c "$(ulimit -Hc)"; ulimit -s 256; exec "$@"', "sh"]
    env = os.environ | {"MALLOC_ARENA_MAX": "1", "OMP_STACKSIZE": "256K"} | scene.settings
    with Target([*limits, *scene.command()], cwd=directory, env=env) as target:
        target.wait_ready()
        wait_settled(target.pid)
        yield target


def snapshot_of(target: Target, *options: str) -> str:
    return lockwatch("dump", "-p", target.pid, "--json", "--settle", "20ms", *options).stdout


def take_core(scene: Scene, core: Path) -> None:
    in_vm = CHOSEN_CPU == "aarch64"
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    with tempfile.TemporaryDirectory(dir=core.parents[1]) as site, running(scene, site) as target:
        if not in_vm and (pattern.startswith(("|", "@")) or "/" in pattern):
            subprocess.run([require("gcore"), str(target.pid)], cwd=site, env=environment(),
                           stdin=subprocess.DEVNULL, capture_output=True, check=True)
        else:
            MACHINE.kill(target.pid, signal.SIGABRT)
            target.process.wait(TIMEOUT)
        if in_vm:
            MACHINE.run(["true", Path(site) / "core"])  # which copies it out
            MACHINE.run(["rm", f"{site}/core"])
        shutil.move(next(Path(site).iterdir()), core)


def cores(work: Path, chosen: Iterable[Scene]) -> Seeds:
    (work / "cores").mkdir(parents=True, exist_ok=True)
    for scene in chosen:
        take_core(scene, work / "cores" / scene.name)
        yield scene.name.encode() + b"\n"


def locks(work: Path) -> Seeds:
    return cores(work, scenes())


def python_scenes() -> Iterator[Scene]:
    yield Scene("gil.py", "idle")
    # One version for each design of frames and of locks.
    for version in ["", "3.9", "3.14t"] if shutil.which("micromamba") else [""]:
        for words in "cycles", "lookalikes", "idle", "stalls":
            yield Scene("python_scenes.py", words, settings={"PYTHON": version})


def go_scenes() -> Iterator[Scene]:
    for source, words in [("go_waits.go", "hangs"), ("go_waits.go", "stalls"),
                          ("go_waits.go", "jam"), ("go_waits.go", "idle"),
                          ("go_and_c.go", "mixed"), ("go_and_c.go", "timer")]:
        yield Scene(source, words, Build(stripped=True), {"GOTRACEBACK": "crash"})


def java_scenes() -> Iterator[Scene]:
    for words, collector in [("monitors compiled classes jni notified joined", "Serial"),
                             ("locks writer readers signalled orphan idle", "Serial"),
                             ("locks compiled", "Shenandoah")]:
        yield Scene("Scenes.java", words, settings={"JDK_JAVA_OPTIONS": f"-XX:+Use{collector}GC"})


# One function for each runtime.
RUNTIME_SCENES = [
    go_scenes,
    java_scenes,
    python_scenes,
]


def runtimes(work: Path) -> Seeds:
    return cores(work, (scene for each in RUNTIME_SCENES for scene in each()))


SMALL_SCENES = [Scene("bank.c", "cycle 2"), Scene("ownerless.c", "read-twice"),
                Scene("ownerless.c", "spin-cycle"), Scene("hangs.c", "abandoned plain"),
                Scene("hangs.c", "chain"), Scene("locks.c", "condvar plain")]


def snapshot(_: Path) -> Seeds:
    sample = (SAMPLES / "snapshot-v1.json").read_text()
    yield sample.encode()
    yield f"```json\r\n{sample}```".encode("utf-16")
    for scene in SMALL_SCENES:
        with running(scene) as target:
            yield snapshot_of(target).encode()


def recording(work: Path) -> Seeds:
    yield (SAMPLES / "recording-v1.lw").read_bytes()
    path = work / "seed.lw"
    more = [Scene("ownerless.c", "inversion"), Scene("libc_waits.c", "barrier")]
    for scene in SMALL_SCENES + more:
        with running(scene) as target:
            lockwatch("record", "-p", target.pid, "-o", path, "--duration", "150ms")
        yield path.read_bytes()
        path.unlink()


def proc(_: Path) -> Seeds:
    with running(SMALL_SCENES[0]) as target:
        for name in ["stat", "status", "sched", "syscall", "maps", "fdinfo/0"]:
            with contextlib.suppress(FileNotFoundError):
                yield Path(f"/proc/{target.pid}/{name}").read_bytes()[:2000]


def perf_map(_: Path) -> Seeds:
    yield b"400000 40 LazyCompile:*main app.js:1\n400020 8 stub\r\n0x400100 0x10 void Pool.run()\n"


@dataclass(frozen=True)
class Cpu:
    compiler: Sequence[str]
    machine: int  # as in ELF
    word: str  # as in struct
    stack_pointer: int  # by their DWARF numbers
    frame_pointer: int
    call: bytes  # a pattern
    dumped: int  # registers in NT_PRSTATUS, and the places of three of them
    dumped_pc: int
    dumped_sp: int
    dumped_call: int
    futex: int
    thread_pointer_note: int


def cpus() -> dict[int, Cpu]:
    """By their numbers in fake_target.c."""
    native = os.uname().machine == "aarch64"
    arm = Cpu(["gcc" if native else "aarch64-linux-gnu-gcc", "-mno-outline-atomics"], 183, "Q", 31,
              29, rb"(?s)[\0\xff]{2}[\x94\x97]", 34, 32, 31, 8, 98, 0x401)
    return {2: arm} if native else {
        0: Cpu(["gcc"], 62, "Q", 7, 6, rb"(?s)\xe8..[\0\xff]{2}", 27, 16, 19, 15, 202, 0),
        1: Cpu(compiler_for("i386", "gcc"), 3, "I", 4, 5, rb"(?s)\xe8..[\0\xff]{2}", 17, 12, 15, 11,
               240, 0x200),
        2: arm}


def specimens(cpu: Cpu, work: Path, *variants: str) -> Iterator[bytes]:
    """Linked so that addresses are offsets in the file, with no padding between the segments."""
    for variant in variants:
        subprocess.run([*cpu.compiler, "-shared", "-fPIC", "-nostdlib", "-Wl,-Bsymbolic,--build-id",
                        "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16",
                        "-Wl,-z,common-page-size=16", *variant.split(), "-o", work / "specimen",
                        Path(__file__).with_name("specimen.c")], check=True)
        yield (work / "specimen").read_bytes()


def return_addresses(cpu: Cpu, program: bytes) -> list[int]:
    return [match.end() for match in re.finditer(cpu.call, program) if match.end() < 0x4000]


def fakes(work: Path, count: int, flags: int, *variants: str) -> Seeds:
    """See struct fake_header."""
    in_program, in_data, in_stack = 0x4000, 0x8000, 0xc000
    chance = random.Random(1)
    for number, cpu in cpus().items():
        for program in specimens(cpu, work, *variants):
            returns = [in_program + at for at in return_addresses(cpu, program)]
            for _ in range(count):
                registers = [chance.choice([in_data, in_data, 1]) for _ in range(32)]
                registers[cpu.stack_pointer] = in_stack + 0x100
                registers[cpu.frame_pointer] = in_stack + 0x120
                registers[30] = chance.choice(returns)
                pc = chance.choice(returns) - chance.choice([0, 4 * chance.randrange(24)])
                stack = [chance.choice([*returns, in_data, in_stack + 0x180]) for _ in range(64)]
                yield struct.pack("<4B116H", number, flags | chance.choice([0, 1, 5]), 0, 2, pc,
                                  in_data, 1, chance.choice([0, 0, 0x68]), *registers, *[1] * 16,
                                  *stack) + program


def unwind(work: Path) -> Seeds:
    return fakes(work, 8, 2, "-O2 -s", "-O0 -s", "-O2 -s -Wl,--no-eh-frame-hdr",
                 "-O1 -fno-asynchronous-unwind-tables -fno-unwind-tables")


def walk(work: Path) -> Seeds:
    return fakes(work, 30, 2, "-O2 -s", "-O0 -s")


def elf(work: Path) -> Seeds:
    return fakes(work, 1, 2, "-O2 -g", "-O0 -gdwarf-4 -gz -Wl,--hash-style=sysv", "-O2 -s")


def core_of(cpu: Cpu, program: bytes, chance: random.Random) -> bytes:
    """As the kernel writes one, for two threads in the program. It names no file that exists."""
    wide, size = cpu.word == "Q", struct.calcsize(cpu.word)
    program_at, stack_at = 0x400000, 0x600000

    def words(*values: int) -> bytes:
        return struct.pack(f"<{len(values)}{cpu.word}", *values)

    def note(kind: int, body: bytes, owner: bytes = b"CORE\0") -> bytes:
        return (struct.pack("<3I8s", len(owner), len(body), kind, owner)
                + body + bytes(-len(body) % 4))

    program += bytes(-len(program) % 4096)
    returns = [program_at + at for at in return_addresses(cpu, program)]
    notes = note(3, bytes(24 if wide else 12) + struct.pack("<4i96s", 7, 1, 7, 7, b"specimen"))
    notes += note(6, words(9, returns[0], 25, stack_at + 8, 33, 0, 0, 0))
    notes += note(0x46494c45, words(1, 4096, program_at, program_at + 0x2000, 0) + b"/fake/it\0")
    for tid in [7, 8]:
        registers = [chance.choice([0, stack_at, stack_at]) for _ in range(cpu.dumped)]
        registers[cpu.dumped_pc], registers[cpu.dumped_sp] = chance.choice(returns), stack_at + 64
        registers[cpu.dumped_call] = cpu.futex
        status = bytes(32 if wide else 24) + struct.pack("<i", tid)
        notes += note(1, status.ljust(112 if wide else 72, b"\0") + words(*registers, 0))
        notes += note(cpu.thread_pointer_note, words(stack_at, stack_at, 0, 0), b"LINUX\0")
    stack = words(2, 8, *(chance.choice([*returns, stack_at]) for _ in range(62)))

    header_size, entry_size = (64, 56) if wide else (52, 32)
    table, at = b"", header_size + 3 * entry_size
    parts = [(4, 0, 0, notes), (1, 5, program_at, program), (1, 6, stack_at, stack)]
    for kind, flags, address, part in parts:
        extent = words(at, address, 0, len(part), 0x2000)
        table += (struct.pack("<II", kind, flags) + extent if wide
                  else words(kind) + extent + words(flags)) + words(4)
        at += len(part)
    header = (struct.pack("<4s3B9xHHI", b"\x7fELF", size // 4, 1, 1, 4, cpu.machine, 1)
              + words(0, header_size, 0)
              + struct.pack("<I6H", 0, header_size, entry_size, 3, 0, 0, 0))
    return header + table + b"".join(part for *_, part in parts)


def core(work: Path) -> Seeds:
    chance = random.Random(1)
    for cpu in cpus().values():
        for program in specimens(cpu, work, "-O2 -s"):
            yield from (core_of(cpu, program, chance) for _ in range(4))


MAKERS: dict[str, Callable[[Path], Seeds]] = {
    "recording": recording, "snapshot": snapshot, "core": core, "proc": proc, "perf-map": perf_map,
    "elf": elf, "unwind": unwind, "walk": walk, "locks": locks, "runtimes": runtimes}
