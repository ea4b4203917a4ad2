"""The live view, driven through a real terminal."""
import os
import pty
import re
import signal
import subprocess
import unicodedata

import pytest

from harness import LOCKWATCH, TIMEOUT, environment, lockwatch, wait_until
from harness.terminal import KEY_BAR, process_fields, row, selected

SELECTED = r"^>(gates\[\d+\])"
COLOUR = r"\x1b\[(\d+;)*[34][0-8][;m]"


def cells(text):
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def test_deadlock_fits_a_small_terminal(start, terminal, view):
    bank = start("bank.c", "cycle", 2, 3)
    view(bank)
    terminal.wait_for("DEADLOCK")
    terminal.wait_for(rf"\(pid {bank.pid}\)")
    terminal.wait_for("6 threads: 0 running, 5 waiting for locks, 0 spinning, 1 idle")
    terminal.wait_for(rf"^>accounts\[0\].* mutex +{bank.tid('teller-0')} .* transfer: .* 4 ")
    terminal.wait_for(rf"^ accounts\[1\].* mutex +{bank.tid('teller-1')} .* transfer: .* 1 ")
    terminal.wait_for(rf"holder {bank.tid('teller-0')} \(teller-0\) is ")
    terminal.wait_for(rf"transfer +bank.c:{bank.lines['transfer']}")
    terminal.press("q")
    assert terminal.status() == 3
    terminal.assert_restored()


def test_alike_waiters_are_merged(start, terminal, view):
    bank = start("bank.c", "queue", 50)
    terminal.resize(200, 60)
    view(bank)
    terminal.wait_for("50 waiters are ")
    terminal.wait_for(" and 44 more")
    assert len(re.findall(rf"customer +bank.c:{bank.lines['customer']}", terminal.text())) == 1


def test_stall_comes_and_goes_and_is_no_hang(start, terminal, view):
    bank = start("bank.c", "queue")
    view(bank, "--settle", "100ms")
    terminal.wait_for("STALL")
    bank.send("release")
    terminal.wait_for("0 waiting for locks")
    terminal.wait_for("No deadlock, hang or stall found")
    assert "STALL" not in terminal.text()
    terminal.press("F10")
    assert terminal.status() == 0


def test_locks_come_before_idle_waits(start, terminal, view):
    view(start("gates.c", 1, 5))
    terminal.wait_for(r"^>gates\[0\] +mutex .*\n( pipe.*\n)? bell +condvar .* 5 ")
    assert re.search(r"\x1b\[(0;)?2m(\x1b\[\d+m)* (pipe:|bell )", terminal.text(styled=True))


def test_selection_follows_its_lock(start, terminal, view):
    gates = start("gates.c")
    view(gates, "--settle", "1000")
    for gate in (1, 1, 2):
        gates.send(f"queue {gate}")
    terminal.wait_for(selected("gates[1]") + r".* 2 .*\n" + row("gates[2]"))
    terminal.press("Down")
    terminal.wait_for(selected("gates[2]"))

    for gate in (2, 2):
        gates.send(f"queue {gate}")
    terminal.wait_for(selected("gates[2]") + r".* 3 .*\n" + row("gates[1]"))
    terminal.wait_for(r"gates\[2\]: mutex 0x")
    gates.send("open 2")
    terminal.wait_for(row("gates[1]") + r".*\n" + selected("gates[2]"))


def test_paging_through_locks_and_stacks(start, terminal, view):
    view(start("gates.c", 40), "--settle", "1000")
    first = terminal.wait_for(SELECTED)[1]
    first_page = re.findall(r"^[ >](gates\[\d+\])", terminal.text(), re.MULTILINE)
    off_first_page = rf"^>(?!{'|'.join(map(re.escape, first_page))})\S"
    for away, back in (("NPage", "PPage"), ("End", "Home")):
        terminal.press(away)
        terminal.wait_for(off_first_page)
        terminal.press(back, "Up")
        terminal.wait_for(selected(first))

    terminal.press("Enter", "Down", "Down")
    terminal.wait_for(r"lines 3-\d+ of")
    terminal.press("End")
    terminal.wait_for(r"lines \d+-(\d+) of \1 ")
    terminal.wait_for(selected(first))
    terminal.press("Left", "Down")
    terminal.wait_for(selected(first_page[1]))
    terminal.wait_for(r"lines 1-\d+ of")


