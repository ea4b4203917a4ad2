"""Holders whose release is out of sight, and threads that only seem to hold."""
import pytest

from harness import Build, dump


def named(snapshot, tid):
    return [holder["tid"] for holder in snapshot.awaited(tid)["holders"]]


@pytest.mark.parametrize("how", [Build(stripped=True), Build("clang", stripped=True)], ids=str)
@pytest.mark.parametrize("shape", ["table", "endless", "new-lock", "other-calls", "never"])
def test_reader_is_named_whatever_lies_ahead(start, shape, how):
    target = start("hard_holders.c", "reader", shape, how=how)
    assert named(dump(target), target.tid("waiter")) == [target.tid("holder")]


def test_crash_inside_free_deadlocks_the_handler(start):
    target = start("hard_holders.c", "crash", how=Build(stripped=True))
    assert dump(target, settle="50ms").finding("deadlock")["threads"] == [target.tid("holder")]


def test_waiter_in_realloc_is_not_the_holder(start):
    target = start("hard_holders.c", "realloc", how=Build(stripped=True))
    snapshot = dump(target, settle="50ms")
    assert snapshot.awaited(target.tid("waiter"))["name"] == "malloc main arena"
    assert named(snapshot, target.tid("waiter")) == [target.tid("holder")]
    assert not snapshot.hangs
