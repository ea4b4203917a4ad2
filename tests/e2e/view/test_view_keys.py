"""The live view's keys and mouse, and the replay of files, driven through a real terminal."""
import re
import stat
import subprocess

from harness import LOCKWATCH, TIMEOUT, environment, lockwatch, wait_until
from harness.terminal import KEY_BAR, row, selected


def wait_for_order(terminal, *gates):
    terminal.wait_for(r".*\n".join(row(f"gates[{gate}]") for gate in gates))


def three_queues(start):
    """Gate 2 has the most waiters, and gate 1 the fewest."""
    gates = start("gates.c")
    for gate in (2, 2, 2, 10, 10, 1):
        gates.send(f"queue {gate}")
    gates.wait_parked()
    return gates


def test_tabs_help_and_redraw(start, terminal, view):
    view(start("gates.c", 1), "--settle", 1000)
    terminal.wait_for("No deadlock, hang or stall found")
    for key, tab in (("Tab", "2 Threads"), ("t", "3 Tree"), ("F5", "2 Threads"), ("4", "4 Blame"),
                     ("Tab", "1 Locks"), ("BTab", "4 Blame"), ("3", "3 Tree"), ("1", "1 Locks"),
                     ("2", "2 Threads")):
        terminal.press(key)
        terminal.wait_for(rf"\[{tab}\]")
    for key, back in (("?", "q"), ("h", "h"), ("F1", "Escape")):
        terminal.press(key)
        terminal.wait_for("Ctrl-L +redraw")
        terminal.press(back)
        terminal.wait_for(KEY_BAR)

    terminal.press("Z")
    terminal.wait_for("Paused")
    terminal.press("-R")  # wipes the screen behind lockwatch's back
    assert "Quit" not in terminal.text()
    terminal.press("C-l")
    terminal.wait_for(KEY_BAR)


def test_sort_search_and_filter(start, terminal, view):
    view(three_queues(start), "--settle", 1000)
    for key, order in ((">", (1, 2, 10)), ("I", (10, 2, 1)), ("<", (2, 10, 1)), ("I", (1, 10, 2)),
                       ("F6", (1, 2, 10))):
        terminal.press(key)
        wait_for_order(terminal, *order)

    terminal.press("/", "S[1")
    terminal.wait_for(r"Search: S\[1_ ")
    for key, gate in (("F3", 10), ("Enter", 10), ("n", 1), ("N", 10)):
        terminal.press(key)
        terminal.wait_for(selected(f"gates[{gate}]"))
    terminal.press("/", "qq")
    terminal.wait_for(r"Search: qq_ \(not found\)")
    terminal.press("Enter", "\\", "s[2é")
    terminal.wait_for(r"No row shows 's\[2é'")
    terminal.press("BSpace", "Enter")
    terminal.wait_for(r"^ q Quit.* Filter: s\[2 ")
    terminal.wait_for(r" LOCK.*\n" + selected("gates[2]") + r".*\n *\n")
    terminal.press("Escape")
    wait_for_order(terminal, 1, 2, 10)
    terminal.press("F4", "s[10", "Enter")
    terminal.wait_for(r" LOCK.*\n" + selected("gates[10]") + r".*\n *\n")


def test_findings_and_holders(start, terminal, view):
    gates = three_queues(start)
    view(gates, "--settle", "50ms")
    terminal.wait_for(r"STALL \(finding 1 of 3\)")
    for number in (1, 2, 3, 1):
        terminal.press("f")
        terminal.wait_for(rf"STALL \(finding {number} of 3\): .* (gates\[\d+\])(.*\n)+>\1")
    terminal.press("o")
    terminal.wait_for(r"\[2 Threads\]")
    terminal.wait_for(rf"^> *{gates.pid} ")
    terminal.press("o")
    terminal.wait_for("no known holder|gone or was not sampled")


def test_finding_is_reached_past_a_filter(start, terminal, view):
    view(start("bank.c", "cycle", 2))
    terminal.wait_for("DEADLOCK")
    terminal.press("\\", "nothing", "Enter", "4")
    terminal.wait_for(r"\[4 Blame\]")
    terminal.press("f")
    terminal.wait_for(r"\[1 Locks\](.*\n)+>accounts")


def test_pause_and_rates(start, terminal, view):
    gates = start("gates.c", 1)
    view(gates, "-F", 5)
    terminal.wait_for(r"5\.0 Hz, own CPU [\d.]+%, every 50ms")
    terminal.press("-", "-", "+", "Z")
    terminal.wait_for("every 100ms")
    terminal.wait_for("Paused")
    gates.send("queue 7")
    gates.wait_parked()
    terminal.press("2", "1", "/")
    terminal.wait_for("Search:")
    assert "gates[7]" not in terminal.text()
    terminal.press("Enter", "Z")
    terminal.wait_for(row("gates[7]"))


def test_slows_down_to_save_cpu(start, terminal, view):
    view(start("gates.c", 40, 40), "-d", "1ms")
    terminal.wait_for(r"slowed to [\d.]+ Hz")


