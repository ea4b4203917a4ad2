"""Other versions of libraries and interpreters, from conda-forge, for `make test-matrix`.

To add to the matrix, write tests/e2e/matrix/test_NAME.py, which `make test` does not collect. It
has the fixtures of tests/e2e, and can import tests and helpers from there:

    python = conda_environment("python=3.9") / "bin" / "python"
"""
import contextlib
import fcntl
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from .cpus import ROOT

CACHE = Path(os.environ.get("LOCKWATCH_MATRIX_CACHE", ROOT / "build" / "matrix"))


@contextlib.contextmanager
def _locked(name: str) -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached_directory(name: str, make: Callable[[Path], object]) -> Path:
    """Has make() create the directory, unless an earlier run or another worker finished it."""
    directory = CACHE / name
    finished = CACHE / f"{name}.finished"
    with _locked(name):
        if not (finished.exists() and directory.exists()):
            finished.unlink(missing_ok=True)
            shutil.rmtree(directory, ignore_errors=True)
            make(directory)
            finished.touch()
    return directory


@functools.cache
def conda_environment(*packages: str) -> Path:
    """The prefix of an environment that has these packages, such as "python=3.9"."""
    def create(prefix: Path) -> None:
        if not shutil.which("micromamba"):
            pytest.fail("micromamba is missing: install it and put it on PATH", pytrace=False)
        command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", *packages]
        with _locked("micromamba"):  # two at once can spoil the index that they share
            result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, f"{' '.join(command)}\n{result.stdout}{result.stderr}"

    return cached_directory(re.sub(r"[^\w.]+", "-", " ".join(packages)), create)


def bare_python(version: str) -> Path:
    """The prefix of a Python that uses the system's libraries. "3.14t" is free-threaded."""
    build = f".*=*_cp{version.replace('.', '')}" if version.endswith("t") else ""
    return conda_environment(f"python={version.rstrip('t')}{build}", "--no-deps")
