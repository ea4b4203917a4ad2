"""Programs that know nothing of lockwatch: no finding, and the same frames as eu-stack."""
import ctypes
import os
import signal
import socket
import subprocess
import sys

from harness import TARGETS, TIMEOUT, dump, environment, require, wait_until
from harness.stepping import stop

PR_SET_PTRACER = 0x59616d61


def allow_any_tracer():
    """For Yama. It lasts across exec, and fails harmlessly on a kernel without Yama."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(-1), 0, 0, 0)


def eu_stack(pid):
    """Each thread's program counters."""
    result = subprocess.run([require("eu-stack"), "-q", "-n", "0", "-p", str(pid)], text=True,
                            capture_output=True, env=environment(), timeout=TIMEOUT)
    stacks = {}
    for words in map(str.split, result.stdout.splitlines()):
        if words[0] == "TID":
            frames = stacks[int(words[1].rstrip(":"))] = []
        elif words[0].startswith("#"):
            frames.append(hex(int(words[1], 16)))
    assert stacks, result.stderr
    return stacks


def check(target, min_threads):
    snapshot = dump(target, settle=None)
    assert snapshot.findings == []
    assert len(snapshot.threads) >= min_threads
    stop(target)  # so that both tools see the same moment
    ours = {thread["tid"]: [frame["pc"] for frame in thread["frames"]
                            if not frame["inlined"] and frame["language"] != "python"]
            for thread in dump(target).threads}
    assert ours == eu_stack(target.pid)
    os.kill(target.pid, signal.SIGCONT)


def test_python(launch):
    target = launch([sys.executable, TARGETS / "pool.py"], preexec_fn=allow_any_tracer)
    target.wait_ready()
    target.wait_parked()
    check(target, min_threads=6)


def test_memcached(launch):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address = placeholder.getsockname()
    user = ["-u", "root"] if os.geteuid() == 0 else []
    target = launch([require("memcached"), "-l", address[0], "-p", address[1], "-U", 0, *user],
                    preexec_fn=allow_any_tracer)
    with socket.socket() as client:
        wait_until(lambda: client.connect_ex(address) == 0, "memcached listens")
        client.settimeout(TIMEOUT)
        replies = client.makefile("rb")
        client.sendall(b"set key 0 0 5\r\nvalue\r\n")
        assert replies.readline() == b"STORED\r\n"
        check(target, min_threads=6)
        client.sendall(b"get key\r\n")
        assert replies.readline() == b"VALUE key 0 5\r\n"
