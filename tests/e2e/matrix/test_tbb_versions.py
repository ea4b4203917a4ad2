"""oneTBB's locks again, with a newer release than Debian's."""
import dataclasses

import pytest

from harness.conda import conda_environment
from locks.test_tbb import KINDS, STRIPPED, check_holders, test_cycle  # noqa: F401


@pytest.fixture
def scene(start):
    prefix = conda_environment("tbb-devel=2023")
    flags = (f"-isystem{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib")

    def start_scene(*args, how, **options):
        target = start("tbb_locks.cpp", *args, **options,
                       how=dataclasses.replace(how, flags=how.flags + flags))
        with open(f"/proc/{target.pid}/maps") as maps:
            assert f"{prefix.resolve()}/lib/libtbb" in maps.read()
        return target
    return start_scene


@pytest.mark.parametrize("name", KINDS)
def test_holder(scene, name):
    evidence = "read" if name.startswith("queuing") else "inferred"
    check_holders(scene("held", name, "heap", how=STRIPPED), evidence=evidence)
