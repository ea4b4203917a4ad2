"""Scores lockwatch on the corpus of locks that record no holder. See docs/performance.md."""
import argparse
import functools
import os
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch

from harness import MACHINE, Snapshot, Target, dump, wait_settled
from programs import ATOMICS, LEVELS, Family, Variant, binary, families, variants

BARS = {False: 0.9, True: 0.8}  # the share of holders to name, by whether the build is stripped
# What holders and decoys are really blocked on.
NOT_LOCKS = {"condvar", "pipe", "poll", "semaphore", "socket"}
FAULTS = ("wrong holder", "false waiter", "false hang")


@dataclass
class Score:
    """Counts, and a line for each thing that went wrong."""
    counts: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def remark(self, kind: str, text: str) -> None:
        self.counts[kind] += 1
        self.remarks.append(f"{kind}: {text}")

    def faults(self) -> list[str]:
        return [remark for remark in self.remarks if remark.startswith(FAULTS)]

    def recall(self) -> float:
        return self.counts["named"] / max(self.counts["holders"], 1)


def total(scores: Iterable[Score]) -> Score:
    result = Score()
    for score in scores:
        result.counts.update(score.counts)
        result.remarks += score.remarks
    return result


def judge(target: Target, snapshot: Snapshot, scenes: Sequence[str], where: str) -> Score:
    score = Score()
    roles = {tid: role for role, tids in target.tids.items() for tid in tids}
    for scene in scenes:
        if f"waiter/{scene}" not in target.tids:
            continue
        holders = set(target.tids[f"holder/{scene}"])
        thread = snapshot.thread(target.tid(f"waiter/{scene}"))
        lock = snapshot.lock(thread["waits_for"]) if thread["waits_for"] else {}
        address = int(lock.get("address") or "0", 16)
        score.counts["waiters"] += 1
        if not lock or lock["kind"] == "futex":
            score.remark("missed waiter", f"{where} {scene}")
        elif scene in target.locks and not (
                target.locks[scene] <= address < target.locks[f"{scene}/end"]):
            score.remark("false waiter", f"{where} {scene}: on {lock['kind']} {address:#x}, "
                                         f"not {target.locks[scene]:#x}")
        else:
            score.counts["recognised"] += 1
        named = {holder["tid"]: holder for holder in lock.get("holders", [])}
        for tid in named.keys() - holders:
            score.remark("wrong holder", f"{where} {scene}: {roles.get(tid)}: "
                                         f"{named[tid].get('reason')}")
            score.counts["wrong when lost"] += scene.startswith("lost-")
        if scene.startswith("lost-"):
            score.counts["lost"] += 1
            continue
        score.counts.update(holders=len(holders), named=len(holders & named.keys()))
        if lock and holders - named.keys():
            score.remark("missed holder", f"{where} {scene}: {lock['kind']}: {lock.get('note')}")
    for thread in snapshot.threads:
        role = roles.get(thread["tid"], "")
        if thread["waits_for"] and "/" in role and not role.startswith("waiter/"):
            kind = snapshot.lock(thread["waits_for"])["kind"]
            if kind not in NOT_LOCKS:
                score.remark("false waiter", f"{where} {role}: on a {kind}")
    for finding in snapshot.hangs:
        score.remark("false hang", f"{where}: {finding['summary']}")
    return score


@functools.cache
def scenes_of(family: Family, variant: Variant) -> list[str]:
    result = MACHINE.run([binary(family, variant), family.scenario])
    result.check_returncode()
    return [line.split()[1] for line in result.stdout.splitlines() if line.startswith("scene ")]


