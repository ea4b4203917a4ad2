"""The script behind `make demo`, and what plain `make` says when a library is missing."""
import re
import subprocess
from pathlib import Path

from harness import LOCKWATCH, ROOT, TIMEOUT, build, environment, wait_until


def test_demo_without_a_terminal_prints_the_deadlock_and_cleans_up():
    command = [ROOT / "tests/demo/run", LOCKWATCH, build(ROOT / "tests/demo/bank.c")]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            env=environment(), timeout=2 * TIMEOUT)
    assert result.returncode == 0, result.stderr
    for text in ["deadlock", "teller-1", "teller-2", "accounts[0].lock", "accounts[1].lock"]:
        assert text in result.stdout.split("$ ", 1)[1].lower()
    program = Path("/proc", re.search(r"dump -p (\d+)", result.stdout)[1], "exe")
    wait_until(lambda: not program.exists(), "the example has ended")


def test_missing_library_is_explained():
    result = subprocess.run([ROOT / "packaging/check-libraries", "cc", "-nostdinc"],
                            capture_output=True, text=True, timeout=TIMEOUT)
    assert result.returncode == 1
    for text in ["libunwind-ptrace.h", "make deps", "libunwind-dev"]:
        assert text in result.stderr
