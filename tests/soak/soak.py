"""Tries to make lockwatch harm a target, hang or err, and exits with 1 if it does. `make soak`."""
import argparse
import sys
import time
from collections.abc import Callable, Iterable

import soak_calls
import soak_footprint
import soak_go
import soak_identity
import soak_java
import soak_python
import soak_signals
import soak_storms
import soak_verdicts
from figures import Figure, show

PARTS: dict[str, tuple[str, Callable[[float], Iterable[Figure]]]] = {
    "signals": ("Signals to lockwatch while it samples", soak_signals.figures),
    "calls": ("Samples of threads that go in and out of calls with timeouts", soak_calls.figures),
    "storms": ("Targets that change, stop or freeze under lockwatch", soak_storms.figures),
    "identity": ("Ids that pass to another process between two calls", soak_identity.figures),
    "verdicts": ("Snapshots of correct, busy programs", soak_verdicts.figures),
    "go": ("Snapshots of a correct, busy Go program", soak_go.figures),
    "java": ("Snapshots of a correct, busy JVM whose objects keep moving", soak_java.figures),
    "python": ("Snapshots of a correct, busy Python program", soak_python.figures),
    "footprint": ("lockwatch's memory and descriptors over time", soak_footprint.figures),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count and time")
    options = parser.parse_args()
    met = True
    for title, figures in (PARTS[name] for name in options.only):
        start = time.monotonic()
        met &= show(title, figures(options.scale))
        print(f"  ({time.monotonic() - start:.0f} s)")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
