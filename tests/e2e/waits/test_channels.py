"""Pipes, sockets, terminals and FIFOs: each hang beside a healthy twin."""
import json
import os

import pytest

from harness import build, lockwatch, require
from waits.scenes import STRIPPED, judged, wait_stuck

STALLS = [*(("unread", channel) for channel in ("pipe", "unix", "datagram", "tcp", "terminal")),
          ("poll-for-room", "pipe"), ("poll-for-room", "tcp"), ("backlog", "unix")]
CYCLES = [(scene, channel) for scene in ("both-write", "both-read", "both-poll")
          for channel in ("unix", "tcp")]
OTHERS = [("suspended", "terminal"), ("draining", "terminal"), ("fifo", "pipe"),
          ("jobserver", "pipe"), ("left-open", "pipe"), ("uninterruptible", "unix")]


@pytest.fixture
def play(launch, tmp_path):
    def begin(scene, channel, health="hung", prefix=()):
        target = launch([*prefix, build("channels.c", STRIPPED), scene, channel, health],
                        cwd=tmp_path)
        target.expect("asking" if scene == "jobserver" and health != "hung" else "ready")
        if health == "hung":
            for pid in [target.pid, *target.tids["peer"]]:
                wait_stuck(pid, [pid], checks=60 if channel == "tcp" else 20)
        return target
    return begin


@pytest.mark.parametrize("scene, channel", STALLS)
def test_the_root_is_whoever_does_not_read(play, scene, channel):
    target = play(scene, channel)
    (finding,) = judged(target).findings
    assert (finding["kind"], finding["threads"], finding["root"]) == (
        "stall", [target.pid], target.tid("peer"))


@pytest.mark.parametrize("scene, channel", CYCLES)
def test_each_side_waits_for_the_other(play, scene, channel):
    target = play(scene, channel)
    (finding,) = judged(target).findings
    assert (finding["kind"], sorted(finding["threads"])) == (
        "deadlock", sorted([target.pid, target.tid("peer")]))


@pytest.mark.parametrize("scene, channel", STALLS + CYCLES + OTHERS)
def test_the_healthy_twin_is_no_hang(play, scene, channel):
    assert judged(play(scene, channel, "healthy")).hangs == []


def test_a_socket_is_followed_in_its_own_network_namespace(play):
    if os.geteuid():
        pytest.skip("a network namespace needs root")
    inside = [require("unshare"), "--net", "sh", "-c", f'{require("ip")} link set lo up; exec "$@"']
    target = play("unread", "tcp", prefix=[*inside, "sh"])
    snapshot = judged(target)
    assert snapshot.finding("stall")["root"] == target.tid("peer")
    socket = snapshot.awaited(target.pid)
    assert socket["name"] == f"socket to 127.0.0.1:{target.lines['port']}"
    assert int(socket["note"].split()[0]) > 0


@pytest.mark.parametrize("channel", ["tcp", "unaccepted"])
def test_a_client_that_gets_no_answer_is_undecided(play, channel):
    target = play("ask", channel)
    snapshot = judged(target)
    assert snapshot.verdict == "undecided"
    assert f"127.0.0.1:{target.lines['port']}" in snapshot.unseen[0]["what"]
    assert [holder["pid"] for holder in snapshot.awaited(target.pid)["holders"]] == [
        target.tid("peer")]


def test_a_worker_that_waits_for_orders_is_idle(play):
    assert judged(play("ask", "unix")).verdict == "clear"


def test_a_suspended_terminal_accuses_no_reader(play):
    (finding,) = judged(play("suspended", "terminal")).findings
    assert (finding["root"], "Ctrl-Q" in finding["next"]) == (None, True)


def test_a_terminal_that_does_not_drain(play):
    target = play("draining", "terminal")
    snapshot = judged(target)
    assert snapshot.awaited(target.pid)["detail"].startswith("draining")
    assert {finding["root"] for finding in snapshot.findings} == {target.tid("peer")}


def test_a_fifo_that_nobody_opens(play):
    target = play("fifo", "pipe")
    (finding,) = judged(target).findings
    assert (finding["threads"], finding["root"]) == ([target.pid], None)
    assert "FIFO fifo (nobody has it open for reading)" in finding["summary"]


def test_a_token_pipe_with_no_token_left(play):
    target = play("jobserver", "pipe")
    (finding,) = judged(target).findings
    assert (sorted(finding["threads"]), finding["root"]) == (
        sorted([target.pid, target.tid("peer")]), None)
    assert "token" in finding["next"]


def test_a_token_that_a_job_has_will_come_back(play):
    assert judged(play("jobserver", "pipe", "healthy")).findings == []


def test_a_heartbeat_does_not_hide_an_input_left_open(play):
    target = play("left-open", "pipe")
    (finding,) = judged(target).findings
    assert (finding["threads"], finding["root"]) == ([target.pid], target.tid("peer"))


def test_uninterruptible_sleep_is_the_headline(play):
    target = play("uninterruptible", "unix")
    finding = judged(target).findings[0]
    assert (finding["cause"], finding["root"]) == ("uninterruptible", target.pid)


def test_a_call_that_cannot_be_followed_is_named_with_its_descriptor(play):
    target = play("uninterruptible", "unix")
    (unseen,) = judged(target).unseen
    assert "blocked in splice from fd" in unseen["what"] and "(socket:[" in unseen["what"]


def test_fail_on_stall_and_the_saved_file_say_the_same(play, tmp_path):
    target = play("unread", "pipe")
    saved = tmp_path / "stall.json"
    assert lockwatch("dump", "-p", target.pid, "--json", "-o", saved).returncode == 0
    again = lockwatch("dump", saved, "--fail-on", "stall")
    assert again.returncode == 3
    assert " ".join(json.loads(saved.read_text())["findings"][0]["next"].split()) in " ".join(
        again.stdout.split())
