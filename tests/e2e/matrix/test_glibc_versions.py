"""The tests of locks and hangs again, with each target running on another glibc."""
import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Build, dump
from harness.conda import cached_directory, conda_environment

# conftest.py leaves out those of these that say nothing about glibc's version.
from verdicts.test_deadlocks import *  # noqa: F401, F403
from verdicts.test_hangs import *  # noqa: F401, F403
from locks.test_hard_holders import *  # noqa: F401, F403
from locks.test_libc_waits import *  # noqa: F401, F403
from locks.test_locks import *  # noqa: F401, F403

VERSIONS = ["2.17", "2.28", "2.34", "2.39"]


def sysroot(version):
    prefix = conda_environment(f"sysroot_linux-64={version}")
    return prefix / "x86_64-conda-linux-gnu" / "sysroot"


def runtime(version, stripped):
    """A directory with just the libraries that a target loads."""
    def fill(directory):
        directory.mkdir()
        for name in ["ld-linux-x86-64.so.2", "libc.so.6", "libpthread.so.0", "libdl.so.2",
                     "librt.so.1", "libm.so.6"]:
            library = (sysroot(version) / "lib64" / name).resolve()
            shutil.copy(library, directory)
            if name != library.name:
                (directory / name).symlink_to(library.name)
            if stripped:
                subprocess.run(["strip", directory / library.name], check=True)
        # pthread_exit and pthread_cancel load this, and the host's needs the host's glibc.
        shutil.copy(conda_environment("libgcc") / "lib" / "libgcc_s.so.1", directory)

    return cached_directory(f"glibc-{version}{'-stripped' * stripped}", fill)


def check_running_on(target, version, directory):
    """A wrong flag would silently give the host's glibc."""
    maps = Path(f"/proc/{target.pid}/task/{target.threads()[-1]}/maps").read_text()
    (libc,) = set(re.findall(r"/.*/libc(?:-[\d.]+\.so|\.so\.6)$", maps, re.MULTILINE))
    assert Path(libc).parent == directory.resolve()
    assert f"release version {version}".encode() in Path(libc).read_bytes()


@pytest.fixture(params=[f"{version}{names}" for version in VERSIONS for names in ["", "-stripped"]])
def start(request, start):
    version, _, stripped = request.param.partition("-")
    root, directory = sysroot(version), runtime(version, bool(stripped))
    flags = (f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-L{root}/usr/lib64",
             f"-Wl,--dynamic-linker={directory}/ld-linux-x86-64.so.2",
             f"-Wl,--disable-new-dtags,-rpath,{directory}")

    def start_on_this_glibc(*args, how=Build(), **options):
        how = dataclasses.replace(how, flags=how.flags + flags, libraries=("-ldl", "-lrt"))
        target = start(*args, how=how, **options)
        check_running_on(target, version, directory)
        return target
    return start_on_this_glibc


def test_signal_waits_for_a_killed_waiter(start):
    target = start("dead_waiter.c", how=Build(stripped=True))
    snapshot = dump(target, settle="50ms")
    assert snapshot.awaited(target.tid("producer"))["kind"] == "condvar-signal"
    assert "killed while it waited" in snapshot.finding("stall")["summary"]
