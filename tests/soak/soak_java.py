"""Takes snapshots of a correct, busy JVM under each way of moving objects. Any hang is false."""
import functools
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from harness.java import java_command, system_jdk
from rig import scaled
from soak_verdicts import Program, examine

COLLECTORS = ["G1", "Parallel", "Shenandoah", "Z"]
DUMPS, SNAPSHOTS = 50, 2450  # with each


def figures(scale: float, jdk: Path | None = None) -> Iterator[Figure]:
    for collector in COLLECTORS:
        java, *arguments = java_command(jdk or system_jdk(), "busy collect",
                                        [f"-XX:+Use{collector}GC"])
        score = examine(Program(collector, "", functools.partial(Path, str(java)), arguments),
                        scaled(DUMPS, scale), scaled(SNAPSHOTS, scale))
        yield not score.hangs and score.contended > 0, (
            f"{collector:10} {len(score.hangs)} hangs in {score.snapshots:,}; of {score.dumps} "
            f"dumps, {score.contended} contended ({', '.join(sorted(score.kinds))})"
            + "".join(f"\n{hang}" for hang in score.hangs[:3]))
