"""Runs a shell command in a new aarch64 VM, with lockwatch on its PATH. Needs `make vm`."""
import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.cpus import CROSS  # noqa: E402
from harness.vm import VirtualMachine  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command")
    parser.add_argument("files", nargs="*", type=Path, help="the command's $1 and so on: each is "
                        "copied in if it exists, and otherwise copied out afterwards")
    options = parser.parse_args()
    machine = VirtualMachine()
    machine.copy_in(CROSS / "lockwatch")
    result = machine.run(
        ["sh", "-c", options.command, "sh", *(path.absolute() for path in options.files)],
        env={"PATH": f"{CROSS}:/bin"}, timeout=600)
    print(result.stdout, end="")
    print(result.stderr, end="", file=sys.stderr)
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
