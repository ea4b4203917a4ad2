"""The commands and files of version 0.1.0 still work.

That version wrote everything in tests/samples/0.1.0 but commands.txt, from programs in
tests/targets. Each NAME.profile.json is its report on NAME.lw.
"""
import contextlib
import json
import os
import shutil
import subprocess

import pytest

from harness import (LOCKWATCH, ROOT, TIMEOUT, Target, build, dump, environment, lockwatch,
                     require)

SAMPLES = ROOT / "tests" / "samples" / "0.1.0"
NAMES = sorted(path.stem for path in SAMPLES.glob("*.lw"))
COMMANDS = [line.split(" ", 1) for line in (SAMPLES / "commands.txt").read_text().splitlines()
            if line[:1].isdigit()]
PROFILE_KEYS = ["--group-by", "sync-obj,thread,line", "--json"]
# Those that it documents as always written.
FIELDS = {
    "": "format version timestamp watched_s host arch processes threads locks findings warnings",
    "processes": "pid name parent_pid followed modules",
    "processes modules": "name path build_id load_bias",
    "threads": "pid tid name ns_tid state doing waits_for holds wait_mode wait_timed wait_steady "
               "spinning parked_s watched_s cpu_s rt_priority stack_complete stack_cut_reason "
               "frames",
    "threads frames": "pc function file line module offset inlined runtime signal",
    "locks": "id kind detail address pid name role state note key mutex any_holder_suffices "
             "more_holders unchanged_s holders waiters",
    "locks holders": "tid pid name mode evidence reason gone stack_current frame last_stack",
    "locks waiters": "tid",
    "findings": "kind summary threads locks queued root inferred",
}


def sample(name):
    return json.loads((SAMPLES / name).read_text())


def without_additions(new, old):
    """Leaves out the fields that the old version did not write."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_additions(new[key], old[key]) for key in new if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_additions, new, old))
    return new


def status_of(findings):
    return 3 if any(finding["kind"] != "stall" for finding in findings) else 0


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """The environment that commands.txt describes."""
    directory, bank = tmp_path_factory.mktemp("released"), build("bank.c")
    (directory / "lockwatch").symlink_to(LOCKWATCH)
    with contextlib.ExitStack() as stack:
        hung, stalled, idle = targets = [stack.enter_context(Target([bank, *args])) for args in
                                         [["cycle"], ["queue", "2"], ["closed"]]]
        for target in targets:
            target.wait_ready()
            target.wait_parked()
        subprocess.run([require("gcore"), "-o", directory / "core", str(hung.pid)], check=True,
                       env=environment(), stdin=subprocess.DEVNULL, capture_output=True,
                       timeout=TIMEOUT)
        hung.wait_parked()
        values = {"HUNG": hung.pid, "STALLED": stalled.pid, "IDLE": idle.pid, "BANK": bank,
                  "TID": hung.tid("teller-0"), "ADDRESS": hex(idle.locks["accounts[0].lock"]),
                  "CORE": directory / f"core.{hung.pid}",
                  "PATH": f"{directory}:{os.environ['PATH']}"}
        yield environment() | {name: str(value) for name, value in values.items()}
    shutil.rmtree(directory)


@pytest.mark.parametrize("status, command", COMMANDS, ids=[text[:70] for _, text in COMMANDS])
def test_command(variables, tmp_path, status, command):
    (tmp_path / "debug").mkdir()
    for suffix in [".json", ".lw"]:
        shutil.copy(SAMPLES / f"deadlock{suffix}", tmp_path / f"hang{suffix}")
        shutil.copy(SAMPLES / f"stall{suffix}", tmp_path)
    reading, writing = os.pipe()  # a target ends when its input does
    with open(reading) as silence, open(writing, "w"):
        result = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=variables, stdin=silence,
                                capture_output=True, text=True, timeout=TIMEOUT)
    assert result.returncode == int(status), result.stderr


def test_a_new_snapshot_has_every_field(start):
    snapshot = dump(start("bank.c", "cycle")).json
    assert (snapshot["format"], snapshot["version"]) == ("lockwatch-snapshot", 1)
    for path, fields in FIELDS.items():
        objects = [snapshot]
        for step in path.split():
            objects = [inner for outer in objects for inner in outer[step]]
        assert objects and all(set(fields.split()) <= set(each) for each in objects), path


def test_the_samples_have_every_finding_and_many_locks():
    snapshots = [sample(f"{name}.json") for name in NAMES]
    profiles = [sample(f"{name}.profile.json") for name in NAMES]
    for files in snapshots, profiles:
        assert {finding["kind"] for each in files for finding in each["findings"]} == {
            "deadlock", "orphaned", "lost-wakeup", "invalid-lock", "stall"}
    assert len({lock["kind"] for each in snapshots for lock in each["locks"]}) >= 20


@pytest.mark.parametrize("name", NAMES)
def test_a_snapshot_comes_back_the_same(name):
    old = sample(f"{name}.json")
    for options in [[], ["--full"], ["--dot"], ["--json"]]:
        result = lockwatch("dump", SAMPLES / f"{name}.json", *options)
        assert (result.returncode, result.stderr) == (status_of(old["findings"]), "")
    assert without_additions(json.loads(result.stdout), old) == old


@pytest.mark.parametrize("name", NAMES)
def test_a_recording_gives_the_same_profile(name):
    old = sample(f"{name}.profile.json")
    result = lockwatch("report", SAMPLES / f"{name}.lw", *PROFILE_KEYS)
    assert result.returncode == status_of(old["findings"])
    assert result.stderr == "" or "a futex that lockwatch does not know" in result.stderr
    new = json.loads(result.stdout)
    # That version had no row for a thread that is only blocked.
    new["rows"] = [row for row in new["rows"] if row["samples"] > row["blocked_samples"]]
    assert without_additions(new, old) == old


@pytest.mark.parametrize("name", NAMES)
def test_a_recording_replays(name):
    findings = sample(f"{name}.profile.json")["findings"]
    result = lockwatch(SAMPLES / f"{name}.lw", "-n", 1000, "-d", "1ms")
    assert (result.returncode, result.stderr) == (status_of(findings), "")
    assert result.stdout.count("\nAt ") + 1 == sample(f"{name}.profile.json")["samples"]
