"""lockwatch watch: when it dumps, its files, its hook, and what --kill ends."""
import contextlib
import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (LOCKWATCH, TIMEOUT, build, environment, functions, lockwatch, require,
                     wait_until)
from harness.accuracy import report_rows


class Watcher:
    def __init__(self, directory, args, prefix=(), **popen_args):
        self.out, self._log = directory / "out", directory / "log"
        with open(self._log, "w") as log:
            self.process = subprocess.Popen(
                [*prefix, LOCKWATCH, "watch", "-o", self.out, *map(str, args)], cwd=directory,
                env=environment(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=log,
                start_new_session=True, **popen_args)

    def log(self):
        return self._log.read_text()

    def await_log(self, text, count=1):
        wait_until(lambda: self.log().count(text) >= count, f"it has said {text!r} {count} times")

    def dumps(self):
        return [json.loads(path.read_text()) for path in sorted(self.out.glob("*.json"))]

    def request(self):
        before = self.log().count(".json\n")
        self.process.send_signal(signal.SIGUSR1)
        self.await_log(".json\n", before + 1)

    def status(self):
        return self.process.wait(TIMEOUT)

    def end(self):
        self.process.terminate()
        return self.status()


@pytest.fixture
def watch(tmp_path):
    started = []

    def begin(*args, **popen_args):
        started.append(Watcher(tmp_path, args, **popen_args))
        return started[-1]
    yield begin
    for watcher in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(watcher.process.pid, signal.SIGKILL)
        watcher.process.communicate()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def pid_in(path):
    return int(wait_until(lambda: path.exists() and path.read_text(), f"{path} is written"))


def test_a_deadlock_is_saved_without_waiting_for_stuck(start, watch):
    target = start("bank.c", "cycle")
    watcher = watch("-p", target.pid, "--once", "--stuck", "1h", umask=0)
    assert watcher.status() == 3
    files = {path.suffix: path for path in watcher.out.iterdir()}
    assert sorted(files) == [".json", ".lw", ".txt"]
    assert {path.stat().st_mode & 0o777 for path in files.values()} == {0o600}
    (finding,) = watcher.dumps()[0]["findings"]
    assert set(finding["threads"]) == {target.tid("teller-0"), target.tid("teller-1")}
    assert files[".txt"].read_text() == lockwatch("dump", files[".json"]).stdout
    assert lockwatch("report", files[".lw"]).returncode == 3
    assert is_alive(target.pid)


def test_one_dump_for_each_incident_up_to_the_cap(start, watch):
    target = start("incidents.c", "on-demand", "swordfish-swordfish")
    watcher = watch("-p", target.pid, "--stuck", "200ms", "--max-dumps", 2)
    for count in (1, 2, 3):
        target.send("hold")
        watcher.await_log("stall in process", count)
        watcher.request()  # a later snapshot of the same incident, which the cap does not refuse
        assert watcher.log().count("stall in process") == count
        target.send("release")
        target.expect("visited")
    assert watcher.end() == 0  # a stall is no hang
    assert len(watcher.dumps()) == 2 + 3
    assert watcher.log().count("not saved, as --max-dumps is 2") == 1
    assert not any(b"swordfish" in path.read_bytes() for path in watcher.out.iterdir())


@pytest.mark.parametrize("source, scenario", [("bank.c", "cycle"), ("hangs.c", "joining")])
def test_a_lasting_hang_is_one_incident(start, watch, source, scenario):
    target = start(source, scenario)
    watcher = watch("-p", target.pid, "--stuck", "10ms")
    watcher.await_log(".json\n")
    watcher.request()
    watcher.request()
    assert watcher.end() == 3 and len(watcher.dumps()) == 3
    assert watcher.log().count("request in process") == 2


@pytest.mark.parametrize("by_hook", [False, True])
def test_a_stall_that_outlasts_a_stop_is_one_incident(start, watch, by_hook):
    target = start("bank.c", "queue", 2)
    hook = (f'[ "$LOCKWATCH_REASON" = request ] || {{ kill -STOP {target.pid}; '
            f"until grep -q ') T' /proc/{target.pid}/stat; do :; done; "
            f"kill -CONT {target.pid}; echo resumed; }}")
    watcher = watch("-p", target.pid, "--stuck", "200ms", *(["--exec", hook] if by_hook else []))

    def await_stall_again(state):
        def has_lasted():
            watcher.request()
            latest = max(watcher.dumps(), key=lambda snapshot: snapshot["watched_s"])
            return all(thread["state"] == state and thread["watched_s"] >= 0.3
                       for thread in latest["threads"] if thread["waits_for"])
        wait_until(has_lasted, f"the waiters have been {state} for longer than --stuck")

    watcher.await_log(".json\n")
    if by_hook:
        watcher.await_log("resumed")
    else:
        os.kill(target.pid, signal.SIGSTOP)
        await_stall_again("stopped")
        os.kill(target.pid, signal.SIGCONT)
    await_stall_again("parked")
    assert watcher.log().count("stall in process") - watcher.log().count("is stopped by") == 1


def test_a_stall_has_its_running_holder_and_its_past(start, watch):
    target = start("incidents.c", "grind", parked=False)
    watcher = watch("-p", target.pid, "--once", "--stuck", "500ms", "--settle", "50ms")
    assert watcher.status() == 3
    (snapshot,) = watcher.dumps()
    assert snapshot["locks"][0]["unchanged_s"] >= 0.5
    assert "grind" in functions(snapshot["threads"][0])
    (row,) = [row for row in report_rows("sync-obj", *watcher.out.glob("*.lw")) if row["wait_s"]]
    assert row["sync_obj"] == "vault.lock" and row["wait_s"] >= 0.49


def test_spinners_are_found_although_it_idles_without_stops(start, watch):
    target = start("incidents.c", "spin-cycle", parked=False)
    watcher = watch("-p", target.pid, "--once", "--stuck", "200ms")
    assert watcher.status() == 3
    assert set(watcher.dumps()[0]["findings"][0]["threads"]) <= set(target.tids["spinner"])


def test_a_healthy_target_is_stopped_only_on_request(start, watch):
    target = start("incidents.c", "healthy")
    worker = target.tid("worker")
    wait_until(lambda: target.state(worker) == "R", "the worker runs")
    before = target.switches(worker)
    watcher = watch("-p", target.pid, "--once", "--kill")
    watcher.await_log("watching")
    time.sleep(0.3)  # in which nothing should happen
    assert target.switches(worker) == before and not watcher.dumps()
    watcher.request()
    assert watcher.dumps()[0]["findings"] == []
    assert watcher.end() == 0 and is_alive(target.pid)


def test_files_that_exist_are_kept(start, watch, tmp_path):
    target = start("bank.c", "cycle")
    (tmp_path / "out").mkdir()
    now = int(time.time())
    stamps = [time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now + s)) for s in range(TIMEOUT)]
    old = [tmp_path / "out" / f"lockwatch-{stamp}-{target.pid}-1.txt" for stamp in stamps]
    for path in old:
        path.write_text("old")
    watcher = watch("-p", target.pid, "--once")
    assert watcher.status() == 3
    assert {path.read_text() for path in old} == {"old"}
    assert len(list(watcher.out.glob("*-2.*"))) == 3


