"""What a benchmark yields, and how it is printed."""
import time
from collections.abc import Iterable

# Whether a bar is met, or None for a figure that has no bar; and the words for it.
Figure = tuple[bool | None, str]


def show(title: str, figures: Iterable[Figure]) -> bool:
    """False if a bar is missed."""
    print(title, flush=True)
    all_met = True
    for met, text in figures:
        print(f"  {({True: 'ok', False: 'MISSED', None: ''})[met]:6} {text}", flush=True)
        all_met &= met is not False
    return all_met


def cpu_s(pid: int) -> float:
    """From the process's CPU clock: the ticks in /proc/PID/stat are too coarse."""
    return time.clock_gettime(~pid << 3 | 2)
