"""What each view shows of real targets. Keys and terminals are tested in test_view*.py."""
from harness import build
from harness.accuracy import WITH_TBB


def test_a_deadlock_in_every_view(start, terminal, view):
    bank = start("bank.c", "cycle", 2, 3)
    first, second = bank.tid("teller-0"), bank.tid("teller-1")
    view(bank)
    terminal.wait_for(r"^>accounts\[0\]\.lock .* 4 +\S+ +80% █")
    terminal.wait_for(rf"^ +> +{bank.lines['transfer']} \| .*pthread_mutex_lock\(&to->lock\)")

    terminal.press("2")
    terminal.wait_for(rf"^>{first} .* DEADLOCK .* transfer +W+\s*\n {second} .* DEADLOCK ")
    terminal.wait_for(r"holds accounts\[0\]\.lock, with 4 waiters")

    terminal.press("3")
    terminal.wait_for(rf"^>┌► {first} .*\n │  └─ 3 threads .*\n ├► {second} .*\n"
                      rf" └─ back to {first} +DEADLOCK")
    terminal.press("Down")
    terminal.wait_for(r"3 threads waiting for accounts\[0\]\.lock")
    terminal.resize(200, 60)
    terminal.wait_for(r"^ deadlock: .*teller-1")

    terminal.press("4")
    terminal.wait_for(r"^>transfer +bank\.c:\d+ +others wait +100% █+ +5\.00 +\d+")
    terminal.press("g", "g")
    terminal.wait_for(r"^.accounts\[0\]\.lock +transfer +others wait +80% ")
    terminal.press("m", "m", "m", "g")
    terminal.wait_for(rf"^.{second} \(teller-1\) +transfer +waits +20% ")


def test_a_lock_outlasts_its_burst(start, terminal, view):
    bank = start("bank.c", "queue", 3)
    view(bank, "--ascii")
    terminal.press("2")
    holder = terminal.wait_for(r"^>(\d+) .* BLOCKS 3 ")[1]
    terminal.press("3")
    terminal.wait_for(rf"^>{holder} .*\n `- 3 threads ")
    assert terminal.text().isascii()
    terminal.press("1")
    bank.send("release")
    terminal.wait_for(rf"^.\S+ +mutex +was {holder} .* 0 +- +\d+% ")
    terminal.wait_for(r"Nobody waits now\. \S+ ago, with \d waiters?:")


def test_an_inferred_holder_is_marked_everywhere(start, terminal, view):
    target = start("tbb_locks.cpp", "held", "spin_mutex", "global", how=WITH_TBB, parked=False)
    holder = target.tid("holder")
    terminal.resize(200, 60)
    view(target)
    terminal.wait_for(rf"^>.* spinlock +\?{holder} ")
    terminal.wait_for(rf"inferred holder {holder} .*\n +evidence: \w")
    terminal.press("2")
    terminal.wait_for(rf"^>{holder} .* \?BLOCKS \d")
    terminal.wait_for(r" spinning +\d+% .* S+\s*$")
    terminal.press("3")
    terminal.wait_for(rf"^>\?{holder} ")


def test_blame_names_the_slow_holder_of_a_busy_lock(launch, terminal, view):
    program = build("timed_locks.cpp", WITH_TBB)
    view(launch([program, "mutex", "sleeps", 60, 10000, 20, 1000, 3]))
    terminal.press("4")
    terminal.wait_for(r"SAMPLES.*\n.sleep_for .* others wait .* \d\d+\s*$")
    terminal.wait_for(r"#\d+ +hold_slowly")