def test_a_failed_write_leaves_no_part_and_the_text_goes_to_the_log(start, tmp_path):
    target = start("bank.c", "cycle")
    result = lockwatch("watch", "-p", target.pid, "--once", "-o", tmp_path,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16)))
    assert result.returncode == 3 and not list(tmp_path.iterdir())
    assert "cannot write" in result.stderr and "transfer" in result.stderr


def test_the_hook_gets_the_details_as_data(launch, watch, tmp_path):
    program = tmp_path / "$(touch bad)"
    program.symlink_to(build("bank.c"))
    target = launch([program, "cycle"])
    target.wait_ready()
    watcher = watch("-p", target.pid, "--once", "--exec", "env > env; exit 7")
    assert watcher.status() == 3
    env = dict(line.partition("=")[::2] for line in (tmp_path / "env").read_text().splitlines())
    assert (env["LOCKWATCH_REASON"], env["LOCKWATCH_PID"]) == ("deadlock", str(target.pid))
    assert env["LOCKWATCH_NAME"] == program.name and not (tmp_path / "bad").exists()
    (finding,) = json.loads(Path(env["LOCKWATCH_JSON"]).read_text())["findings"]
    assert env["LOCKWATCH_SUMMARY"] == finding["summary"]
    assert env["LOCKWATCH_THREADS"].split() == list(map(str, finding["threads"]))
    assert "the hook failed with status 7" in watcher.log()


