"""No all-clear for what lockwatch cannot see, in any of its outputs; and evidence in any case."""
import json
import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from cli.test_watch import is_alive, watch  # noqa: F401
from harness import Snapshot, build, dump, lockwatch, require, wait_until
from waits.scenes import STRIPPED, judged, wait_stuck

CANNOT_TELL = "Cannot tell whether there is a hang"


@pytest.fixture
def play(launch):
    def begin(scene):
        target = launch([build("standstills.cpp", STRIPPED), scene, "nothing"])
        target.wait_ready()
        wait_stuck(target.pid, target.threads())
        return target
    return begin


def test_an_unknown_futex_in_each_output(play, watch, view, terminal, tmp_path):  # noqa: F811
    target = play("unknown-futex")
    (unseen,) = judged(target).unseen
    assert str(target.tid("member")) in unseen["what"]
    sentence = f"{CANNOT_TELL}: {unseen['what']}. Next: {unseen['next']}."
    assert lockwatch("dump", "-p", target.pid).stdout.splitlines()[0] == sentence
    watch("-p", target.pid, "--stuck", "100ms").await_log(sentence)
    view(target)
    terminal.wait_for(CANNOT_TELL)

    recording = tmp_path / "run.lw"
    lockwatch("record", "-p", target.pid, "-d", "0.5", "-o", recording)
    assert lockwatch("report", recording).stdout.startswith("Cannot tell")
    assert json.loads(lockwatch("report", recording, "--json").stdout)["verdict"] == "undecided"
    assert CANNOT_TELL in lockwatch("top", recording).stdout
    assert "does not know that futex" in lockwatch("report", recording, "--format", "html").stdout


def test_a_file_from_before_verdicts_is_judged_by_what_it_holds(play, tmp_path):
    old = judged(play("unknown-futex")).json
    del old["verdict"], old["unseen"]
    (tmp_path / "old.json").write_text(json.dumps(old))
    assert lockwatch("dump", tmp_path / "old.json").stdout.startswith(CANNOT_TELL)


def test_one_look_at_a_lock_decides_nothing(start):
    target = start("handovers.c", "returning", 3_600_000, parked=False)
    wait_stuck(target.pid, target.tids["waiter"])
    assert dump(target, settle="0").verdict != "clear"


def test_a_core_whose_stacks_are_zeros(play, tmp_path):
    target = play("idle-pool")
    core = tmp_path / f"core.{target.pid}"
    subprocess.run([require("gcore"), "-o", tmp_path / "core", str(target.pid)], check=True,
                   capture_output=True)
    assert Snapshot(lockwatch("dump", "--core", core, "--json")).verdict == "clear"

    pointer = int(Path(f"/proc/{target.pid}/syscall").read_text().split()[-2], 16)
    image = bytearray(core.read_bytes())
    (table,), (count,) = struct.unpack_from("Q", image, 32), struct.unpack_from("H", image, 56)
    for _, _, offset, address, _, size, _, _ in struct.iter_unpack(
            "II6Q", image[table:table + 56 * count]):
        if address <= pointer < address + size:
            image[offset:offset + size] = bytes(size)
    core.write_bytes(image)
    snapshot = Snapshot(lockwatch("dump", "--core", core, "--json"))
    assert snapshot.verdict == "undecided" and "no usable stack" in snapshot.unseen[0]["what"]


@pytest.mark.parametrize("options", [[], ["--children"]])
def test_a_child_that_may_not_be_read(launch, options):
    hide = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print('ready'); time.sleep(999)"
    limited = [] if os.geteuid() else [require("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    parent = launch([*limited, "sh", "-c", f'/usr/bin/python3 -uc "{hide}"; :'])
    parent.expect("ready")
    snapshot = judged(parent, *options, prefix=limited)
    assert snapshot.verdict == "undecided" and "could not be read" in snapshot.unseen[0]["what"]


def test_a_wrapper_is_no_clearer_than_its_child(launch):
    wrapper = launch(["sh", "-c", f"{build('standstills.cpp', STRIPPED)} second-lock heartbeat; :"])
    wrapper.wait_ready()
    wait_stuck(wrapper.tid("main"), wrapper.tids["member"])
    assert sorted(judged(wrapper).finding("deadlock")["threads"]) == sorted(wrapper.tids["member"])


def test_the_command_line_is_kept_only_if_asked_for(launch, tmp_path):
    command = ["sh", "-c", "echo ready; read line", "a secret", ""]
    target = launch(command, cwd=tmp_path)
    target.expect("ready")
    assert "secret" not in lockwatch("dump", "-p", target.pid, "--json").stdout
    (process,) = dump(target, "--argv").json["processes"]
    assert (process["argv"], process["cwd"]) == (command, str(tmp_path))
    lockwatch("record", "-p", target.pid, "--argv", "-d", "0.1", "-o", tmp_path / "run.lw")
    assert f"{tmp_path} as: sh -c 'echo ready; read line' 'a secret' ''" in lockwatch(
        "top", tmp_path / "run.lw").stdout


@pytest.mark.parametrize("to_group", [False, True])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_job_that_is_ended_leaves_a_dump(watch, number, to_group):  # noqa: F811
    watcher = watch("--", "sleep", "1000", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_until(watcher.out.exists, "it has begun")
    watcher.request()
    (os.killpg if to_group else os.kill)(watcher.process.pid, number)
    assert watcher.status() == 128 + number
    assert [each["processes"][0]["name"] for each in watcher.dumps()] == ["sleep", "sleep"]


@pytest.mark.parametrize("kill", [False, True])
def test_a_timeout_saves_whatever_there_is(watch, kill):  # noqa: F811
    watcher = watch("--timeout", "300ms", *(["--kill"] if kill else []), "--", "sleep", "1000")
    assert watcher.status() == 3
    (saved,) = watcher.dumps()
    assert saved["verdict"] == "clear"
    assert is_alive(saved["processes"][0]["pid"]) != kill


def test_a_job_that_ends_in_time_keeps_its_status(watch):  # noqa: F811
    watcher = watch("--timeout", "1h", "--", "sh", "-c", "exit 7")
    assert (watcher.status(), watcher.dumps()) == (7, [])
