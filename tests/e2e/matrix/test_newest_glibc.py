"""The glibc of Debian's unstable release. It changes under us, so it is left out of CI: set
LOCKWATCH_UNSTABLE=1 to run this, and delete build/matrix/glibc-unstable to fetch it again."""
import dataclasses
import subprocess
from pathlib import Path

import pytest

from harness import Build, Snapshot, lockwatch, require
from harness.conda import cached_directory

from locks.test_all_locks import *  # noqa: F401, F403
from locks.test_hard_holders import *  # noqa: F401, F403
from locks.test_libc_waits import *  # noqa: F401, F403
from locks.test_locks import *  # noqa: F401, F403
from verdicts.test_deadlocks import *  # noqa: F401, F403
from verdicts.test_hangs import *  # noqa: F401, F403


@pytest.fixture(params=["unstable"])  # conftest.py sorts by this
def start(start):
    def fetch(root):
        subprocess.run([Path(__file__).with_name("debian-unstable"), root, "libc6", "libgcc-s1"],
                       check=True)

    directory = cached_directory("glibc-unstable", fetch) / "usr" / "lib" / "x86_64-linux-gnu"
    flags = (f"-Wl,--dynamic-linker={directory}/ld-linux-x86-64.so.2",
             f"-Wl,--disable-new-dtags,-rpath,{directory}")

    def start_on_it(*args, how=Build(), **options):
        target = start(*args, how=dataclasses.replace(how, flags=how.flags + flags), **options)
        maps = Path(f"/proc/{target.pid}/task/{target.threads()[-1]}/maps").read_text()
        assert f"{directory.resolve()}/libc.so.6" in maps
        return target
    return start_on_it


def test_gcore_leaves_out_the_stacks(start, tmp_path):
    """gdb cannot read past the guard inside a stack's mapping, and writes zeros."""
    target = start("bank.c", "cycle", 2)
    subprocess.run([require("gcore"), "-o", tmp_path / "core", str(target.pid)], check=True,
                   capture_output=True)
    core = Snapshot(lockwatch("dump", "--core", tmp_path / f"core.{target.pid}", "--json"))
    assert set(core.finding("deadlock")["threads"]) == {target.tid(f"teller-{i}") for i in (0, 1)}
