"""What recording many processes costs."""
import pytest

from harness import build
from harness.accuracy import report_rows
from harness.tool import peak_bytes

pytestmark = pytest.mark.unsanitized

CHILDREN = 100
LIMIT_MIB = 100


@pytest.mark.parametrize("libc_symbols", [False, True], ids=["stripped-libc", "libc-symbols"])
@pytest.mark.parametrize("how", ["fork", "exec"])
def test_a_hundred_children_share_their_binaries(start, tmp_path, how, libc_symbols):
    target = start("siblings.c", CHILDREN, *[build("siblings.c")] * (how == "exec"))
    file = tmp_path / "run.lw"
    peak = peak_bytes("record", "--children", "-p", target.pid, "-d", "1s", "-o", file,
                      libc_symbols=libc_symbols)
    assert len(report_rows("process", file)) == CHILDREN
    assert peak < LIMIT_MIB << 20
