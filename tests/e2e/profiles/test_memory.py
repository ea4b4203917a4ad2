"""What recording many processes costs."""
import os
import subprocess

import pytest

from harness import LOCKWATCH, build, environment
from harness.accuracy import report_rows

CHILDREN = 100
LIMIT_MIB = 100


@pytest.mark.parametrize("libc_symbols", [False, True], ids=["stripped-libc", "libc-symbols"])
@pytest.mark.parametrize("how", ["fork", "exec"])
def test_a_hundred_children_share_their_binaries(start, tmp_path, how, libc_symbols):
    target = start("siblings.c", CHILDREN, *[build("siblings.c")] * (how == "exec"))
    file = tmp_path / "run.lw"
    command = [LOCKWATCH, "record", "--children", "-p", str(target.pid), "-d", "1s", "-o", file]
    with subprocess.Popen(command, env=environment(libc_symbols)) as recorder:
        _, status, usage = os.wait4(recorder.pid, 0)
    assert status == 0
    assert len(report_rows("process", file)) == CHILDREN
    assert usage.ru_maxrss < LIMIT_MIB * 1024
