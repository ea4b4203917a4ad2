"""What dump prints, from a process and from a saved snapshot."""
import gzip
import json
import lzma
import os
import pty
import subprocess
from pathlib import Path

import pytest

from harness import LOCKWATCH, ROOT, Snapshot, environment, lockwatch, require

SAMPLE = ROOT / "tests" / "samples" / "snapshot-v1.json"

CONTRACT = {
    "format", "version", "processes", "threads", "locks", "findings", "warnings", "pid", "name",
    "tid", "waits_for", "holds", "parked_s", "stack_complete", "frames", "pc", "function", "module",
    "offset", "file", "line", "inlined", "id", "kind", "address", "holders", "waiters", "mode",
    "evidence", "summary",
}


def test_a_pager_keeps_nothing_of_the_target_open(start):
    """A mapped program would keep its file system busy, even once the target has been killed."""
    target = start("herd.c", 100)  # more JSON than a pipe holds
    with subprocess.Popen([LOCKWATCH, "dump", "-p", str(target.pid), "--settle=0", "--json"],
                          stdout=subprocess.PIPE, pipesize=4096, env=environment()) as dumping:
        first = dumping.stdout.read(1)
        ours = Path(f"/proc/{dumping.pid}")
        mapped = (ours / "maps").read_text()
        opened = [os.readlink(fd) for fd in (ours / "fd").iterdir()]
        assert len(json.loads(first + dumping.stdout.read())["threads"]) == 100
    assert "[stack]" in mapped and os.readlink(f"/proc/{target.pid}/exe") not in mapped
    assert not [name for name in opened if name.startswith(("/proc/", "anon_inode:"))]


def test_the_verdict_comes_first(start):
    target = start("bank.c", "cycle", 2, 5)
    result = lockwatch("dump", "-p", target.pid)
    assert (result.returncode, result.stderr) == (3, "")
    verdict = result.stdout.split("\n\n")[0]
    assert verdict.startswith("DEADLOCK")
    for i in range(2):
        assert f"{target.tid(f'teller-{i}')} (teller-{i}) holds accounts[{i}].lock" in verdict
    assert verdict.count(f"in transfer (bank.c:{target.lines['transfer']}), parked for") == 2
    assert "5 more threads are queued behind" in verdict
    assert result.stdout.index("\nLocks\n") < result.stdout.index("\nStacks\n")


def test_no_hang(start):
    result = lockwatch("dump", "-p", start("bank.c", "closed").pid)
    assert result.returncode == 0
    assert result.stdout.startswith("No hang found.\n")


def test_two_thousand_threads_fit_two_pages(start, tmp_path):
    path = tmp_path / "herd.json"
    lockwatch("dump", "-p", start("herd.c", 2000).pid, "--json", "-o", path)
    assert len(json.loads(path.read_bytes())["threads"]) >= 2000
    assert 20 < len(lockwatch("dump", path).stdout.splitlines()) <= 132
    assert lockwatch("dump", path, "--json").stdout == path.read_text()


def test_graphviz_finds_the_cycle(start):
    target = start("bank.c", "cycle", 3, 20)
    graph = lockwatch("dump", "-p", target.pid, "--dot").stdout
    drawn = subprocess.run([require("dot"), "-Tjson0"], input=graph, text=True, check=True,
                           capture_output=True)
    assert drawn.stderr == ""
    layout = json.loads(drawn.stdout)
    marked = {edge["tail"]: edge["head"] for edge in layout["edges"] if "penwidth" in edge}
    assert len(marked) == 6 and set(marked) == set(marked.values())
    assert sum(node["label"].startswith("20 threads") for node in layout["objects"]) == 1


@pytest.mark.parametrize("env, coloured", [
    ({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_only_on_a_willing_terminal(env, coloured):
    env = {"TERM": "xterm", "NO_COLOR": "", **env}
    assert "\033" not in lockwatch("dump", SAMPLE, env=env).stdout
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        lockwatch("dump", SAMPLE, stdout=terminal, env=env)
        assert screen.read(1) == (b"\033" if coloured else b"D")


def restrict(value, keep):
    if isinstance(value, dict):
        return {key: restrict(item, keep) for key, item in value.items() if key in keep}
    return [restrict(item, keep) for item in value] if isinstance(value, list) else value


def reread(document):
    return Snapshot(lockwatch("dump", "-", "--json", input=json.dumps(document))).json


def test_the_version_1_sample_opens_whole():
    keys = set()
    saved = json.loads(SAMPLE.read_bytes(), object_hook=lambda item: keys.update(item) or item)
    assert keys >= CONTRACT
    assert restrict(Snapshot(lockwatch("dump", SAMPLE, "--json")).json, keys) == saved


def test_the_contract_is_enough():
    bare = restrict(json.loads(SAMPLE.read_bytes()), CONTRACT)
    assert restrict(reread(bare), CONTRACT) == bare
    assert "in transfer (bank.c:" in lockwatch("dump", "-", input=json.dumps(bare)).stdout


def test_unknown_fields_are_ignored():
    saved = json.loads(SAMPLE.read_bytes())
    extended = json.loads(SAMPLE.read_bytes(), object_hook=lambda item: item | {"later": [{}]})
    assert reread(extended) == reread(saved)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_snapshot_survives_editors(encoding, tmp_path):
    saved = json.loads(SAMPLE.read_bytes())
    saved["threads"][0]["name"] = "é锁🔒"
    path = tmp_path / "edited.json"
    text = json.dumps(saved, indent="\t", sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding=encoding, newline="\r\n")
    result = Snapshot(lockwatch("dump", path, "--json"))
    assert result.json == reread(saved) and result.threads[0]["name"] == "é锁🔒"


def test_a_snapshot_survives_a_ticket():
    fenced = lockwatch("dump", "-", input=f"```json\n{SAMPLE.read_text()}```\n")
    assert (fenced.returncode, fenced.stdout) == (3, lockwatch("dump", SAMPLE).stdout)


@pytest.mark.parametrize("damage, cause", [
    (lambda data: b"", "is empty"),
    (lambda data: data[:len(data) // 2], "is cut short"),
    (lambda data: data + data, "is damaged at line"),
    (lambda data: b"DEADLOCK: the text form", "is not a JSON object"),
    (lambda data: b'{"name": "package"}', "is not a snapshot"),
    (lambda data: b'{"a":' * 100_000, "depth"),
    (lambda data: b"\x7fELF\2\1\1\0", "core file"),
    (gzip.compress, "gunzip"),
    (lzma.compress, "unxz"),
    (lambda data: data.replace(b'"version": 1', b'"version": 2'), "newer lockwatch"),
])
def test_other_files_are_refused(damage, cause, tmp_path):
    path = tmp_path / "file"
    path.write_bytes(damage(SAMPLE.read_bytes()))
    result = lockwatch("dump", path)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{path} is" in result.stderr and cause in result.stderr


def test_the_size_limit_is_stated(tmp_path):
    path = tmp_path / "huge"
    path.touch()
    os.truncate(path, 257 << 20)
    result = lockwatch("dump", path)
    assert result.returncode == 1 and "limit of 256 MiB" in result.stderr
