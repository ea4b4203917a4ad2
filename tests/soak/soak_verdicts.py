"""Dumps correct, busy programs of every lock family. Any hang finding is false."""
import contextlib
import functools
import itertools
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from figures import Figure
from harness import TARGETS, Build, build, dump
from programs import Variant, binary, families
from rig import POLICIES, scaled, semaphore_set, started

DUMPS = 10_000
SETTLES = ["0", "0", "10ms", "0", "0", "0", "30ms"]
# Stand-ins for the arguments that are made anew for each run.
SEMAPHORES, DIRECTORY = "{semaphores}", "{directory}"


@dataclass(frozen=True)
class Program:
    name: str
    kind: str  # that it waits for; "" for any lock
    binary: Callable[[], Path]
    arguments: Sequence[object]
    options: Sequence[str] = ()


def own(name: str, kind: str, source: str, *arguments: object, how: Build = Build()) -> Program:
    return Program(name, kind, functools.partial(build, source, how), arguments)


def from_corpus() -> Iterator[Program]:
    """Each source in two builds, one of them stripped, which its families take in turn."""
    for index, family in enumerate(families()):
        compiler = family.compilers[index % 2 % len(family.compilers)]
        variant = Variant(compiler, "O2", stripped=index % 2 == 1)
        if family.source in ("implicit.cpp", "lookalikes.cpp", "rust.rs") or (
                family.scenario == "critical"):
            continue  # no busy scene; programs below cover them
        yield Program(family.name, "", functools.partial(binary, family, variant),
                      [family.scenario, "busy"])


MUSL = Build("musl-gcc")
PROGRAMS = [
    *(own(f"orderly-{name}", kind, "orderly.c", name)
      for name, kind in [("mutex", "mutex"), ("pi", "mutex"), ("rwlock", "rwlock")]),
    *(own(name, "mutex", "busy.c", name)
      for name in ("recursive", "robust", "processes", "timed", "short-lived")),
    *(own(name, name, "busy.c", name) for name in ("condvar", "semaphore", "pipe", "once")),
    own("stdio", "", "busy.c", "stdio"),
    own("malloc-arena", "", "busy.c", "arena"),
    own("sysv", "sysv-semaphore", "busy.c", "sysv", SEMAPHORES),
    own("flock", "", "busy.c", "flock", DIRECTORY),
    *(replace(own(f"{name}-children", kind, "busy.c", name, DIRECTORY), options=["--children"])
      for name, kind in [("lockf", "file-lock"), ("processes", "mutex")]),
    replace(own("all-locks", "mutex", "busy.c", "robust"), options=["--all-locks"]),
    own("static-stripped", "mutex", "busy.c", "short-lived",
        how=Build(static=True, stripped=True)),
    *(own(f"32-bit-{name}", "mutex", "busy.c", name, how=Build(cpu="i386"))
      for name in ("robust", "timed") if os.uname().machine == "x86_64"),
    *(own(f"musl-{name}", name.replace("robust", "mutex"), "busy.c", name, how=MUSL)
      for name in ("robust", "condvar", "stdio", "once")),
    own("libc-mixture", "", "libc_waits.c", "busy"),
    own("spin-mixture", "", "ownerless.c", "orderly"),
    own("static-guard", "", "busy_cxx.cpp", "guard"),
    own("future", "future", "busy_cxx.cpp", "future"),
    own("libgomp-team", "omp-barrier", "openmp.c", "busy", how=Build(flags=("-fopenmp",))),
    own("libomp-team", "omp-barrier", "openmp.c", "busy",
        how=Build("clang", flags=("-fopenmp",), libraries=("-latomic",))),
    own("tbb-speculative", "", "tbb_locks.cpp", "busy", "speculative_spin_mutex",
        how=Build(flags=("-mrtm",), libraries=("-ltbb",))),
    own("rust", "", "rust_locks.rs", "busy", how=Build("/usr/bin/rustc")),
    Program("gil", "gil", lambda: Path(sys.executable), ["-S", TARGETS / "gil.py", "busy"]),
    *from_corpus(),
]
# For the end-to-end tests: one binary, and no family that they already keep busy.
QUICK = ("robust", "timed", "short-lived", "semaphore", "pipe", "sysv", "flock", "lockf-children",
         "processes-children")


@dataclass
class Score:
    dumps: int = 0
    contended: int = 0
    inferred: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    hangs: list[str] = field(default_factory=list)


def examine(program: Program, dumps: int) -> Score:
    score = Score()
    with contextlib.ExitStack() as stack:
        made: dict[object, object] = {SEMAPHORES: stack.enter_context(semaphore_set()),
                                      DIRECTORY: stack.enter_context(tempfile.TemporaryDirectory())}
        target = stack.enter_context(
            started(program.binary(), *(made.get(word, word) for word in program.arguments)))
        for settle, policy in itertools.islice(
                zip(itertools.cycle(SETTLES), itertools.cycle(POLICIES)), dumps):
            snapshot = dump(target, policy, *program.options, settle=settle)
            # The main thread waits for our commands.
            awaited = [lock for lock in snapshot.locks
                       if any(waiter["tid"] != target.pid for waiter in lock["waiters"])]
            score.dumps += 1
            score.kinds.update({lock["kind"] for lock in awaited})
            score.contended += any(lock["kind"] == program.kind if program.kind
                                   else lock["role"] == "lock" for lock in awaited)
            score.inferred += any(holder["evidence"] == "inferred"
                                  for lock in awaited for holder in lock["holders"])
            score.hangs += [f"{policy} --settle {settle}: {hang['summary']}"
                            for hang in snapshot.hangs]
    return score


def figures(scale: float, programs: Sequence[Program] = PROGRAMS) -> Iterator[Figure]:
    each = scaled(DUMPS // len(PROGRAMS) + 1, scale)
    total = Score()
    with ThreadPoolExecutor(2) as pool:
        for program, score in zip(programs, pool.map(examine, programs, itertools.repeat(each))):
            total.dumps += score.dumps
            total.contended += score.contended
            total.inferred += score.inferred
            total.hangs += score.hangs
            kinds = ", ".join(f"{kind} {count}" for kind, count in score.kinds.most_common())
            # Few dumps may all miss the contention; a hundred that do have tested nothing.
            yield not score.hangs and (score.contended > 0 or score.dumps < 100), (
                f"{program.name:21} {len(score.hangs)} hangs in {score.dumps}; {score.contended:3} "
                f"contended, {score.inferred:3} with inferred holders ({kinds})"
                + "".join(f"\n           {hang}" for hang in score.hangs[:3]))
    yield not total.hangs and total.contended > 0, (
        f"{len(total.hangs)} hang findings in {total.dumps:,} dumps of {len(programs)} programs "
        f"(bar: 0); {total.contended:,} showed contention, and {total.inferred:,} inferred holders")
