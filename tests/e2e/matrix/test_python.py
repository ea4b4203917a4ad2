"""The GIL in other versions of Python, stripped: one for each way of reading its holder."""
import os
import subprocess

import pytest

from harness import Build, build
from harness.conda import cached_directory, conda_environment
from test_gil import TestEveryVersion  # noqa: F401

VERSIONS = os.environ.get("LOCKWATCH_PYTHONS", "3.8 3.12 3.13 3.14").split()


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(params=["executable", "embedded"])
def python(request, version):
    prefix = conda_environment(f"python={version}")
    library = f"libpython{version}.so.1.0"

    def strip(directory):
        directory.mkdir()
        for path in prefix / "bin" / "python", prefix / "lib" / library:
            subprocess.run(["strip", "-o", directory / path.name, path], check=True)

    stripped = cached_directory(f"python-{version}-stripped", strip)
    program = stripped / "python"
    if request.param == "embedded":
        libraries = (str(stripped / library), f"-Wl,-rpath,{stripped}")
        program = build("embedded_python.c", Build(stripped=True, libraries=libraries))
    return ["env", f"PYTHONHOME={prefix}", program]
