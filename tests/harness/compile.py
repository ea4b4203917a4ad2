"""Compiles the programs in tests/targets on demand, once for each content and command."""
import fcntl
import functools
import hashlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .cpus import CHOSEN_CPU, ROOT, compiler_for

TARGETS = ROOT / "tests" / "targets"
CACHE = Path(os.environ.get("LOCKWATCH_TARGET_CACHE", ROOT / "build" / "targets"))

# By the source's suffix: each toolchain's driver, and the flags that the language needs.
LANGUAGES: dict[str, tuple[dict[str, str], list[str]]] = {
    ".c": ({"gcc": "gcc", "clang": "clang"}, ["-std=gnu11", "-D_GNU_SOURCE", "-pthread"]),
    ".cpp": ({"gcc": "g++", "clang": "clang++"}, ["-std=gnu++17", "-pthread"]),
    ".f90": ({"gcc": "gfortran"}, []),
}


@dataclass(frozen=True)
class Build:
    """How to compile a target. The compiler is "gcc", "clang" or the path of a driver."""
    compiler: str = "gcc"
    optimize: str = "-O2"
    frame_pointers: bool = False
    stripped: bool = False
    static: bool = False
    flags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # after the source, such as "-ldl"
    cpu: str = CHOSEN_CPU  # "i386" for a 32-bit target on x86-64

    def __str__(self) -> str:
        traits = {"-fp": self.frame_pointers, "-stripped": self.stripped, "-static": self.static}
        traits[f"-{self.cpu}"] = self.cpu != CHOSEN_CPU
        words = [Path(self.compiler).name, self.optimize, *self.flags]
        return "".join(words + [trait for trait, present in traits.items() if present])

    def command(self, source: Path) -> list[str]:
        """All of it but the output."""
        if source.suffix == ".go":
            return self._go_command(source)
        if source.suffix == ".rs":
            return self._rust_command(source)
        drivers, language_flags = LANGUAGES[source.suffix]
        command = compiler_for(self.cpu, drivers.get(self.compiler, self.compiler))
        command += [*language_flags, self.optimize, "-s" if self.stripped else "-g", f"-I{TARGETS}"]
        if self.frame_pointers:
            command.append("-fno-omit-frame-pointer")
        if self.static:
            command.append("-static")
        return [*command, *self.flags, str(source), *self.libraries]

    def _go_command(self, source: Path) -> list[str]:
        """The compiler may be the path of a go."""
        driver = self.compiler if "/" in self.compiler else "go"
        uses_c = 'import "C"' in source.read_text()
        return ["env", f"CGO_ENABLED={uses_c:d}", "CC=gcc", driver, "build", "-buildvcs=false",
                *(["-ldflags=-s -w"] if self.stripped else []), *self.flags, str(source)]

    def _rust_command(self, source: Path) -> list[str]:
        """The compiler is the path of a rustc."""
        options = [f"opt-level={self.optimize.removeprefix('-O')}",
                   "strip=symbols" if self.stripped else "debuginfo=2"]
        if self.static:
            options.append("target-feature=+crt-static")
        return [*compiler_for(self.cpu, self.compiler), "--edition=2021",
                *(f"-C{option}" for option in options), *self.flags, str(source)]


# The spread that a test of anything the compiler affects should cover.
BUILDS = [
    Build("gcc", "-O0"),
    Build("gcc", "-O2"),
    Build("gcc", "-O2", frame_pointers=True),
    Build("gcc", "-O2", stripped=True),
    Build("gcc", "-O2", static=True),
    Build("clang", "-O0"),
    Build("clang", "-O2"),
    Build("clang", "-O2", stripped=True),
]


@functools.cache
def build(source: str | Path, how: Build = Build()) -> Path:
    """Returns the binary, named as its source is. A relative source is in tests/targets."""
    path = TARGETS / source
    command = how.command(path)
    key = hashlib.sha256(repr(command).encode())
    for part in [path, *sorted({TARGETS / "target.h", *path.parent.glob("*.h")})]:
        key.update(part.read_bytes())
    binary = CACHE / key.hexdigest()[:16] / path.stem
    binary.parent.mkdir(parents=True, exist_ok=True)
    with open(binary.parent / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest-xdist's workers share the cache
        if not binary.exists():
            partial = binary.with_suffix(".partial")
            modules = [f"-J{binary.parent}"] if path.suffix == ".f90" else []
            at = -1 if path.suffix == ".go" else len(command)  # go takes no flag after its source
            result = subprocess.run([*command[:at], *modules, "-o", partial, *command[at:]],
                                    capture_output=True, text=True)
            assert result.returncode == 0, f"{' '.join(command)}\n{result.stderr}"
            partial.rename(binary)
    return binary
