"""Gives a thread's or a process's id to a stranger, at each step of a dump in turn.

Ids can be chosen only in a PID namespace of our own, so this file runs itself in one.
"""
import contextlib
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from harness import Snapshot, Target, build, wait_until
from rig import STOPPING, held, scaled, started
from tripwire import Step, in_steps

NAMESPACE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc",
             "--kill-child"]
# Without random addresses, the stranger has memory wherever the target had.
SAME_ADDRESSES = ["setarch", "-R"]
LAST_PID = Path("/proc/sys/kernel/ns_last_pid")
MOMENTS = [("before", "seize"), ("before", "read"), ("after", "read"), ("after", "detach")]


class Swap:
    """At the nth such step, ends the victim and starts a stranger with its id."""

    def __init__(self, target: Target, victim: int, moment: tuple[str, str], nth: int):
        self.target, self.victim, self.moment, self.left = target, victim, moment, nth
        self.stranger: Target | None = None
        self.switches = 0
        self.counts: Counter[str] = Counter()

    def __call__(self, step: Step, _: int) -> None:
        if self.stranger:
            # A call that was already on its way cannot be helped; a new one is our fault.
            self.counts["calls"] += step.when == "before" and step.id == self.victim
        elif step[:2] == self.moment:
            self.left -= 1
            if self.left < 0 and not held(self.target):  # a tracer keeps an id in use
                self.swap()

    def swap(self) -> None:
        if self.victim == self.target.pid:
            self.target.process.kill()
        else:
            self.target.send("dismiss")
        self.stranger = wait_until(self.take_id, "a stranger has the id")
        self.stranger.wait_ready()
        self.stranger.wait_parked()
        self.switches = self.stranger.switches(self.victim)

    def take_id(self) -> Target | None:
        self.target.process.poll()
        LAST_PID.write_text(str(self.victim - 1))
        stranger = Target([*SAME_ADDRESSES, build("bank.c"), "cycle"])
        if stranger.pid == self.victim:
            return stranger
        stranger.close()
        return None


def is_right(target: Target, result: "subprocess.CompletedProcess[str]") -> bool:
    """The stranger is deadlocked, and the target is not."""
    if result.returncode == 1:
        return target.process.poll() is not None and str(target.pid) in result.stderr
    snapshot = Snapshot(result)
    return not snapshot.hangs and not any(thread["name"] == "bank" or "teller" in thread["name"]
                                          for thread in snapshot.threads)


def trial(whole: bool, policy: str, moment: tuple[str, str], nth: int) -> Counter[str]:
    with contextlib.ExitStack() as stack:
        LAST_PID.write_text("100")
        target = stack.enter_context(started(
            *SAME_ADDRESSES, build("restless.c"), "thread-churn" if whole else "mortal"))
        if not whole:
            wait_until(lambda: target.state() == "Z", "the main thread has exited")
        swap = Swap(target, target.pid if whole else target.tid("mortal"), moment, nth)
        result = in_steps(swap, "dump", "--json", "-p", target.pid, policy, "--settle", "10ms")
        if swap.stranger:
            stranger = stack.enter_context(swap.stranger)
            swap.counts.update(swaps=1, stopped=stranger.switches(stranger.pid) != swap.switches,
                               wrong=not is_right(target, result))
    return swap.counts


def run_trials(whole: bool, depth: int) -> Counter[str]:
    return sum((trial(whole, policy, moment, nth * (nth + 5) if moment[1] == "read" else nth)
                for policy in STOPPING for moment in MOMENTS for nth in range(depth)), Counter())


def why_no_namespace() -> str:
    return subprocess.run([*NAMESPACE, "true"], capture_output=True, text=True).stderr.strip()


def figures(scale: float) -> Iterator[Figure]:
    if reason := why_no_namespace():
        yield False, f"not tried: {reason}"
        return
    for what in "PID", "TID":
        counts = Counter(json.loads(subprocess.check_output(
            [*NAMESPACE, sys.executable, __file__, what, str(scaled(10, scale))],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})))
        faults = counts["stopped"] + counts["calls"] + counts["wrong"]
        yield counts["swaps"] > 0 and not faults, (
            f"a reused {what}, {counts['swaps']} times: the stranger was stopped "
            f"{counts['stopped']} times and named in {counts['calls']} later calls; "
            f"{counts['wrong']} wrong dumps (bar: 0)")


if __name__ == "__main__":
    print(json.dumps(run_trials(sys.argv[1] == "PID", int(sys.argv[2]))))
