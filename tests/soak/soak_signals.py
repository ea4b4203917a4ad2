"""Kills, ends and suspends lockwatch, mostly while it has a thread in its grip."""
import contextlib
import itertools
import os
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator

from figures import Figure
from harness import TIMEOUT, Target, build, wait_until
from rig import (STOPPING, await_progress, held, in_background, making_calls, scaled, started,
                 tally)

SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGTSTP]
COMMANDS: dict[str, list[str]] = {
    "dump": [], "record": ["-F", "1000"], "top": ["-F", "1000"], "view": ["-F", "1000"],
    "watch": ["--stuck", "10ms"]}
AIM_S = 0.1
UNAIMED_SHARE = 0.2


def tracer(status: int) -> bytes:
    return os.pread(status, 512, 0).partition(b"TracerPid:\t")[2].partition(b"\n")[0]


def fire(process: "subprocess.Popen[bytes]", number: int, target: Target,
         chance: random.Random) -> bool:
    """True if one tracer had a thread from before the signal was sent until after."""
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(open(f"/proc/{target.pid}/task/{tid}/status")).fileno()
                 for tid in target.busy]
        aimed = chance.random() > UNAIMED_SHARE
        time.sleep(chance.uniform(0, 0.02))
        deadline = time.monotonic() + AIM_S * aimed
        for status in itertools.cycle(files):
            before = tracer(status)
            if before != b"0" or time.monotonic() > deadline:
                break
        os.kill(process.pid, number)
        after = tracer(status)
    return after == before != b"0"


def strike(target: Target, number: int, command: str, policy: str,
           chance: random.Random) -> Counter[str]:
    with in_background(command, target.pid, policy, *COMMANDS[command]) as process:
        during = fire(process, number, target, chance)
        if number == signal.SIGTSTP:
            wait_until(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG),
                       f"{command} is suspended")
        else:
            process.wait(TIMEOUT)
        return Counter(sent=1, during=during, left=bool(held(target)))


def barrage(target: Target, number: int, count: int) -> Counter[str]:
    chance = random.Random(number)
    cases = itertools.cycle((command, policy) for policy in STOPPING for command in COMMANDS)
    return sum((strike(target, number, command, policy, chance)
                for command, policy in itertools.islice(cases, count)), Counter())


def figures(scale: float) -> Iterator[Figure]:
    for number in SIGNALS:
        with started(build("fragile.c"), "signals") as target:
            counts = barrage(target, number, scaled(500, scale))
            await_progress(target, "numbered")
            counts.update(target.counters())
        with making_calls() as target:
            counts += barrage(target, number, scaled(500, scale))
            failures = sum(tally(target, "failures").values())
        yield None, (f"{number.name}: {counts['sent']:,} sent, at least {counts['during']:,} of "
                     f"them during a stop")
        yield not counts["left"], f"  {counts['left']} left a thread stopped or traced (bar: 0)"
        yield not counts["lost"] + counts["stray"], (
            f"  {counts['lost']} lost and {counts['stray']} stray, of "
            f"{counts['rounds'] + counts['numbered']:,} signals in the target (bar: 0)")
        if number == signal.SIGKILL:
            yield None, f"  {failures} calls failed with EINTR: killed before it could mend them"
        else:
            yield not failures, f"  {failures} calls failed with EINTR (bar: 0)"
