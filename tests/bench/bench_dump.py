"""The time and memory of one dump, beside gdb and eu-stack."""
import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

from figures import Figure
from harness import LOCKWATCH, Build, Target, build, dump, environment

MAX_RSS_MIB = 24
DUMP = [str(LOCKWATCH), "dump", "--settle", "0"]
FEW_FILES = ["prlimit", "--nofile=1024:1024"]
PEERS = {
    "eu-stack": ["eu-stack"],
    "eu-stack -s -i": ["eu-stack", "-s", "-i"],
    "gdb": ["gdb", "-nx", "-batch", "-ex", "thread apply all bt"],
}


@dataclass
class Cost:
    seconds: float
    rss_mib: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:,.0f} ms and {self.rss_mib:.0f} MiB"


def measure(command: list[str]) -> Cost:
    """GNU time takes the RSS, because a child of Python would inherit Python's own peak."""
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        subprocess.run(["/usr/bin/time", "-f", "%M", "-o", usage.name, *command], check=True,
                       stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                       env=environment(libc_symbols=True))
        return Cost(time.perf_counter() - started, int(usage.read()) / 1024)


def in_turn(target: Target, commands: list[list[str]], runs: int) -> list[Cost]:
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(runs):
        for command, each in zip(commands, costs):
            target.wait_parked()
            each.append(measure([*command, "-p", str(target.pid)]))
    return [Cost(statistics.median(cost.seconds for cost in each),
                 max(cost.rss_mib for cost in each)) for each in costs]


@contextlib.contextmanager
def parked(*command: object) -> Iterator[Target]:
    with Target(command) as target:
        target.wait_ready()
        target.wait_parked()
        yield target


def race(what: str, target: Target, bars: dict[str, int], runs: int,
         max_rss_mib: float | None = None) -> Iterator[Figure]:
    threads = dump(target, libc_symbols=True).threads
    complete = sum(thread["stack_complete"] for thread in threads)
    floor_command = [str(build("proc_floor.c"))]
    ours, *theirs, whole, floor = in_turn(
        target, [DUMP, *(PEERS[name] for name in bars), [*DUMP, "--json"], floor_command], runs)
    yield complete == len(target.threads()), f"{what}: {complete} complete stacks in {ours}"
    yield None, f"  as JSON: {whole}"
    yield None, f"  only reading three /proc files of each thread: {floor.seconds * 1000:.0f} ms"
    for form, cost in [("text", ours), ("JSON", whole)]:
        if max_rss_mib:
            yield (cost.rss_mib < max_rss_mib,
                   f"  {form}: {cost.rss_mib:.1f} MiB (bar: under {max_rss_mib})")
        for (name, bar), peer in zip(bars.items(), theirs):
            speedup = peer.seconds / cost.seconds
            yield speedup > bar, (f"  {form}: {speedup:.1f} times faster than {name}, {peer} "
                                  f"(bar: {bar})")


def against_peers(threads: int, runs: int) -> Iterator[Figure]:
    with parked(build("herd.c"), threads) as herd:
        yield from race(f"{threads} threads", herd, {"eu-stack": 40, "gdb": 60}, runs, MAX_RSS_MIB)
    for few in (16, 256):
        with parked(build("herd.c"), few) as herd:
            yield from race(f"{few} threads", herd, {"eu-stack -s -i": 1}, runs)
    with parked(build("ceph_client.c", Build(libraries=("-ldl",)))) as client:
        frames = [frame for thread in dump(client, libc_symbols=True).threads
                  for frame in thread["frames"] if "librados" in (frame["module"] or "")]
        lines = sum(frame["line"] is not None for frame in frames)
        yield lines > 0, f"{lines} of {len(frames)} frames in librados have a line"
        yield from race("a Ceph client", client, {"eu-stack -s -i": 1}, runs)


def scaling(runs: int) -> Iterator[Figure]:
    costs = {}
    for threads in (200, 2000, 20_000):
        with parked(build("herd.c"), threads) as herd:
            seen = dump(herd, prefix=FEW_FILES).threads
            complete = sum(thread["stack_complete"] for thread in seen)
            costs[threads], cramped = in_turn(herd, [DUMP, FEW_FILES + DUMP], runs)
        yield complete == threads, (f"{threads} threads: {costs[threads]}; with ulimit -n 1024, "
                                    f"{cramped} and {complete} complete stacks")
    some, many = costs[2000], costs[20_000]
    for what, growth in [("time", many.seconds / some.seconds),
                         ("memory", many.rss_mib / some.rss_mib)]:
        yield growth <= 10, f"ten times the threads take {growth:.1f} times the {what} (bar: 10)"
    yield None, f"each further thread takes {(many.seconds - some.seconds) / 18e-3:.0f} us"