def test_mouse(start, terminal, view):
    view(three_queues(start), "--settle", 1000, env=["TERM=xterm"])
    terminal.click(*terminal.locate(row("gates[10]")))
    terminal.wait_for(selected("gates[10]"))
    terminal.click(*terminal.locate(row("gates[10]")), button=65)
    terminal.wait_for(r"^ gates\[10\](.*\n)+>")
    terminal.click(*terminal.locate(row("gates[10]")), button=64)
    terminal.wait_for(selected("gates[2]"))
    terminal.click(5, 20, button=65)
    terminal.wait_for(r"lines [2-4]-")
    for order in ((1, 2, 10), (10, 2, 1)):
        terminal.click(*terminal.locate("LOCK"))
        wait_for_order(terminal, *order)
    terminal.click(*terminal.locate("Tree"))
    terminal.wait_for(r"\[3 Tree\]")
    terminal.click(*terminal.locate("Quit"))
    assert terminal.status() == 0
    terminal.assert_restored()


def test_save_and_open_a_snapshot(start, terminal, view, tmp_path):
    bank = start("bank.c", "cycle", 2)
    terminal.run("cd", tmp_path)
    view(bank)
    terminal.wait_for("DEADLOCK")
    terminal.press("s", "F2")
    terminal.wait_for(rf"Saved lockwatch-{bank.pid}-[\d-]+\.json in")
    terminal.press("q")
    terminal.status()
    bank.close()
    first, second = tmp_path.glob("lockwatch-*.json")
    assert stat.S_IMODE(first.stat().st_mode) == stat.S_IMODE(second.stat().st_mode) == 0o600

    piped = lockwatch(first)
    assert (piped.returncode, piped.stdout) == (3, lockwatch("dump", first).stdout)
    gone = tmp_path / "gone"
    gone.mkdir()
    terminal.run("cd", gone)
    terminal.run(LOCKWATCH, first)
    terminal.wait_for("DEADLOCK")
    terminal.press("Down")
    terminal.wait_for(r"^ accounts.*\n>accounts")
    gone.rmdir()
    terminal.press("s")
    terminal.wait_for("Cannot save in")
    terminal.press("q")
    assert terminal.status() == 3


def test_replay(start, launch, terminal, tmp_path):
    gates, path = start("gates.c", 1), tmp_path / "gates.lw"
    recorder = launch([LOCKWATCH, "record", "-p", gates.pid, "-o", path, "--settle", 1000],
                      env=environment())
    wait_until(lambda: path.exists() and "At " in lockwatch(path).stdout, "a sample is written")
    gates.send("queue 7")
    wait_until(lambda: "gates[7]" in lockwatch(path).stdout, "the new waiter is written")
    recorder.process.terminate()
    recorder.process.wait()
    early = lockwatch(path, "-n", 2, "-d", "50ms").stdout
    assert len(re.findall(r"^At .* of ", early, re.MULTILINE)) == 2
    assert "gates[7]" not in lockwatch(path, "-n", 1).stdout
    piped = subprocess.run([LOCKWATCH, "-"], input=path.read_bytes(), capture_output=True,
                           env=environment(), timeout=TIMEOUT)
    assert piped.returncode == 1 and b"save it to a file first" in piped.stderr

    def position(*keys, unlike=None):
        terminal.press(*keys)
        return float(terminal.wait_for(rf"Paused +(?!{unlike}s)([\d.]+)s of")[1])

    terminal.run("env", "TERM=xterm", LOCKWATCH, path, "-d", "50ms")
    terminal.wait_for("Playing")
    end = float(terminal.wait_for(r"Paused +([\d.]+)s of \1s")[1])
    terminal.wait_for(row("gates[7]"))
    first = position("{", unlike=f"{end:.3f}")
    assert "gates[7]" not in terminal.text()
    second = position(".", unlike=f"{first:.3f}")
    assert first < second
    assert position(",", unlike=f"{second:.3f}") == first
    later = position("]", unlike=f"{first:.3f}")
    assert later > end / 20
    back = position("[", unlike=f"{later:.3f}")
    assert back < later
    assert position("}", unlike=f"{back:.3f}") == end
    terminal.click(55, terminal.locate("Paused")[1])
    assert 0.3 * end < position("C-l", unlike=f"{end:.3f}") < 0.8 * end
    terminal.press("Space")
    terminal.wait_for(r"Paused +([\d.]+)s of \1s")
    terminal.press("q")
    assert terminal.status() == 0
    terminal.assert_restored()


def test_files_that_cannot_be_shown(tmp_path):
    (tmp_path / "notes.txt").write_text("not a snapshot")
    for name in ("notes.txt", "missing.lw"):
        result = lockwatch(name, cwd=tmp_path)
        assert (result.returncode, result.stdout) == (1, "") and name in result.stderr
    assert lockwatch("notes.txt", "-p", 12, cwd=tmp_path).returncode == 2