def test_watching_goes_on_while_a_hook_hangs(start, watch, tmp_path):
    target = start("incidents.c", "on-demand")
    watcher = watch("-p", target.pid, "--stuck", "100ms", "--exec-limit", "2m", "--exec",
                    '[ "$LOCKWATCH_REASON" = stall ] || { echo $$ > hook; exec sleep 120; }')
    watcher.await_log("watching")
    watcher.request()
    hook = pid_in(tmp_path / "hook")
    target.send("hold")
    watcher.await_log("stall in process")
    os.kill(hook, signal.SIGKILL)
    target.close()
    assert watcher.status() == 0 and "has exited" in watcher.log()


def test_a_hook_is_killed_at_its_limit(start, watch):
    target = start("bank.c", "cycle")
    watcher = watch("-p", target.pid, "--kill", "--exec", "sleep 120", "--exec-limit", "50ms")
    assert watcher.status() == 3
    watcher.await_log("the hook was killed after 50ms")
    assert target.process.wait(TIMEOUT) == -signal.SIGKILL


def test_kill_ends_the_whole_job_and_nothing_else(watch, tmp_path):
    job = ('echo $$ > job; (setsid sleep 120 & echo $! > daemon); exec 3<&0; '
           '"$0" cycle <&3 & echo $! > bank; wait')
    watcher = watch("--kill", "--stuck", "1s", "--exec", "setsid sleep 120 & echo $! > spared",
                    "--", "sh", "-c", job, build("bank.c"))
    assert watcher.status() == 3
    spared = pid_in(tmp_path / "spared")
    assert is_alive(spared)
    os.kill(spared, signal.SIGKILL)
    assert not any(is_alive(pid_in(tmp_path / name)) for name in ("job", "daemon", "bank"))
    assert "transfer" in watcher.log() and "killed the command" in watcher.log()


def test_a_hang_in_an_orphan_of_the_command_is_found(watch):
    job = 'exec 3<&0; (sh -c \'sleep 0.1; "$0" cycle; :\' "$0" <&3 &); exec sleep 120'
    watcher = watch("--kill", "--stuck", "1s", "--", "sh", "-c", job, build("bank.c"))
    assert watcher.status() == 3
    assert watcher.dumps()[0]["findings"][0]["kind"] == "deadlock"


def test_kill_spares_an_inherited_child(watch, tmp_path):
    job = 'sleep 120 & echo $! > child; "$0" cycle'
    watcher = watch("--kill", "--stuck", "1s", "--", "sh", "-c", job, build("bank.c"),
                    prefix=["sh", "-c", 'sleep 120 & echo $! > spared; exec "$@"', "sh"])
    assert watcher.status() == 3
    assert is_alive(pid_in(tmp_path / "spared")) and not is_alive(pid_in(tmp_path / "child"))


def test_a_command_keeps_its_status_and_never_gets_the_request(watch, tmp_path):
    watcher = watch("--kill", "--", "sh", "-c", "echo $$ > job; read line; exit 42")
    pid_in(tmp_path / "job")
    watcher.request()
    watcher.process.communicate(b"\n", TIMEOUT)
    assert watcher.status() == 42


@pytest.mark.parametrize("command, status", [("true", 0), ("false", 1), ("./missing", 127)])
def test_a_brief_command(watch, command, status):
    watcher = watch("--kill", "--", command)
    assert watcher.status() == status and not list(watcher.out.iterdir())


@pytest.mark.parametrize("options, status, words", [
    (["-o", "no/such"], 1, "create its directory"),
    (["-o", "/dev/null"], 1, "Not a directory"),
    (["-o", "-"], 2, "give a directory"),
    (["--stuck", "0"], 2, "too short"),
    (["--max-dumps", "many"], 2, "is not a count"),
])
def test_bad_options_are_refused_before_the_command_runs(tmp_path, options, status, words):
    result = lockwatch("watch", *options, "--", "touch", "ran", cwd=tmp_path)
    assert result.returncode == status and words in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["-- touch ran", "-p 1"])
def test_the_proc_of_another_namespace_is_refused_first(tmp_path, target):
    unshare = [require("unshare"), "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("cannot make namespaces")
    result = lockwatch("watch", *target.split(), prefix=unshare, cwd=tmp_path)
    assert result.returncode == 1 and "--mount-proc" in result.stderr
    assert not list(tmp_path.iterdir())
