"""What the tests of waits that pass through no lock share."""
from pathlib import Path

from harness import Build, Snapshot, Target, dump, wait_until

STRIPPED = Build(stripped=True)


def activity(pid: int) -> dict[str, list[str]]:
    """Each thread's state and count of time slices."""
    return {task.name: [(task / "stat").read_text().rpartition(") ")[2][0],
                        (task / "schedstat").read_text().split()[2]]
            for task in Path(f"/proc/{pid}/task").iterdir()}


def wait_stuck(pid: int, tids: list[int], checks: int = 20) -> None:
    """Until those threads have stayed asleep for that many checks in a row."""
    history: list[list[list[str]]] = []

    def stuck() -> bool:
        now = activity(pid)
        history.append([now[str(tid)] for tid in tids])
        return history[-checks:] == [history[-1]] * checks and all(
            state != "R" for state, _ in history[-1])
    wait_until(stuck, "the threads stay asleep")


def judged(target: Target | int, *args: object, **options: object) -> Snapshot:
    """A dump with the usual settle time, held to what every verdict promises."""
    snapshot = dump(target, *args, settle=None, **options)
    expected = ("hang" if snapshot.hangs else "stall" if snapshot.findings
                else "undecided" if snapshot.unseen else "clear")
    assert snapshot.verdict == expected
    for finding in snapshot.findings:
        assert finding["next"]
        assert finding["root"] not in finding["threads"] + finding["queued"]
    assert all(entry["what"] and entry["next"] for entry in snapshot.unseen)
    return snapshot
