"""Takes snapshots of a correct, busy Python program. Any hang is false."""
import sys
from collections.abc import Iterator
from pathlib import Path

from figures import Figure
from harness import TARGETS
from rig import scaled
from soak_verdicts import Program, examine

DUMPS, SNAPSHOTS = 200, 9800


def figures(scale: float, python: str = sys.executable) -> Iterator[Figure]:
    program = Program("python", "python-lock", lambda: Path(python),
                      [TARGETS / "python_scenes.py", "busy"])
    score = examine(program, scaled(DUMPS, scale), scaled(SNAPSHOTS, scale))
    yield not score.hangs and score.contended > 0, (
        f"{len(score.hangs)} hangs in {score.snapshots:,}; of {score.dumps} dumps, "
        f"{score.contended} contended ({', '.join(sorted(score.kinds))})"
        + "".join(f"\n{hang}" for hang in score.hangs[:3]))
