"""Every output is a new private file, reached through no stranger's link, and loses no evidence."""
import json
import os
import re
import resource
import signal
import stat
import subprocess
from collections import Counter

import pytest

from harness import LOCKWATCH, ROOT, TIMEOUT, Target, environment, lockwatch, require, wait_until

SNAPSHOT = ROOT / "tests" / "samples" / "snapshot-v1.json"
STRANGER = 54321
WRITERS = ["dump", "record", "report"]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "run.lw"
    with Target(["sleep", "600"]) as target:  # a brief command could end before its first sample
        assert lockwatch("record", "-p", target.pid, "-d", 0.3, "-o", path).returncode == 0
    return path


@pytest.fixture
def write(recording):
    def run(writer, path, *options, **run_args):
        source = {"dump": [SNAPSHOT], "report": [recording]}.get(writer, ["--", "echo", "ran"])
        return lockwatch(writer, "-o", path, *options, *source, **run_args)
    return run


def plant(link, target):
    link.symlink_to(target)
    os.lchown(link, STRANGER, STRANGER)


@as_root
@pytest.mark.parametrize("writer", [*WRITERS, "watch"])
@pytest.mark.parametrize("path", ["to-file", "to-nothing", "to-directory/new", "to-directory/",
                                  "ours", "to-directory/../new"])
def test_a_strangers_link_is_refused(write, tmp_path, writer, path):
    private = tmp_path / "private"
    private.mkdir()
    (private / "file").touch()
    plant(tmp_path / "to-file", private / "file")
    plant(tmp_path / "to-nothing", private / "new")
    plant(tmp_path / "to-directory", private)
    (tmp_path / "ours").symlink_to("to-nothing")
    result = write(writer, path, *([] if writer == "watch" else ["--force"]), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"link of another user (uid {STRANGER})" in result.stderr
    assert [(file.name, file.stat().st_size) for file in private.iterdir()] == [("file", 0)]
    assert not (tmp_path / "new").exists()


@as_root
@pytest.mark.parametrize("writer", WRITERS)
def test_a_strangers_file_and_fifo_get_nothing(write, tmp_path, writer):
    tmp_path.chmod(0o1777)
    file, fifo = tmp_path / "file", tmp_path / "fifo"
    file.touch()
    os.mkfifo(fifo)
    for path in file, fifo:
        os.chown(path, STRANGER, STRANGER)
    with file.open("rb") as kept_open:
        assert write(writer, file).returncode != 1
        assert kept_open.read() == b"" != file.read_bytes()
    assert file.stat().st_uid == 0
    assert "FIFO of another user" in write(writer, fifo).stderr


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("umask", [0, 0o277])
def test_our_own_links_lead_to_a_new_private_file(write, tmp_path, writer, umask):
    (tmp_path / "real").mkdir()
    (tmp_path / "directory").symlink_to(tmp_path / "real")
    (tmp_path / "link").symlink_to("directory/../directory//out")
    out = tmp_path / "real" / "out"
    for _ in range(2):
        assert write(writer, tmp_path / "link", umask=umask).returncode != 1
        assert (stat.S_IMODE(out.stat().st_mode), out.stat().st_nlink) == (0o600, 1)
        assert list(out.parent.iterdir()) == [out] and (tmp_path / "link").is_symlink()
        out.chmod(0o666)
        (tmp_path / "old").unlink(missing_ok=True)
        os.link(out, tmp_path / "old")
    (tmp_path / "loop").symlink_to("loop")
    assert "Too many levels" in write(writer, tmp_path / "loop").stderr


@pytest.mark.parametrize("path", ["-", "/dev/stdout", "/dev/fd/3", "fifo", "/dev/null"])
@pytest.mark.parametrize("sink", ["| cat >out", ">out"])
def test_a_recording_goes_to_streams(launch, tmp_path, path, sink):
    os.mkfifo(tmp_path / "fifo")
    command = '"$0" record -d 50ms -p $1 -o $2'
    script = {"fifo": f"{command} & cat fifo", "/dev/fd/3": f"{command} 3>&1 >/dev/null"}
    result = subprocess.run(
        ["sh", "-c", f"({script.get(path, command)}) {sink}", LOCKWATCH,
         str(launch(["sleep", "600"]).pid), path],
        cwd=tmp_path, env=environment(), text=True, capture_output=True, timeout=TIMEOUT)
    assert "wrote" in result.stderr and (tmp_path / "fifo").is_fifo()
    assert lockwatch("report", tmp_path / "out").returncode == (path == "/dev/null")


def test_a_recording_replaces_another_and_survives_sigkill(launch, recording, tmp_path):
    path = tmp_path / "run.lw"
    path.write_bytes(recording.read_bytes())
    old = path.stat().st_ino
    recorder = launch([LOCKWATCH, "record", "-p", launch(["sleep", "600"]).pid, "-o", path],
                      env=environment())
    wait_until(lambda: path.stat().st_ino != old and "At " in lockwatch(path).stdout,
               "a sample is written")
    assert "another recording" in lockwatch("record", "-o", path, "--", "true").stderr
    recorder.process.kill()
    recorder.process.wait()
    assert "At " in lockwatch(path).stdout and list(tmp_path.iterdir()) == [path]


def test_a_recording_that_cannot_begin_leaves_the_old_one(write, recording, tmp_path):
    path = tmp_path / "run.lw"
    path.write_bytes(recording.read_bytes())
    result = write("record", path,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4, 4)))
    assert result.returncode == 1 and "File too large" in result.stderr
    assert path.read_bytes() == recording.read_bytes() and list(tmp_path.iterdir()) == [path]


