"""Names that come from elsewhere: a snapshot opened later, debuginfod, and perf maps."""
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (LOCKWATCH, Build, Snapshot, build, dump, environment, functions,
                     lockwatch, require, wait_settled, wait_until)
from names.test_names import build_id, check_c_snapshot, lock_names, run, split

PORT = 8002
IN_NAMESPACES = ["--user", "--net", "--preserve-credentials"]


def missing(snapshot):
    return [warning for warning in snapshot.warnings if "names are missing" in warning]


@pytest.fixture
def stripped(launch, tmp_path):
    """Starts a stripped copy of a target, whose debug file is in tmp_path/debug."""
    def start_stripped(source, *args, how=Build()):
        program = shutil.copy(build(source, how), tmp_path / "program")
        split(program, tmp_path / "debug" / "program.debug")
        target = launch([program, *args])
        target.wait_ready()
        target.wait_parked()
        return target
    return start_stripped


def name_later(snapshot, directory, **args):
    return Snapshot(lockwatch("dump", "-", "--json", "--debug-dir", directory,
                              input=json.dumps(snapshot.json), **args))


@pytest.mark.parametrize("how", [Build(), Build(flags=("-no-pie",))])
def test_a_snapshot_gets_its_names_later(stripped, tmp_path, how):
    target = stripped("names.c", how=how)
    bare = dump(target)
    assert set(lock_names(target, bare).values()) == {None}
    target.close()
    (tmp_path / "program").unlink()
    named = name_later(bare, tmp_path / "debug")
    check_c_snapshot(target, named)
    assert "pthread_mutex_lock" in functions(named.thread(target.tids["waiter"][0]))
    assert name_later(named, tmp_path / "debug").json == named.json


def test_later_names_reach_the_findings(stripped, tmp_path):
    target = stripped("bank.c", "cycle", 2)
    bare, live = dump(target), dump(target, "--debug-dir", tmp_path / "debug")
    named = name_later(bare, tmp_path / "debug")
    summary = named.finding("deadlock")["summary"]
    assert summary == live.finding("deadlock")["summary"] != bare.finding("deadlock")["summary"]
    for thread in live.threads:
        later = named.thread(thread["tid"])
        assert (later["frames"], later["doing"]) == (thread["frames"], thread["doing"])


def test_a_recording_gets_its_names_later(stripped, tmp_path):
    target = stripped("bank.c", "cycle", 2)
    debug, file = ["--debug-dir", tmp_path / "debug"], tmp_path / "bare.lw"
    summary = dump(target, *debug).finding("deadlock")["summary"]
    lockwatch("record", "-p", target.pid, "-d", "0.3", "-o", file)
    target.close()
    (tmp_path / "program").unlink()

    def profile(*options):
        return json.loads(lockwatch("report", file, "--format", "json", *options).stdout)

    def waits(report):
        return {(row["sync_obj"], row["function"]): row["wait_s"]
                for row in report["rows"] if row["wait_s"]}

    bare, named = profile(), profile(*debug)
    assert set(waits(named)) == {(f"accounts[{i}].lock", "transfer") for i in range(2)}
    assert set(waits(named)).isdisjoint(waits(bare))
    assert sorted(waits(named).values()) == sorted(waits(bare).values())
    assert bare["warnings"] and not named["warnings"]
    assert set(waits(profile(*debug, "--lock", "accounts[1].lock"))) == {
        ("accounts[1].lock", "transfer")}
    replayed = lockwatch(file, *debug, "-n", 2, "-d", "1ms").stdout
    assert summary in " ".join(replayed.split())
    assert "is a recording" in lockwatch("dump", file).stderr


@pytest.mark.parametrize("save", [["dump", "--json"], ["record", "-d", "0.2"]])
def test_the_view_names_a_file_later(stripped, tmp_path, terminal, save):
    lockwatch(*save, "-p", stripped("bank.c", "cycle", 2).pid, "-o", tmp_path / "saved")
    terminal.run("env", "LOCKWATCH_DEBUG_PATH=", LOCKWATCH, tmp_path / "saved",
                 "--debug-dir", tmp_path / "debug")
    terminal.wait_for(r"accounts\[1\]\.lock")


