"""Tests on other versions of glibc, oneTBB and Python. harness/conda.py says how to add one."""
import os

collect_ignore = [] if os.environ.get("LOCKWATCH_UNSTABLE") else ["test_newest_glibc.py"]
# About the compiler, the host's libraries or the sampler, and not about glibc's layouts.
NOT_BY_VERSION = ["standard_library", "every_build", "libc_symbols", "busy_program", "herd",
                  "parked_time", "queued_behind", "raw_futex", "lies_ahead"]


def is_wanted(item):
    if "glibc" not in item.path.name:
        return True
    params = item.callspec.params
    how = params.get("how")
    return not (any(word in item.originalname for word in NOT_BY_VERSION)
                or how and (how.static or how.compiler != "gcc")
                or params.get("libc_symbols")
                or params.get("length", 2) != 2
                or params.get("call") == "clock" and params.get("traits", "default") != "default"
                # Its abort prints a backtrace, and ends the process before any handler runs.
                or "crash_inside" in item.originalname and params["start"] < "2.26"
                # Older condvars do not wait there, and distributions have mended later ones.
                or "killed_waiter" in item.originalname and not params["start"].startswith("2.28")
                # Waits that take a clock came in 2.30.
                or params.get("call") == "clock" and params["start"] < "2.30")


def pytest_collection_modifyitems(items):
    items[:] = filter(is_wanted, items)
