"""Whether each source of samples counts waits truly, and leaves calls whole."""
import json
import tempfile
from collections.abc import Iterator

from figures import Figure
from harness import Target, build, lockwatch

MAX_WAIT_ERROR = 0.05
HOLDS_US = [10, 100, 1000, 10000]
POLICIES = ["--stop=auto", "--stop=none", "--sampler=ptrace", "--stop=all",
            "--sampler=ptrace --stop=none"]
CALLS = ["copy_file_range", "sendfile", "read", "getrandom", "io_uring"]


def wait_ratio(policy: str, hold_us: int, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as directory:
        truth = lockwatch("record", *policy.split(), "-o", f"{directory}/run.lw", "--",
                          build("timed_holds.c"), hold_us, 4, seconds, timeout=seconds + 60).stdout
        rows = json.loads(lockwatch("report", f"{directory}/run.lw", "--format", "json").stdout)
    return float(sum(row["wait_s"] for row in rows["rows"])) / float(truth)


def waits(seconds: float) -> Iterator[Figure]:
    for policy in POLICIES:
        ratios = [wait_ratio(policy, hold_us, seconds / 4) for hold_us in HOLDS_US]
        text = ", ".join(f"{ratio:.2f} at {hold} us" for ratio, hold in zip(ratios, HOLDS_US))
        yield all(abs(ratio - 1) <= MAX_WAIT_ERROR for ratio in ratios), (
            f"{policy}: {text} (bar: within {MAX_WAIT_ERROR:.0%})")


def calls(seconds: float) -> Iterator[Figure]:
    for host in "allowed", "refused":
        prefix = [str(build("without_perf.c"))] if host == "refused" else []
        for call in CALLS:
            with Target([build("transfers.c"), "moving", call]) as target:
                target.wait_ready()
                with tempfile.TemporaryDirectory() as directory:
                    result = lockwatch("record", "-p", target.pid, "-d", seconds / 10, "-o",
                                       f"{directory}/run.lw", prefix=prefix)
                assert result.returncode == 0, result.stderr
                counts = target.counters()
            yield counts["harmed"] == 0, (f"{call}, perf events {host}: {counts['harmed']} of "
                                          f"{counts['rounds']:,} calls short or failed (bar: 0)")
