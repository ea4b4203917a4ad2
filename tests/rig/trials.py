"""Scores inferred holders on Debian's programs. docs/performance.md gives the method."""
import argparse
import os
import random
import re
import struct
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.process import wait_until
from harness.tool import dump, lockwatch

from debian_programs import HELD_OUT, TUNING, lay_out
from sites import KINDS, Site
from tracer import Ended, Run, run_traced

LONGEST_TAKING, LONGEST_HOLD, FURTHEST_AFTER = 3000, 3000, 100  # in instructions
FUTEX, LARGEST_LOCK = 202, 56
GOAL = 0.95
COLUMNS = ["named", "missed", "wrong", "clean controls", "wrong in controls", "left out"]


@dataclass
class Stepper:
    """A thread that has reached a site whose lock is free."""
    run: Run
    site: Site

    def __post_init__(self) -> None:
        self.kind = KINDS[self.site.kind]
        self.lock = self.run.run_to(self.site)
        if self.kind.behind_pointer:
            self.lock = self.run.read(self.lock, 8)
        if not self.lock or self.holders():
            raise Ended

    def holders(self) -> int:
        return self.kind.holders(self.run.read(self.lock, 4))

    def step_while(self, holders: int, limit: int) -> int:
        steps = 0
        while steps < limit and self.holders() == holders:
            self.run.step()
            steps += 1
        return steps

    def take(self) -> int:
        steps = self.step_while(0, LONGEST_TAKING)
        if self.holders() != 1:
            raise Ended
        return steps

    def make_spare_wait(self, holders: int) -> int:
        """With no holder, the word is made to say that there is one. Returns the spare's tid."""
        if self.holders() != holders:
            raise Ended
        if not holders:
            os.pwrite(self.run.memory, self.kind.held_by_one, self.lock)
        (spare,) = [task for task in Path(f"/proc/{self.run.pid}/task").iterdir()
                    if (task / "comm").read_text() == "spare\n"]
        try:
            os.write(self.run.orders, struct.pack("Q56s56s", self.lock, self.kind.take.encode(),
                                                  self.kind.release.encode()))
            call = wait_until(lambda: re.match(rf"{FUTEX} (\w+)", (spare / "syscall").read_text()),
                              "the spare waits")
        except OSError as error:
            raise Ended from error
        # On its way there it may meet the loader's lock, or malloc's.
        if self.holders() != 1 or not 0 <= int(call[1], 16) - self.lock < LARGEST_LOCK:
            raise Ended
        self.run.leave_stopped()
        return int(spare.name)


def is_stopped(pid: int) -> bool:
    try:
        return all((task / "stat").read_text().rpartition(")")[2].split()[0] in "TZ"
                   for task in Path(f"/proc/{pid}/task").iterdir())
    except (FileNotFoundError, ProcessLookupError):  # a thread is still ending
        return False


@dataclass
class Trials:
    """The three runs at one site."""
    command: Sequence[str]
    directory: Path
    site: Site
    seed: int
    show: bool
    taking: int = 0  # instructions, as the first run counts them
    holding: int = 0

    def __post_init__(self) -> None:
        self.random = random.Random(f"{self.seed} {self.site}")

    def after(self, stepper: Stepper) -> int:
        self.taking = stepper.take()
        self.holding = stepper.step_while(1, LONGEST_HOLD)
        stepper.step_while(0, int(FURTHEST_AFTER ** self.random.random()) - 1)
        return 0

    def before(self, stepper: Stepper) -> int:
        stepper.step_while(0, self.random.randrange(self.taking))
        return 0

    def within(self, stepper: Stepper) -> int:
        stepper.take()
        stepper.step_while(1, self.random.randrange(self.holding))
        return 1

    def play(self, moment: str) -> str:
        def act(run: Run) -> int:
            with run.limited():
                stepper = Stepper(run, self.site)
                return stepper.make_spare_wait(getattr(self, moment)(stepper))

        with run_traced(self.command, self.directory, act) as (run, spare):
            if not spare:
                return "left out"
            wait_until(lambda: is_stopped(run.pid), "it stops")
            if run.process.poll() is not None:  # a second thread had met the breakpoint
                return "left out"
            snapshot = dump(run.pid)
            waits_for = snapshot.thread(spare)["waits_for"]
            holders = snapshot.lock(waits_for)["holders"] if waits_for else []
            named = [holder["tid"] for holder in holders]
            if moment == "within":
                result = "named" if named == [run.tid] else "wrong" if named else "missed"
            else:
                result = "wrong in controls" if named else "clean controls"
            if self.show and result not in ("named", "clean controls"):
                print(f"== {result}: {self.site} {self.site.kind}, {moment}; thread {run.tid}",
                      lockwatch("dump", "-p", run.pid, "--settle", 0, "--full").stdout, flush=True)
            return result

    def play_all(self) -> list[str]:
        first = self.play("after")
        return [first, self.play("before"), self.play("within")] if self.holding else [first]


def score(name: str, options: argparse.Namespace) -> Counter[str]:
    command = (TUNING | HELD_OUT)[name].split()
    with tempfile.TemporaryDirectory() as where:
        directory = Path(where)
        lay_out(directory)
        for _ in range(2):  # the first run fills its caches
            with run_traced(command, directory, Run.survey) as (_, reached):
                sites = sorted(reached or [], key=str)
        random.Random(f"{options.seed} {name}").shuffle(sites)
        chosen = [site for site in sites if options.site in str(site)][:options.sites]
        return Counter(result for site in chosen for result in
                       Trials(command, directory, site, options.seed, options.show).play_all())


def print_row(name: str, counts: Counter[str]) -> None:
    print(f"| {name} | {' | '.join(str(counts[column]) for column in COLUMNS)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--program", nargs="+", choices=[*TUNING, *HELD_OUT])
    parser.add_argument("--sites", type=int, default=1000, help="at most so many in each program")
    parser.add_argument("--site", default="", help="only those whose name contains this")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print the dump of each failure")
    options = parser.parse_args()
    names = options.program or list(TUNING if options.set == "tuning" else HELD_OUT)
    total: Counter[str] = Counter()
    print(f"| Program | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    with ProcessPoolExecutor() as pool:
        for name, counts in zip(names, pool.map(score, names, [options] * len(names))):
            print_row(name, counts)
            total += counts
    print_row("All", total)
    share = total["named"] / max(1, total["named"] + total["missed"] + total["wrong"])
    print(f"\n{share:.1%} named; the goal is {GOAL:.0%}, and none wrong")
    return int(share < GOAL or total["wrong"] + total["wrong in controls"] > 0)


if __name__ == "__main__":
    sys.exit(main())
