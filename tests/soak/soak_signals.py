"""Kills, ends and suspends lockwatch, mostly while it has a thread in its grip."""
import itertools
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from figures import Figure
from harness import TIMEOUT, Target, build, wait_until
from rig import (STOPPING, await_progress, held, in_background, making_calls, scaled, started,
                 tally)
from tripwire import preloaded

SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGTSTP]
COMMANDS: dict[str, list[str]] = {
    "dump": [], "record": ["-F", "1000"], "top": ["-F", "1000"], "view": ["-F", "1000"],
    "watch": ["--stuck", "10ms"]}
AIMED_SHARE = 0.8
LAST_STEP = 8


def strike(target: Target, number: int, command: str, policy: str,
           chance: random.Random) -> Counter[str]:
    aimed = chance.random() < AIMED_SHARE
    env = preloaded(SIGNAL=number, STEP=chance.randint(1, LAST_STEP)) if aimed else {}
    with in_background(command, target.pid, policy, *COMMANDS[command], env=env) as process:
        if not aimed:
            time.sleep(chance.uniform(0, 0.04))
            os.kill(process.pid, number)
        if number == signal.SIGTSTP:
            wait_until(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG),
                       f"{command} is suspended")
        else:
            assert process.wait(TIMEOUT) in (0, -number, 128 + number), f"{command} failed"
        return Counter(sent=1, during=aimed, left=bool(held(target)))


def barrage(target: Target, number: int, count: int) -> Counter[str]:
    chance = random.Random(number)
    cases = itertools.cycle((command, policy) for policy in STOPPING for command in COMMANDS)
    return sum((strike(target, number, command, policy, chance)
                for command, policy in itertools.islice(cases, count)), Counter())


def on_both_targets(number: int, count: int) -> Counter[str]:
    with started(build("fragile.c"), "signals") as target:
        counts = barrage(target, number, count)
        await_progress(target, "numbered")
        counts.update(target.counters())
    with making_calls() as target:
        counts += barrage(target, number, count)
        counts["failures"] = sum(tally(target, "failures").values())
    return counts


def figures(scale: float) -> Iterator[Figure]:
    with ThreadPoolExecutor(len(SIGNALS)) as pool:
        results = pool.map(on_both_targets, SIGNALS, itertools.repeat(scaled(500, scale)))
    for number, counts in zip(SIGNALS, results):
        failures = counts["failures"]
        yield None, (f"{number.name}: {counts['sent']:,} sent, at least {counts['during']:,} of "
                     f"them during a stop")
        yield not counts["left"], f"  {counts['left']} left a thread stopped or traced (bar: 0)"
        yield not counts["lost"] + counts["stray"], (
            f"  {counts['lost']} lost and {counts['stray']} stray, of "
            f"{counts['rounds'] + counts['numbered']:,} signals in the target (bar: 0)")
        if number == signal.SIGKILL:
            yield None, f"  {failures} calls failed with EINTR: killed before it could restart them"
        else:
            yield not failures, f"  {failures} calls failed with EINTR (bar: 0)"
