"""The families of the corpus, and how to build the program of each."""
import functools
import subprocess
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from harness import Build, binutil, build
from harness.cpus import CHOSEN_CPU

HERE = Path(__file__).resolve().parent
LEVELS = ("O0", "O2", "O3-lto")
# On aarch64: calls to libgcc, which is the default; loops of ldxr and stxr; or single instructions.
ATOMICS = {"outline": (), "exclusive": ("-mno-outline-atomics",), "lse": ("-march=armv8.1-a",)}
# The families for which a CPU has no compiler or library here.
UNBUILT = {"i386": ("musl-*", "rust-*", "tbb-*", "libomp-*", "absl-mutex", "gmutex", "papi")}


@dataclass(frozen=True)
class Family:
    scenario: str
    source: str
    compilers: tuple[str, ...] = ("gcc", "clang")
    scenes_at_once: int = 7
    prefix: str = ""

    @property
    def name(self) -> str:
        return self.prefix + self.scenario


@dataclass(frozen=True)
class Variant:
    compiler: str
    level: str
    stripped: bool
    cpu: str = CHOSEN_CPU
    atomics: str = "outline"

    def __str__(self) -> str:
        return (f"{self.compiler}-{self.level}" + f"-{self.atomics}" * (self.cpu == "aarch64")
                + "-stripped" * self.stripped)


FAMILIES = [
    *(Family(name, "handmade.cpp") for name in (
        "test-and-set", "test-test-and-set", "cas-yield", "back-off", "bit-lock", "ticket",
        "spin-readers")),
    *(Family(f"tbb-{name}", "tbb.cpp") for name in (
        "spin", "spin-rw-writer", "spin-rw-readers", "queuing", "queuing-rw", "mutex",
        "rw-readers")),
    *(Family(name, "libraries.cpp") for name in (
        "pthread-spinlock", "pthread-readers", "shared-mutex-readers", "absl-mutex", "gmutex")),
    Family("papi", "libraries.cpp", scenes_at_once=1),
    *(Family(name, "openmp.cpp", (compiler,), 1 if name == "critical" else 7, prefix)
      for compiler, prefix in (("gcc", "libgomp-"), ("clang", "libomp-"))
      for name in ("lock", "nest-lock", "critical")),
    *(Family(name, "implicit.cpp", scenes_at_once=1) for name in (
        "static-guard", "malloc-arena", "libc-internal")),
    Family("musl-mutex", "musl.cpp", ("gcc",)),
    *(Family(f"rust-{name}", "rust.rs", ("rustc",)) for name in (
        "mutex", "rwlock-writer", "rwlock-readers")),
    Family("no-lock", "lookalikes.cpp", scenes_at_once=1),
]


def families(cpu: str = CHOSEN_CPU) -> list[Family]:
    return [family for family in FAMILIES
            if not any(fnmatch(family.name, pattern) for pattern in UNBUILT.get(cpu, ()))]


def variants(family: Family, cpu: str = CHOSEN_CPU) -> list[Variant]:
    return [Variant(compiler, level, stripped, cpu, atomics)
            for atomics in (ATOMICS if cpu == "aarch64" and "rustc" not in family.compilers
                            else ["outline"])
            for stripped in (False, True)
            for compiler in family.compilers for level in LEVELS]


@functools.cache
def libraries(source: str, cpu: str) -> tuple[str, ...]:
    if source == "libraries.cpp" and cpu != "i386":
        command = ["pkg-config", "--cflags", "--libs", "absl_synchronization", "glib-2.0"]
        return (*subprocess.check_output(command, text=True).split(), "-lpapi")
    return {"tbb.cpp": ("-ltbb",), "openmp.cpp": ("-fopenmp",)}.get(source, ())


def recipe(source: str, variant: Variant) -> Build:
    optimize, lto = f"-{variant.level[:2]}", variant.level.endswith("lto")
    if variant.compiler == "rustc":
        return Build("/usr/bin/rustc", optimize, flags=("-Clto",) * lto)
    flags = ("-flto",) * lto + ATOMICS[variant.atomics]
    if source == "musl.cpp":
        return Build("musl-gcc", optimize, flags=(*flags, "-fno-exceptions", "-fno-rtti",
                                                  "-fno-threadsafe-statics"))
    return Build(variant.compiler, optimize, flags=flags,
                 libraries=libraries(source, variant.cpu), cpu=variant.cpu)


def binary(family: Family, variant: Variant) -> Path:
    program = build(HERE / family.source, recipe(family.source, variant))
    copy = program.with_name(f"{program.name}-stripped")
    if variant.stripped and not copy.exists():
        with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
            partial = Path(scratch, copy.name)
            subprocess.run([binutil("strip"), "-o", partial, program], check=True)
            partial.rename(copy)
    return copy if variant.stripped else program
