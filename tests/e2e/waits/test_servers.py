"""Debian's own servers: quiet while they are idle, and explained when they are not."""
import contextlib
import glob
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import TIMEOUT, lockwatch, require, wait_until
from waits.scenes import activity, judged, wait_stuck

AS_NOBODY = [] if os.geteuid() else ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def program(name):
    places = [os.environ["PATH"], "/usr/sbin", *glob.glob("/usr/lib/postgresql/*/bin")]
    return shutil.which(name, path=os.pathsep.join(places)) or require(name)


@pytest.fixture
def home():
    """Short enough for a socket's path, and open to a server that gives up root."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        yield Path(directory)


def connected(path):
    client = socket.socket(socket.AF_UNIX)
    wait_until(lambda: client.connect_ex(str(path)) == 0, f"{path} takes connections")
    return client


def redis(launch, home, **streams):
    return launch([program("redis-server"), "--port", 0, "--unixsocket", home / "s", "--save", "",
                   "--loglevel", "debug"], cwd=home, **streams)


def nginx(launch, home):
    temporary = "".join(f"{kind}_temp_path {home};" for kind in
                        ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (home / "conf").write_text(
        f"daemon off; pid {home}/pid; worker_processes 1; events {{}} http {{ {temporary} "
        f"access_log /dev/stdout; server {{ listen unix:{home}/s; return 204; }} }}")
    return launch([program("nginx"), "-e", "stderr", "-c", home / "conf"])


def memcached(launch, home):
    return launch([program("memcached"), "-s", home / "s", "-u", "nobody"])


@pytest.mark.parametrize("server, greeting", [(redis, b"PING\r\n"), (memcached, b"version\r\n"),
                                              (nginx, b"GET / HTTP/1.0\r\n\r\n")])
def test_an_idle_server_is_clear(launch, home, server, greeting):
    target = server(launch, home)
    with connected(home / "s") as client:
        client.sendall(greeting)
        assert client.recv(1)
        for options in [], ["--children"]:
            snapshot = judged(target, *options)
            assert (snapshot.findings, snapshot.unseen) == ([], [])


@pytest.mark.parametrize("server, request_", [
    (redis, b"PING\r\n"), (nginx, b"GET /" + b"a" * 4000 + b" HTTP/1.0\r\n\r\n")],
    ids=["redis", "nginx"])
def test_a_server_wedged_on_its_log(launch, home, server, request_):
    """This test is the reader that does not read."""
    target = server(launch, home)
    with contextlib.suppress(TimeoutError):
        while True:
            with connected(home / "s") as client:
                client.settimeout(1)
                client.sendall(request_)
                client.recv(1)
                assert target.process.poll() is None
    (finding,) = judged(target, "--children").findings
    assert finding["kind"] == "stall"
    assert finding["root"] in map(int, os.listdir("/proc/self/task"))


def test_in_a_crowd_the_stacks_that_matter_are_kept(launch, start, home):
    server, crowd = nginx(launch, home), start("many_places.c", "scatter")
    cycle = start("bank.c", "cycle", 2)
    with connected(home / "s") as client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert client.recv(1)
    wait_stuck(server.pid, [server.pid])
    saved = home / "saved.json"
    pids = f"{server.pid},{crowd.pid},{cycle.pid}"
    lockwatch("dump", "-p", pids, "--json", "-o", saved)
    for source in ["-p", pids], [saved]:
        text = lockwatch("dump", *source).stdout
        kept, others = text.split("\nStacks\n")[1].split("The others;")
        with_stacks = {int(tid) for block in kept.split("\n\n") if "#0 " in block
                       for tid in re.findall(r"(\d+) \(", block)}
        assert {*crowd.tids["sleeper"], cycle.tid("teller-0"), cycle.tid("teller-1")} <= with_stacks
        assert f"{server.pid} (nginx)" in others
        idle = text.split("\nIdle waits\n")[1].split("\n\n")[0]
        assert re.search(r" futexes in rest \(many_places.c:\d+\)$", idle, re.M)
        assert idle.count("many_places.c") == 1


@pytest.mark.parametrize("command", [["bash"], ["sh", "-c", "echo ready; sleep 1000; :"]])
def test_an_idle_shell_is_clear(launch, command):
    target = launch(command)
    target.send("echo ready")
    target.expect("ready")
    wait_stuck(target.pid, [target.pid])
    assert judged(target).verdict == "clear"


@pytest.mark.parametrize("language, command", [
    ("JavaScript", ["node", "-e", "console.log('ready'); setInterval(() => {}, 1e6)"])])
def test_an_idle_runtime_is_undecided(launch, language, command):
    target = launch([require(command[0]), *command[1:]])
    target.expect("ready")
    snapshot = judged(target)
    assert snapshot.findings == []
    assert any(f"runs {language}," in entry["what"] for entry in snapshot.unseen)


def test_node_blocks_its_event_loop(launch):
    target = launch([require("node"), "-e", "require('fs').writeSync(1, 'ready\\n');"
                     "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)"])
    target.expect("ready")
    wait_stuck(target.pid, [target.pid])
    (finding,) = judged(target).findings
    assert (finding["threads"], "Atomics.wait" in finding["summary"]) == ([target.pid], True)


def test_postgresql(launch, home):
    subprocess.run([*AS_NOBODY, program("initdb"), "--no-sync", "-A", "trust", "-U", "test",
                    home / "data"], check=True, capture_output=True, cwd=home, timeout=TIMEOUT)
    server = launch([*AS_NOBODY, program("postgres"), "-D", home / "data", "-k", home, "-h", "",
                     "-c", "deadlock_timeout=1h"], cwd=home)
    psql = [program("psql"), "-XqtA", "-h", home, "-U", "test", "postgres"]
    wait_until(lambda: not subprocess.run([*psql, "-c", ""], capture_output=True).returncode,
               "PostgreSQL answers")
    try:
        holder, waiter = launch(psql), launch(psql)
        holder.send("create table t(); begin; lock t; select 'ready';")
        holder.expect("ready")
        waiter.send("select 'backend ' || pg_backend_pid();")
        (backend,) = map(int, waiter.expect("backend"))
        idle = judged(server, "--children")
        assert (idle.findings, idle.unseen) == ([], [])

        before = activity(backend)
        waiter.send("select * from t;")
        wait_until(lambda: activity(backend) != before, "the query arrives")
        wait_stuck(backend, [backend])
        (finding,) = judged(waiter).findings  # through the client's socket
        assert finding["threads"] == [backend] and "pg_blocking_pids" in finding["next"]
    finally:
        server.process.send_signal(3)  # SIGQUIT, at which it frees its shared memory
        server.process.wait(TIMEOUT)


def test_mariadb_waits_for_a_metadata_lock(launch, home):
    server = launch([*AS_NOBODY, program("mariadbd"), "--no-defaults", f"--datadir={home}",
                     f"--socket={home}/s", "--skip-networking", "--skip-grant-tables",
                     "--skip-innodb", "--default-storage-engine=MyISAM"], cwd=home)
    connected(home / "s").close()
    client = [program("mariadb"), "--no-defaults", "-nN", "-S", home / "s"]
    holder, waiter = launch(client), launch(client)
    holder.send("create database d; create table d.t(x int); lock table d.t write; select 'ready';")
    holder.expect("ready")
    assert judged(server).findings == []
    waiter.send("select * from d.t;")
    wait_until(lambda: b"metadata lock" in subprocess.check_output(
        [*client, "-e", "show processlist"]), "the query waits")
    (finding,) = judged(server).findings
    assert "metadata lock" in finding["summary"]