def examine(family: Family, variant: Variant, share: int = 1, only: str = "*",
            show: bool = False) -> Score:
    """Plays every share-th scene. Where it starts differs by family and build."""
    scenes = [scene for scene in scenes_of(family, variant)
              if any(fnmatch(scene, pattern) for pattern in only.split())]
    turn = zlib.crc32(family.name.encode()) + variants(family, variant.cpu).index(variant)
    share = max(1, min(share, len(scenes) // 3))
    scenes = scenes[turn % share::share]
    scores = []
    for first in range(0, len(scenes), family.scenes_at_once):
        batch = scenes[first:first + family.scenes_at_once]
        with Target([binary(family, variant), family.scenario, *batch]) as target:
            target.wait_ready()
            target.wait_parked()
            wait_settled(target.pid, list(target.busy))
            snapshot = dump(target)
        if show:
            print(dict(target.tids), snapshot.locks, sep="\n")
        scores.append(judge(target, snapshot, batch, f"{family.name} {variant}"))
    return total(scores)


def examine_all(jobs: Sequence[tuple[Family, Variant]], share: int = 1, only: str = "*",
                show: bool = False) -> Iterator[Score]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # One job for each program, or the threads would queue for the same compiler run.
        programs = {(family.source, replace(variant, stripped=False)): (family, variant)
                    for family, variant in jobs}
        list(pool.map(lambda job: binary(*job), programs.values()))
        yield from pool.map(lambda job: examine(job[0], job[1], share, only, show), jobs)


def table(heading: str, rows: dict[str, list[tuple[Variant, Score]]]) -> Iterator[str]:
    def named(runs: list[tuple[Variant, Score]], stripped: bool) -> str:
        score = total(score for variant, score in runs if variant.stripped == stripped)
        if not score.counts["holders"]:
            return "-"
        return f"{score.counts['named']}/{score.counts['holders']} ({score.recall():.0%})"

    yield (f"| {heading} | Named, debug info | Named, stripped | Wrong | Wrong, lost scenes "
           "| Waiters seen | False waiters |")
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for name, runs in rows.items():
        counts = total(score for _, score in runs).counts
        yield (f"| {name} | {named(runs, False)} | {named(runs, True)} "
               f"| {counts['wrong holder'] - counts['wrong when lost']} "
               f"| {counts['wrong when lost']}/{counts['lost']} "
               f"| {counts['recognised']}/{counts['waiters']} | {counts['false waiter']} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", default="*", help="a pattern, such as 'tbb-*'")
    parser.add_argument("--build", default="*", help="patterns, such as 'gcc-O2*'; the "
                        f"levels are {', '.join(LEVELS)}, followed on aarch64 by one of "
                        f"{', '.join(ATOMICS)}")
    parser.add_argument("--scene", default="*", help="patterns, such as 'deep lost-*'")
    parser.add_argument("--share", type=int, default=1, metavar="N",
                        help="play one scene in N for each build")
    parser.add_argument("--misses", action="store_true", help="list misses as well as faults")
    parser.add_argument("--show", action="store_true", help="print each dump's locks")
    options = parser.parse_args()
    jobs = [(family, variant) for family in families() if fnmatch(family.name, options.family)
            for variant in variants(family)
            if any(fnmatch(str(variant), pattern) for pattern in options.build.split())]
    if not jobs:
        parser.error("no family and build match; the families are "
                     + ", ".join(family.name for family in families()))

    scores = []
    for score in examine_all(jobs, options.share, options.scene, options.show):
        scores.append(score)
        for remark in score.remarks if options.misses else score.faults():
            print(remark, file=sys.stderr, flush=True)
    by_family, by_build = defaultdict(list), defaultdict(list)
    for (family, variant), score in zip(jobs, scores):
        by_family[family.name].append((variant, score))
        build = str(replace(variant, stripped=False)).replace("-", " ", 1)
        by_build[build].append((variant, score))
    runs = [(variant, score) for (_, variant), score in zip(jobs, scores)]
    print(*table("Family", {**by_family, "**All**": runs}), "", *table("Build", by_build), sep="\n")

    passed = not total(scores).faults()
    for stripped, bar in BARS.items():
        score = total(score for variant, score in runs if variant.stripped == stripped)
        passed &= not score.counts["holders"] or score.recall() >= bar
    print("\nThe bar is", "met." if passed else "MISSED.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
