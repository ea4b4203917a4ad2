"""Dumps and records targets that change, stop or freeze meanwhile."""
import contextlib
import itertools
import os
import random
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from figures import Figure
from harness import Snapshot, Target, build, lockwatch, wait_until
from rig import (PLUGIN, POLICIES, await_progress, end, held, in_background, record, scaled,
                 started)

STORMS = {"thread-churn": "threads start and end", "relay": "no thread lasts",
          "fork-churn": "fork and posix_spawn", "exec-churn": "exec, by any thread",
          "dlopen-churn": "dlopen and dlclose", "vfork": "a vfork parent"}
MUTE = ("relay", "exec-churn")  # these answer no question, and have no lasting lock
# For each version of cgroups: the file that freezes one, and what to write there.
FREEZERS = {"cgroup2": ("cgroup.freeze", "1", "0"), "cgroup": ("freezer.state", "FROZEN", "THAWED")}


class Ordeal:
    """Samples one target, and keeps the score."""

    def __init__(self, target: Target, lasting_lock: bool = False):
        self.target, self.lasting_lock = target, lasting_lock
        self.dumps = self.samples = 0
        self.longest_s = 0.0
        self.faults: list[str] = []
        self.cases = itertools.cycle(itertools.product(["0", "20ms", "0"], POLICIES))

    def dump(self) -> None:
        settle, policy = next(self.cases)
        start = time.monotonic()
        result = lockwatch("dump", "-p", self.target.pid, "--json", "--settle", settle, policy)
        self.longest_s = max(self.longest_s, time.monotonic() - start)
        self.dumps += 1
        if result.returncode == 1:
            self.faults.append(f"{policy}: {result.stderr.strip()}")
            return
        snapshot = Snapshot(result)
        self.faults += [f"{policy}: {hang['summary']}" for hang in snapshot.hangs]
        # SIGCHLD can wake the waiter for a moment.
        if self.lasting_lock and snapshot.thread(self.target.tid("waiter"))["state"] != "running":
            lock = snapshot.awaited(self.target.tid("waiter"))
            if [holder["tid"] for holder in lock["holders"]] != self.target.tids["holder"]:
                self.faults.append(f"{policy}: the holders are {lock['holders']}")

    def dump_and_record(self, scale: float, *options: str) -> None:
        for _ in range(len(POLICIES) * scaled(20, scale)):
            self.dump()
        for policy in POLICIES[:-1]:
            profile = record(self.target.pid, max(0.1, scale), policy, *options)
            self.samples += profile["samples"]
            self.faults += [f"record {policy}: {finding['summary']}"
                            for finding in profile["findings"] if finding["kind"] != "stall"]

    def figure(self, title: str) -> Figure:
        if self.target.process.poll() is not None:
            self.faults.append(f"the target ended, with status {self.target.process.returncode}")
        elif held(self.target):
            self.faults.append("a thread was left stopped or traced")
        return not self.faults, (
            f"{title}: {self.dumps} dumps and {self.samples:,} samples, {len(self.faults)} faults "
            f"(bar: 0); the longest dump took {self.longest_s:.2f} s"
            + "".join(f"\n           {fault}" for fault in self.faults[:3]))


def storm(scenario: str, scale: float) -> Figure:
    with started(build("restless.c"), scenario, build("restless_plugin.c", PLUGIN)) as target:
        ordeal = Ordeal(target, scenario not in MUTE)
        if ordeal.lasting_lock:
            wait_until(lambda: target.state(target.tid("waiter")) == "S", "the waiter has parked")
        ordeal.dump_and_record(scale, *["--children"] * (scenario == "fork-churn"))
        if scenario not in (*MUTE, "vfork"):
            await_progress(target)
        return ordeal.figure(STORMS[scenario])


@contextlib.contextmanager
def flickering(pause: Callable[[], object], resume: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def flicker() -> None:
        chance = random.Random(0)
        while not done.wait(chance.uniform(0, 0.01)):
            pause()
            done.wait(chance.uniform(0, 0.01))
            resume()

    thread = threading.Thread(target=flicker)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def paused(ordeal: Ordeal, scale: float, pause: Callable[[], object],
           resume: Callable[[], object], is_paused: Callable[[], bool]) -> None:
    """Each pause catches the locks at some moment, perhaps between an unlock and its wake-up."""
    for _ in range(len(POLICIES) * scaled(20, scale)):
        pause()
        wait_until(is_paused, "the target has paused")
        ordeal.dump()
        wait_until(is_paused, "the target is still paused")
        resume()
        await_progress(ordeal.target)
    with flickering(pause, resume):
        ordeal.dump_and_record(scale)
    await_progress(ordeal.target)


def job_control(scale: float) -> Figure:
    with started(build("orderly.c")) as target:
        ordeal = Ordeal(target)
        paused(ordeal, scale, lambda: os.kill(target.pid, signal.SIGSTOP),
               lambda: os.kill(target.pid, signal.SIGCONT),
               lambda: all(target.state(tid) == "T" for tid in target.threads()))
        return ordeal.figure("job control")


def freezer_root(version: str) -> str | None:
    """Where we may make a cgroup that can be frozen."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, path, kind, options = line.split()[:4]
        if kind == version and (kind == "cgroup2" or "freezer" in options.split(",")):
            return path if os.access(path, os.W_OK) else None
    return None


def frozen(version: str, scale: float) -> Figure:
    title, root = f"a frozen {version}", freezer_root(version)
    if not root:
        return None, f"{title}: not tried, since none can be made here"
    control, freeze, thaw = FREEZERS[version]
    with contextlib.ExitStack() as stack:
        group = Path(tempfile.mkdtemp(prefix="lockwatch-soak-", dir=root))
        stack.callback(group.rmdir)
        target = stack.enter_context(started(build("orderly.c")))
        (group / "cgroup.procs").write_text(str(target.pid))
        stack.callback((group / control).write_text, thaw)
        state, sign = ("cgroup.events", "frozen 1") if version == "cgroup2" else (control, freeze)
        ordeal = Ordeal(target)
        paused(ordeal, scale, lambda: (group / control).write_text(freeze),
               lambda: (group / control).write_text(thaw),
               lambda: sign in (group / state).read_text())
        figure = ordeal.figure(title)
    return figure


def rivals(source: str, scenario: str, scale: float) -> Figure:
    with started(build(source), scenario) as target:
        ordeal = Ordeal(target)
        with in_background("record", target.pid, "--stop=all", "-F", 200) as rival:
            ordeal.dump_and_record(scale)
            if status := end(rival):
                ordeal.faults.append(f"the other lockwatch ended with status {status}")
        await_progress(target)
        if lost := target.counters().get("lost"):
            ordeal.faults.append(f"{lost} signals were lost")
        return ordeal.figure(f"a second lockwatch on {source}")


def figures(scale: float) -> Iterator[Figure]:
    for scenario in STORMS:
        yield storm(scenario, scale)
    yield job_control(scale)
    for version in FREEZERS:
        yield frozen(version, scale)
    yield rivals("orderly.c", "mutex", scale)
    yield rivals("fragile.c", "signals", scale)
