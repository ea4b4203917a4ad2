"""The families of the corpus, and how to build the program of each."""
import functools
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import Build, binutil, build

HERE = Path(__file__).resolve().parent
LEVELS = ("O0", "O2", "O3-lto")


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

    def __str__(self) -> str:
        return f"{self.compiler}-{self.level}" + "-stripped" * self.stripped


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


def variants(family: Family) -> list[Variant]:
    return [Variant(compiler, level, stripped) for stripped in (False, True)
            for compiler in family.compilers for level in LEVELS]


@functools.cache
def libraries(source: str) -> tuple[str, ...]:
    if source == "libraries.cpp":
        command = ["pkg-config", "--cflags", "--libs", "absl_synchronization", "glib-2.0"]
        return (*subprocess.check_output(command, text=True).split(), "-lpapi")
    return {"tbb.cpp": ("-ltbb",), "openmp.cpp": ("-fopenmp",)}.get(source, ())


def recipe(source: str, variant: Variant) -> Build:
    optimize, lto = f"-{variant.level[:2]}", variant.level.endswith("lto")
    if variant.compiler == "rustc":
        return Build("/usr/bin/rustc", optimize, flags=("-Clto",) * lto)
    flags = ("-flto",) * lto
    if source == "musl.cpp":
        return Build("musl-gcc", optimize, flags=(*flags, "-fno-exceptions", "-fno-rtti",
                                                  "-fno-threadsafe-statics"))
    return Build(variant.compiler, optimize, flags=flags, libraries=libraries(source))


def binary(family: Family, variant: Variant) -> Path:
    program = build(HERE / family.source, recipe(family.source, variant))
    copy = program.with_name(f"{program.name}-stripped")
    if variant.stripped and not copy.exists():
        with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
            partial = Path(scratch, copy.name)
            subprocess.run([binutil("strip"), "-o", partial, program], check=True)
            partial.rename(copy)
    return copy if variant.stripped else program
