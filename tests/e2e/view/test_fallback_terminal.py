"""The view on a terminal for which the system has no terminfo entry."""
import pytest

from harness.terminal import row, selected


@pytest.mark.parametrize("name", ["tmux-not-installed", "screen-not-installed"])
def test_keys_colour_and_restoring(start, terminal, view, name):
    view(start("bank.c", "cycle", 2, 3), env=[f"TERM={name}"])
    terminal.wait_for("DEADLOCK")
    terminal.wait_for(selected("accounts[0].lock"))
    assert "\x1b[41m" in terminal.text(styled=True)
    assert terminal.ask("alternate_on") == "1"
    for key, index in [("Down", 1), ("Up", 0), ("End", 1), ("Home", 0)]:
        terminal.press(key)
        terminal.wait_for(selected(f"accounts[{index}].lock"))
    for end, home in [("\x1bOF", "\x1bOH"), ("\x1b[8~", "\x1b[7~")]:  # of xterm, and of rxvt
        for key, index in [(end, 1), (home, 0)]:
            terminal.press("-l", key)
            terminal.wait_for(selected(f"accounts[{index}].lock"))
    column, line = terminal.locate(row("accounts[1].lock"))
    terminal.press("-l", f"\x1b[M {chr(33 + column)}{chr(33 + line)}")  # a click, in the old code
    terminal.wait_for(selected("accounts[1].lock"))
    terminal.press("q")
    assert terminal.status() == 3
    terminal.assert_restored()
