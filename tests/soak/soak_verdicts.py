"""Takes snapshots of correct, busy programs of every lock family, under load. Any hang is false."""
import contextlib
import functools
import itertools
import os
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from figures import Figure
from harness import TARGETS, Build, Target, build, dump
from harness.tool import top
from programs import Variant, binary, families
from rig import POLICIES, scaled, semaphore_set

# A fresh lockwatch costs many times what one more snapshot does.
SNAPSHOTS, FRESH_DUMPS = 200_000, 4_000
SETTLES = ["0", "0", "10ms", "0", "0", "0", "30ms"]
# Each program's `top` runs: the option, which of its settle times, and the share of the snapshots.
RUNS = [("--stop=auto", 0, 0.3), ("--stop=auto", -1, 0.2), ("--sampler=ptrace", 0, 0.2),
        ("--sampler=ptrace", -1, 0.1), ("--stop=all", 0, 0.1), ("--stop=none", 0, 0.1)]
# Programs and load keep every CPU busy. As lockwatch's equals they would leave it too little time.
BEHIND_LOCKWATCH = ["nice", "-n", "10"]
AT_ONCE = 2  # more only lengthen the queues in which a thread waits to be stopped
# Stand-ins for the arguments that are made anew for each run.
SEMAPHORES, DIRECTORY = "{semaphores}", "{directory}"


@dataclass(frozen=True)
class Program:
    name: str
    kind: str  # that it waits for; "" for any lock
    binary: Callable[[], Path]
    arguments: Sequence[object]
    options: Sequence[str] = ()
    settles: Sequence[str] = tuple(SETTLES)
    first_word: str = "ready"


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
    own("brief-waits", "mutex", "brief_waits.c"),
    # A self-deadlock or an orphan need only outlast the settle time, so theirs is the default.
    *(replace(own(f"baton-{name}", "mutex", "handovers.c", name), settles=["0", "250ms"])
      for name in ("returning", "exiting", "coroutines")),
    own("goroutines", "mutex", "goroutines.go", "turns", "20ms"),
    *(own(f"turns-{name}", "spinlock", "spin_turns.cpp", name, "rested",
          how=Build(libraries=("-ltbb",))) for name in ("spin_rw_mutex", "pthread")),
    *(replace(own(f"{signal}-{wait}", kind, "alarms.c", wait, signal, f"{DIRECTORY}/lock"),
              first_word="child")
      for wait, signal, kind in [("child", "alarm", "child"), ("read", "timer", "pipe"),
                                 ("flock", "alarm", "file-lock")]),
    *(replace(own(f"{scene}-{channel}", kind, "channels.c", scene, channel, "healthy"),
              first_word="thread")
      for scene, channel, kind in [("both-write", "unix", "socket"), ("both-poll", "tcp", "poll"),
                                   ("both-write", "tcp", "socket"), ("left-open", "pipe", "child"),
                                   ("both-read", "unix", "socket")]),
    *(own(f"rescued-{scene}", kind, "standstills.cpp", scene, "rescuer")
      for scene, kind in [("own-queue", "future"), ("two-semaphores", "semaphore")]),
    *from_corpus(),
]
# For the end-to-end tests: one binary, and no family that they already keep busy.
QUICK = ("robust", "timed", "short-lived", "semaphore", "pipe", "sysv", "flock", "lockf-children",
         "processes-children")


@dataclass
class Score:
    dumps: int = 0
    snapshots: int = 0  # the dumps included
    contended: int = 0
    inferred: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    hangs: list[str] = field(default_factory=list)


@contextlib.contextmanager
def running(program: Program) -> Iterator[Target]:
    with semaphore_set() as semaphores, tempfile.TemporaryDirectory() as directory:
        words = [str(word).format(semaphores=semaphores, directory=directory)
                 for word in program.arguments]
        with Target([*BEHIND_LOCKWATCH, program.binary(), *words]) as target:
            target.expect(program.first_word)
            yield target


@contextlib.contextmanager
def cpu_load() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.enter_context(Target([*BEHIND_LOCKWATCH, "sh", "-c", "while :; do :; done"]))
        yield


def examine(program: Program, dumps: int, snapshots: int) -> Score:
    score = Score()
    with running(program) as target:
        serving = target.pid if program.first_word == "ready" else None  # waits for our commands
        for settle, policy in itertools.islice(
                zip(itertools.cycle(program.settles), itertools.cycle(POLICIES)), dumps):
            snapshot = dump(target, policy, *program.options, settle=settle)
            awaited = [lock for lock in snapshot.locks
                       if any(waiter["tid"] != serving for waiter in lock["waiters"])
                       or lock.get("waiting_coroutines")]
            score.dumps += 1
            score.kinds.update({lock["kind"] for lock in awaited})
            score.contended += any(lock["kind"] == program.kind if program.kind
                                   else lock["role"] == "lock" for lock in awaited)
            score.inferred += any(holder["evidence"] == "inferred"
                                  for lock in awaited for holder in lock["holders"])
            score.hangs += [f"dump {policy} --settle {settle}: {hang['summary']}"
                            for hang in snapshot.hangs]
        score.snapshots = score.dumps
        for policy, index, share in RUNS:
            settle = program.settles[index]
            reports = top(target, scaled(snapshots, share), policy, "--settle", settle,
                          *program.options)
            score.snapshots += reports.count
            score.hangs += [f"top {policy} --settle {settle}: {hang}" for hang in reports.hangs]
    return score


def figures(scale: float, programs: Sequence[Program] = PROGRAMS) -> Iterator[Figure]:
    dumps, snapshots = (scaled(count, scale / len(PROGRAMS))
                        for count in (FRESH_DUMPS, SNAPSHOTS - FRESH_DUMPS))
    total = Score()
    for program in programs:
        program.binary()  # before the load begins
    with cpu_load(), ThreadPoolExecutor(AT_ONCE) as pool:
        scores = pool.map(functools.partial(examine, dumps=dumps, snapshots=snapshots), programs)
        for program, score in zip(programs, scores):
            total.dumps += score.dumps
            total.snapshots += score.snapshots
            total.contended += score.contended
            total.inferred += score.inferred
            total.hangs += score.hangs
            kinds = ", ".join(f"{kind} {count}" for kind, count in score.kinds.most_common())
            # Few dumps may all miss the contention; fifty that do have tested nothing.
            yield not score.hangs and (score.contended > 0 or score.dumps < 50), (
                f"{program.name:21} {len(score.hangs)} hangs in {score.snapshots}; of "
                f"{score.dumps} dumps, {score.contended:2} contended, {score.inferred:2} with "
                f"inferred holders ({kinds})"
                + "".join(f"\n{textwrap.indent(hang, ' ' * 11)}" for hang in score.hangs[:3]))
    wanted = (dumps + snapshots) * len(programs)
    yield not total.hangs and total.contended > 0 and total.snapshots >= wanted, (
        f"{len(total.hangs)} hang findings in {total.snapshots:,} snapshots of {len(programs)} "
        f"programs (bar: 0); of the {total.dumps:,} from fresh dumps, {total.contended:,} showed "
        f"contention, and {total.inferred:,} inferred holders")
