"""For targets whose waiters spin, and so never park."""
from .process import Target, wait_until
from .tool import Json, Snapshot, dump


def dump_waiting(target: Target, *roles: str, settle: str = "0") -> Snapshot:
    """Dumps until every thread in those roles is seen to wait for a lock."""
    def look() -> Snapshot | None:
        snapshot = dump(target, settle=settle)
        waits = [snapshot.thread(tid)["waits_for"] for role in roles for tid in target.tids[role]]
        waiting = all(wait and snapshot.lock(wait)["role"] == "lock" for wait in waits)
        return snapshot if waiting else None
    return wait_until(look, f"{' and '.join(roles)} threads wait")


def await_deadlock(target: Target) -> Json:
    """A spinner's cycle is proved only by watching it."""
    (finding,) = wait_until(lambda: dump(target, settle="100ms").hangs, "a hang is found")
    assert finding["kind"] == "deadlock"
    return finding


def holders(lock: Json) -> set[tuple[int, str, str]]:
    return {(holder["tid"], holder["mode"], holder["evidence"]) for holder in lock["holders"]}
