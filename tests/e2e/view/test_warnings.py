"""Missing names take one line, in the view and in a dump, until the user asks for more."""
import re
import shutil

from harness import Build, build, dump, lockwatch
from harness.terminal import KEY_BAR

NAME = "(one|two|three)"


def test_missing_names_are_folded(launch, terminal, view, tmp_path):
    program = build("nameless_lock.c", Build(stripped=True))
    targets = [launch([shutil.copy(program, tmp_path / name)]) for name in ("one", "two", "three")]
    for target in targets:
        target.expect("ready")
    pids = ",".join(str(target.pid) for target in targets)

    warnings = [it for it in dump(targets[0], "-p", pids).warnings if "names are missing" in it]
    assert len(warnings) == 3
    full = lockwatch("dump", "-p", pids, "--full").stdout
    assert all(warning in full for warning in warnings)
    (line,) = [it for it in lockwatch("dump", "-p", pids).stdout.splitlines() if "missing" in it]
    assert re.match(f"  names are missing for {NAME}, {NAME} and 1 more; dump --full", line)

    view(targets[0], "-p", pids, env=["TERM=xterm"])
    terminal.wait_for("finding 1 of 3")
    terminal.press("Z")  # so that no line moves under the mouse
    terminal.wait_for("Paused")
    for show in (lambda: terminal.press("w"), lambda: terminal.click(*terminal.locate("w says"))):
        terminal.wait_for(rf"names are missing for {NAME} and 2 more; w says why *\n *\[1 Locks")
        show()
        terminal.wait_for(r"(?s)Warnings.*\sis\s+stripped.*build-id")
        terminal.press("w")
        terminal.wait_for(KEY_BAR)
