"""The GIL in other versions of Python, stripped: one for each way of reading its holder."""
import os
import subprocess

import pytest

from harness import Build, build
from harness.conda import cached_directory, conda_environment
from locks.test_gil import TestEveryVersion  # noqa: F401

VERSIONS = os.environ.get("LOCKWATCH_PYTHONS", "3.8 3.12 3.13 3.14").split()


@pytest.fixture(params=VERSIONS)
def stripped(request, monkeypatch):
    """A directory with the interpreter and its library."""
    prefix = conda_environment(f"python={request.param}")
    monkeypatch.setenv("PYTHONHOME", str(prefix))

    def strip(directory):
        directory.mkdir()
        for name in "bin/python", f"lib/libpython{request.param}.so.1.0":
            subprocess.run(["strip", "-o", directory / os.path.basename(name), prefix / name],
                           check=True)

    return cached_directory(f"python-{request.param}-stripped", strip)


@pytest.fixture
def interpreter(stripped):
    return [stripped / "python"]


@pytest.fixture
def embed(stripped):
    libraries = (*map(str, stripped.glob("libpython*")), f"-Wl,-rpath,{stripped}")
    return lambda source: [build(source, Build(stripped=True, libraries=libraries))]