@pytest.fixture
def evidence(launch, recording, tmp_path):
    def make(kind):
        path = tmp_path / "evidence.json"
        if kind == "core":
            pid = launch(["sleep", "600"]).pid
            subprocess.run([require("gcore"), "-o", tmp_path / "core", str(pid)], check=True,
                           capture_output=True, timeout=TIMEOUT)
            return (tmp_path / f"core.{pid}").rename(path)
        edited = json.dumps({"note": "x" * 3_000_000} | json.loads(SNAPSHOT.read_bytes()))
        path.write_bytes({"snapshot": SNAPSHOT.read_bytes(), "recording": recording.read_bytes(),
                          "edited snapshot": edited.encode("utf-16")}[kind])
        return path
    return make


@pytest.mark.parametrize("kind", ["snapshot", "edited snapshot", "recording", "core"])
def test_evidence_gives_way_only_to_its_own_kind_or_to_force(write, evidence, kind):
    path, name = evidence(kind), kind.split()[-1]
    before = path.read_bytes()
    for (writer, *options), makes in [(["dump"], "text"), (["dump", "--json"], "snapshot"),
                                      (["record"], "recording"), (["report"], "profile")]:
        if makes != name:
            result = write(writer, path, *options)
            assert (result.returncode, result.stdout) == (1, "") and path.read_bytes() == before
            assert f"overwrite a {name}" in result.stderr and "--force" in result.stderr
            options.append("--force")
        old = path.stat().st_ino
        assert write(writer, path, *options).returncode != 1 and path.stat().st_ino != old
        path.write_bytes(before)


def test_the_refusal_comes_before_the_work(evidence):
    path = evidence("recording")
    assert "--force" in lockwatch("dump", "-p", 2 ** 31 - 1, "-o", path).stderr
    assert "--force" in lockwatch("report", "missing.lw", "-o", path).stderr


@pytest.mark.parametrize("kind, command", [("snapshot", ["dump", "--json"]),
                                           ("recording", ["report"]), ("snapshot", ["record"])])
def test_force_never_loses_an_input(evidence, kind, command):
    path = evidence(kind)
    before = path.read_bytes()
    result = lockwatch(*command, "--force", "-o", path, "--", path)
    assert result.returncode == 1 and "being read" in result.stderr and path.read_bytes() == before


def test_watches_share_a_directory(launch, tmp_path):
    target, watches, rounds = launch(["sleep", "600"]), [], 8
    dumps, logs = tmp_path / "dumps", [tmp_path / f"log{i}" for i in range(6)]
    for log in logs:
        with log.open("w") as stderr:
            watches.append(launch([LOCKWATCH, "watch", "-p", target.pid, "-o", f"{dumps}/"],
                                  env=environment(), stderr=stderr))
        wait_until(lambda: "watching" in log.read_text(), "the watch has begun")
    for done in range(1, rounds + 1):
        for watch in watches:
            watch.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: all(log.read_text().count(".json") >= done for log in logs),
                   "each has saved a dump")
    said = []
    for log in logs:
        assert "cannot" not in log.read_text()
        paths = re.findall("wrote (.*)", log.read_text())
        assert list(Counter(path.rpartition(".")[0] for path in paths).values()) == [3] * rounds
        said += paths
    assert sorted(said) == sorted(map(str, dumps.iterdir()))
