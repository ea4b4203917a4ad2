"""Takes snapshots of a correct, busy Go program, whose mutexes pass between goroutines and whose
stacks keep moving. Any hang is false."""
from collections.abc import Iterator

from figures import Figure
from harness import Build
from rig import scaled
from soak_verdicts import examine, own

DUMPS, SNAPSHOTS = 200, 9800


def figures(scale: float) -> Iterator[Figure]:
    score = examine(own("go", "mutex", "go_waits.go", "busy", how=Build(stripped=True)),
                    scaled(DUMPS, scale), scaled(SNAPSHOTS, scale))
    yield not score.hangs and score.inferred > 0, (
        f"{len(score.hangs)} hangs in {score.snapshots:,}; of {score.dumps} dumps, "
        f"{score.contended} contended, {score.inferred} with inferred holders"
        + "".join(f"\n{hang}" for hang in score.hangs[:3]))