def test_alive_at_any_size(start, terminal, view):
    view(start("bank.c", "cycle", 5, 3), env=["LINES=10", "COLUMNS=40"])
    for width, height in ((1, 1), (200, 2), (2, 50), (12, 3), (30, 8), (45, 12)):
        terminal.resize(width, height)
        terminal.press("Down", "Enter", "NPage", "Left")
        if width > 10:
            terminal.wait_for(r"^ DEADLOCK")
    terminal.resize(200, 60)
    terminal.wait_for(r"\A(.*\n){59} q Quit")
    terminal.wait_for(r"accounts\[4\]\.lock +mutex +\d+ \(teller-4\)")
    terminal.press("q")
    assert terminal.status() == 3


def test_wide_characters_keep_columns_aligned(start, terminal, view):
    terminal.resize(160, 30)
    view(start("gates.c", 1, 0, "銀行の窓口"))
    titles = terminal.wait_for(r"^ LOCK .*WAITERS")[0]
    line = terminal.wait_for(r"^(>gates.*銀行の窓口.* 1) ")[1]
    assert cells(line) == cells(titles)


def test_control_characters_stay_text(start, terminal, view):
    view(start("gates.c", 1, 0, "\x1b]2;owned\a\n\x1b[2J"))
    terminal.wait_for(re.escape(r"\x1b]2;owned\x07"))
    assert terminal.ask("pane_title") != "owned"


def test_colour_and_its_absence(start, terminal, view):
    gates = start("gates.c", 1, 0, "銀行")
    view(gates)
    assert re.search(COLOUR, terminal.text(styled=True))
    terminal.press("q")
    terminal.status()

    view(gates, env=["NO_COLOR=1", "LC_ALL=C"])
    terminal.wait_for(rf"holder {gates.pid} \(\?\?\)")
    assert terminal.text().isascii()
    assert not re.search(COLOUR, terminal.text(styled=True))


def test_plainer_by_option(start, terminal, view):
    view(start("gates.c", 1), "--ascii", "--no-color", "--no-mouse")
    terminal.wait_for(r"contention +#+ 100%")
    assert terminal.text().isascii()
    assert not re.search(COLOUR, terminal.text(styled=True))
    assert terminal.ask("mouse_any_flag") == "0"


def test_last_picture_stays_when_the_target_exits(start, terminal, view):
    bank = start("bank.c", "cycle", 2, 1)
    view(bank)
    terminal.wait_for("DEADLOCK")
    bank.close()
    terminal.wait_for("The process has exited")
    terminal.wait_for("DEADLOCK")
    terminal.press("Down")
    terminal.wait_for(rf"holder {bank.tid('teller-1')} ")
    terminal.press("q")
    assert terminal.status() == 3
    terminal.assert_restored()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGABRT", "SIGSEGV"])
def test_signal_restores_the_terminal(start, terminal, view, name):
    number = signal.Signals[name]
    terminal.enter("ulimit -c 0")
    os.kill(view(start("gates.c", 1), env=["ASAN_OPTIONS=handle_segv=0"]), number)
    assert terminal.status() == 128 + number
    terminal.assert_restored()


