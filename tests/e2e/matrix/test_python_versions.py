"""Other versions of Python, stripped."""
import os
import subprocess

import pytest

from harness import Build, build
from harness.conda import bare_python, cached_directory, conda_environment
from locks import test_gil
from runtimes import test_python

WITH_LIBRARY = ["3.8", "3.12", "3.13", "3.14"]
VERSIONS = os.environ.get("LOCKWATCH_PYTHONS", "3.9 3.10 3.12 3.13 3.13t 3.14 3.14t 3.15").split()


def strip(version, monkeypatch):
    """Returns a directory with the interpreter, and its library if it has one."""
    prefix = (conda_environment(f"python={version}") if version in WITH_LIBRARY
              else bare_python(version))
    monkeypatch.setenv("PYTHONHOME", str(prefix))

    def copy(directory):
        directory.mkdir()
        for path in prefix / "bin/python", *prefix.glob("lib/libpython*.so.1.0"):
            subprocess.run(["strip", "-o", directory / path.name, path], check=True)

    return cached_directory(f"python-{version}-stripped", copy)


def embedded(source, directory):
    libraries = (*map(str, directory.glob("libpython*")), f"-Wl,-rpath,{directory}")
    return [build(source, Build(stripped=True, libraries=libraries))]


class TestGil(test_gil.TestEveryVersion):
    @pytest.fixture(params=WITH_LIBRARY)
    def stripped(self, request, monkeypatch):
        return strip(request.param, monkeypatch)

    @pytest.fixture
    def interpreter(self, stripped):
        return [stripped / "python"]

    @pytest.fixture
    def embed(self, stripped):
        return lambda source: embedded(source, stripped)


class TestLocks(test_python.TestEveryPython):
    @pytest.fixture(params=VERSIONS)
    def python(self, request, monkeypatch):
        return [strip(request.param, monkeypatch) / "python"]

    def test_the_gil_in_a_cycle(self, launch, python):
        target = test_gil.hang(launch, [*python, "-Xgil=1"], "deadlock")
        test_gil.check_gil(snapshot := test_python.judged(target), target)
        assert snapshot.finding("deadlock")


@pytest.mark.parametrize("version", WITH_LIBRARY[1:])
def test_cycles_in_libpython(launch, monkeypatch, tmp_path, version):
    program = embedded("embedded_python.c", strip(version, monkeypatch))
    target = test_python.stage(launch, "cycles", tmp_path, python=program)
    test_python.check_cycles(test_python.judged(target), target)