def test_unnamed_frames_of_libc_are_explained_once(start):
    command = ["dump", "-p", start("bank.c", "cycle", 2).pid]
    text = " ".join(lockwatch(*command).stdout.split())
    assert "libc.so.6+0x" in text and text.count("Only offsets are shown inside libc.so.6:") == 1
    assert "Only offsets" not in lockwatch(*command, libc_symbols=True).stdout


def test_another_build_gives_no_later_names(stripped, tmp_path):
    target = stripped("names.c")
    bare = dump(target)
    shutil.copy(build("names.c", Build("gcc", "-O0")), tmp_path / "debug" / "program.debug")
    named = name_later(bare, tmp_path / "debug")
    assert (named.threads, named.locks) == (bare.threads, bare.locks)
    (warning,) = missing(named)
    assert "program.debug belongs to another build" in warning


def test_processes_that_share_a_stripped_module_share_its_warning(start, tmp_path):
    first, second = (start("names.c", how=Build(stripped=True)) for _ in range(2))
    bare = dump(first, "-p", second.pid)
    assert len(missing(bare)) == len(missing(name_later(bare, tmp_path))) == 1


def client(port, tmp_path):
    return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1",
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"), "LOCKWATCH_DEBUGINFOD_WAIT": "50"}


@pytest.fixture
def served(launch, tmp_path):
    """A stripped target and a debuginfod that has its files; and how to run a client of both.

    debuginfod listens on every address, so they get a network that has only loopback.
    """
    unshare = [require("unshare"), "--user", "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    program = shutil.copy(build("names.c"), tmp_path / "program")
    shutil.copy(program, tmp_path / "twin")
    (tmp_path / "debug").mkdir()
    run("dwz", "-m", "debug/shared", "-M", "/gone/shared", "program", "twin", cwd=tmp_path)
    split(program, tmp_path / "debug" / "program.debug")
    libc_id = build_id(subprocess.getoutput("gcc -print-file-name=libc.so.6"))
    shutil.copy(f"/usr/lib/debug/.build-id/{libc_id[:2]}/{libc_id[2:]}.debug",
                tmp_path / "debug" / "libc")
    server = launch([*unshare, "sh", "-c", 'ip link set lo up && echo ready && exec "$@"', "sh",
                     require("debuginfod"), "-p", PORT, "-d", tmp_path / "index", "-c", 1,
                     "-F", tmp_path / "debug"],
                    env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"},
                    stderr=subprocess.DEVNULL)
    server.expect("ready")
    inside = [require("nsenter"), "-t", str(server.pid), *IN_NAMESPACES]
    env = client(PORT, tmp_path)

    def has(path):
        with tempfile.TemporaryDirectory() as cache:  # a client remembers a miss
            return subprocess.run([*inside, require("debuginfod-find"), "debuginfo",
                                   build_id(path)], env=env | {"DEBUGINFOD_CACHE_PATH": cache},
                                  capture_output=True).returncode == 0

    for path in (tmp_path / "debug").iterdir():
        wait_until(lambda: has(path), f"{path.name} is served")
    target = launch([*inside, require("prlimit"), f"--stack={1 << 20}", program],
                    env=os.environ | {"MALLOC_ARENA_MAX": "1"})  # for a small core
    target.wait_ready()
    target.wait_parked()
    return target, {"prefix": inside, "env": env}


def test_debuginfod(served, tmp_path):
    target, as_client = served
    bare = dump(target, prefix=as_client["prefix"],
                env=as_client["env"] | {"DEBUGINFOD_URLS": ""})
    assert missing(bare) and not (tmp_path / "cache").exists()
    live = dump(target, **as_client)
    check_c_snapshot(target, live)
    waiter = target.tids["waiter"][0]
    assert "start_thread" not in functions(bare.thread(waiter))
    assert "start_thread" in functions(live.thread(waiter))
    shutil.rmtree(tmp_path / "cache")
    check_c_snapshot(target, name_later(bare, tmp_path, **as_client))

    shutil.rmtree(tmp_path / "cache")
    subprocess.run([require("gcore"), "-o", tmp_path / "core", str(target.pid)], check=True,
                   env=environment(), stdin=subprocess.DEVNULL, capture_output=True)
    core = tmp_path / f"core.{target.pid}"
    from_core = Snapshot(lockwatch("dump", "--core", core, "--json", **as_client))
    core.unlink()
    assert lock_names(target, from_core) == lock_names(target, live)
    assert functions(from_core.thread(waiter)) == functions(live.thread(waiter))
    assert not missing(from_core)


def test_debuginfod_names_threads_that_were_parked_before_the_file_came(served, terminal):
    target, as_client = served
    env = [f"{name}={value}" for name, value in as_client["env"].items()]
    terminal.run(*as_client["prefix"], "env", "LOCKWATCH_DEBUG_PATH=", *env, LOCKWATCH,
                 "-p", target.pid, "-d", "50ms")
    terminal.wait_for(r"accounts\[3\]\.lock")
    terminal.wait_for(r"serve +target\.h")


def test_a_silent_debuginfod_holds_nothing_up(stripped, tmp_path):
    target = stripped("bank.c", "cycle", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = client(silent.getsockname()[1], tmp_path) | {"LOCKWATCH_DEBUGINFOD_WAIT": "0.1"}
        snapshot = dump(target, env=env)
    assert snapshot.finding("deadlock")
    assert "nor has debuginfod sent one" in missing(snapshot)[0]
    assert any("did not finish in 0.1 s" in warning for warning in snapshot.warnings)


def test_a_silent_debuginfod_is_not_blamed_for_libc_alone(start, tmp_path):
    target = start("bank.c", "cycle", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = client(silent.getsockname()[1], tmp_path) | {"LOCKWATCH_DEBUGINFOD_WAIT": ""}
        snapshot = dump(target, env=env)
    assert snapshot.finding("deadlock") and snapshot.warnings == []


@pytest.fixture
def generated(launch):
    """A target with generated code and a /tmp of its own, its outer pid, and its perf map."""
    unshare = [require("unshare"), "--mount", "--pid", "--fork", "--kill-child"]
    unshare += ["--map-root-user"] if os.geteuid() else []
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("cannot make namespaces")
    target = launch([*unshare, "sh", "-c", "mount -t tmpfs none /tmp && exec ./generated"],
                    cwd=build("generated.c").parent)
    target.wait_ready()
    pid = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    wait_settled(pid)
    return pid, target.locks["code"], Path(f"/proc/{pid}/root/tmp/perf-1.map")


def generated_name(pid, code):
    snapshot = dump(pid)
    (name,) = [frame["function"] for thread in snapshot.threads for frame in thread["frames"]
               if 0 <= int(frame["pc"], 16) - code < 32]
    return name, " ".join(snapshot.warnings)


def test_perf_map(generated):
    pid, code, path = generated
    name, warnings = generated_name(pid, code)
    assert name is None and "/tmp/perf-1.map is missing" in warnings
    path.write_text(f"{code:x} 2 too short\n{code + 32:x} 20 beyond\n")
    name, warnings = generated_name(pid, code)
    assert name is None and "does not list it all" in warnings
    path.write_text(f"{code:x} 20 replaced\nnonsense\n\n{code - 16:#x} 0x40 JS:*run app.js:3\r\n"
                    f"ffffffffffffffff ff wraps\n{code:x} 20 half writ")
    assert generated_name(pid, code) == ("JS:*run app.js:3", "")


@pytest.mark.parametrize("spoil, reason", [
    (lambda path: os.utime(path, (1, 1)), "older than the process"),
    (lambda path: os.truncate(path, 65 << 20), "larger than 64 MiB"),
    pytest.param(lambda path: os.chown(path, 65534, -1), "belongs to another user",
                 marks=pytest.mark.skipif(os.geteuid() != 0, reason="only root can chown")),
], ids=["stale", "huge", "foreign"])
def test_a_doubtful_perf_map_is_refused(generated, spoil, reason):
    pid, code, path = generated
    path.write_text(f"{code:x} 20 run\n")
    spoil(path)
    name, warnings = generated_name(pid, code)
    assert name is None and reason in warnings