def test_suspend_and_resume(start, terminal, view):
    gates = start("gates.c", 1)
    pid = view(gates)
    terminal.press("C-z")
    assert terminal.status() == 128 + signal.SIGTSTP
    terminal.assert_restored()

    terminal.enter("bg; echo sent-$?")
    terminal.wait_for("sent-0")
    wait_until(lambda: process_fields(pid)[0] == "T", "the background job has stopped again")
    terminal.assert_restored()

    terminal.resize(100, 30)
    terminal.enter("fg")
    gates.send("queue 7")
    terminal.wait_for(r"\A(.*\n){29} q Quit")
    terminal.wait_for(row("gates[7]"))
    assert terminal.ask("mouse_any_flag") == "1"
    terminal.press("Down")
    terminal.wait_for(selected("gates[7]"))
    terminal.press("q")
    assert terminal.status() == 0
    terminal.assert_restored()


def test_suspending_leaves_no_thread_stopped(start, terminal, view):
    gates = start("gates.c", 40, 40)
    view(gates, "--stop=all", "-F", 1000)
    for _ in range(10):
        terminal.press("C-z")
        wait_until(lambda: terminal.foreground() == terminal.shell, "lockwatch is suspended")
        assert not [tid for tid in gates.threads() if gates.state(tid) in "tT"]
        terminal.enter("fg")
        terminal.wait_for(KEY_BAR)


def test_ends_when_the_terminal_goes_away(start):
    gates = start("gates.c", 1)
    master, slave = pty.openpty()
    # Not its controlling terminal, so no SIGHUP tells it.
    with subprocess.Popen([LOCKWATCH, "-p", str(gates.pid)], stdin=slave, stdout=slave,
                          env=environment() | {"TERM": "xterm"}, start_new_session=True) as process:
        try:
            os.close(slave)
            seen = b""
            while b"Quit" not in seen:
                seen += os.read(master, 4096)
            os.close(master)
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()


def test_keys_work_when_input_is_redirected(start, terminal, view):
    view(start("gates.c", 1), redirect="</dev/null")
    terminal.press("q")
    assert terminal.status() == 0


@pytest.mark.parametrize("setting", ["TERM=dumb", "TERM=no-such-terminal", "-uTERM"])
def test_unusable_terminal(start, terminal, setting):
    terminal.run("env", setting, LOCKWATCH, "-p", start("gates.c").pid)
    terminal.wait_for("lockwatch: cannot draw the live view: TERM.*lockwatch dump")
    assert terminal.status() == 1
    terminal.assert_restored()


def test_attach_error_stays_on_the_screen(start, terminal):
    gates = start("gates.c")
    gates.close()
    terminal.run(LOCKWATCH, "-p", gates.pid)
    terminal.wait_for(f"lockwatch: .*{gates.pid}")
    assert terminal.status() == 1


def test_count_ends_the_view_and_leaves_a_report(start, terminal):
    terminal.resize(120, 100)
    terminal.run(LOCKWATCH, "-p", start("bank.c", "cycle").pid, "-n", 3, "-d", "10ms")
    terminal.wait_for(r"accounts\[1\]\.lock")
    assert terminal.status() == 3
    terminal.assert_restored()
    assert "accounts[1].lock" in terminal.text()


def test_plain_text_without_a_terminal(start):
    bank = start("bank.c", "cycle")
    once = lockwatch("-p", bank.pid, "--settle", 0)
    thrice = lockwatch("top", "-p", bank.pid, "--settle", 0, "-n", 3, "-d", "10ms")
    assert once.returncode == thrice.returncode == 3
    assert "\x1b" not in thrice.stdout
    assert thrice.stdout.count("bank.c:") == 3 * once.stdout.count("bank.c:") > 0


def test_plain_text_ends_with_the_target(start, launch):
    gates = start("gates.c")
    watcher = launch([LOCKWATCH, "-p", gates.pid, "-n", 100000, "-d", "10ms"], env=environment())
    assert watcher.process.stdout.read(1)
    gates.close()
    assert watcher.process.stdout.read().endswith(b"The process has exited.\n")
    assert watcher.process.wait(TIMEOUT) == 0
