"""For targets whose waiters spin, and so never park."""
from .process import Target, wait_settled
from .tool import Json, Snapshot, dump


def dump_settled(target: Target | int, settle: str | None = "0") -> Snapshot:
    """One dump, once every thread has got to where it stays."""
    wait_settled(target if isinstance(target, int) else target.pid)
    return dump(target, settle=settle)


def spinners_deadlock(target: Target) -> Json:
    """A spinner's cycle is proved only by watching it."""
    (finding,) = dump_settled(target, settle=None).hangs
    assert finding["kind"] == "deadlock"
    return finding


def holders(lock: Json) -> set[tuple[int, str, str]]:
    return {(holder["tid"], holder["mode"], holder["evidence"]) for holder in lock["holders"]}
