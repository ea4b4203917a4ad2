"""Goroutines in other versions of Go, stripped: one with each form of timers and of sync.Mutex."""
import os

import pytest

from harness import Build
from harness.conda import conda_environment
from runtimes import test_go
from runtimes.test_go import TestEveryVersion, cgo, go, still_stacks  # noqa: F401

VERSIONS = os.environ.get("LOCKWATCH_GOS", "1.22 1.26").split()


@pytest.fixture(params=VERSIONS)
def how(request):
    return Build(str(conda_environment(f"go-nocgo={request.param}") / "bin" / "go"), stripped=True)


# Each version takes long to compile its support for C.
@pytest.mark.parametrize("how", VERSIONS[-1:], indirect=True)
class TestNewestWithC(test_go.TestEveryVersionWithC):
    pass
