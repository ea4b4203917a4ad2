"""Sentences and names by place are made again when a saved snapshot gets its names."""
import json
import shutil

from harness import Snapshot, build, dump, lockwatch
from names.test_names import split


def test_a_lock_named_by_place_is_renamed_in_every_sentence(launch, tmp_path):
    program = shutil.copy(build("nameless_lock.c"), tmp_path / "program")
    split(program, tmp_path / "debug" / "program.debug")
    target = launch([program])
    target.wait_ready()
    target.wait_parked()
    bare = dump(target, settle="100ms")
    assert "mutex in program+0x" in bare.finding("stall")["summary"]
    named = Snapshot(lockwatch("dump", "-", "--json", "--debug-dir", tmp_path / "debug",
                               input=json.dumps(bare.json)))
    waiter = named.thread(target.tids["waiter"][0])
    (name,) = [lock["name"] for lock in named.locks if lock["id"] == waiter["waits_for"]]
    assert name.startswith("mutex in take (nameless_lock.c:")
    assert waiter["doing"] == f"waiting for {name}"
    summary = named.finding("stall")["summary"]
    assert f"holds {name} and" in summary and "0x" not in summary
