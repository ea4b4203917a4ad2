"""By default no call is cut short or fails, whether or not the kernel allows perf events."""
import fcntl
import json
import os
from pathlib import Path

import pytest

from harness import Build, build, dump, functions, lockwatch, require, wait_until

each_host = pytest.mark.parametrize("sampler", ["perf", "ptrace"])


def host(sampler):
    """A prefix under which lockwatch, left to choose, must use that sampler."""
    return [build("without_perf.c")] if sampler == "ptrace" else []


def record(tmp_path, sampler, *args):
    """The profile by thread and function."""
    path = tmp_path / "run.lw"
    result = lockwatch("record", "-F", 500, "-o", path, *args, prefix=host(sampler))
    assert result.returncode == 0, result.stderr
    assert f"with sampler {sampler}" in result.stderr
    return json.loads(lockwatch("report", path, "--format", "json",
                                "--group-by", "thread,function").stdout)


@each_host
@pytest.mark.parametrize("call", ["copy_file_range", "sendfile", "read", "getrandom", "io_uring"])
def test_transfers_are_whole(start, tmp_path, call, sampler):
    target = start("transfers.c", "moving", call, parked=False)
    before = target.counters()["rounds"]
    rows = record(tmp_path, sampler, "-p", target.pid, "-d", "500ms")["rows"]
    for _ in range(5):
        dump(target, prefix=host(sampler))
    counters = target.counters()
    assert counters["rounds"] > before and counters["harmed"] == 0
    if call != "io_uring" and sampler == "ptrace":
        spared = [row for row in rows if row["thread"] == "mover" and row["work_s"]]
        assert any("a stop" in row["function"] for row in spared), spared


def test_threads_that_end_do_not_cost_the_process_its_perf_events(start, tmp_path):
    target = start("restless.c", "thread-churn", parked=False)
    record(tmp_path, "perf", "-p", target.pid, "-d", "1500ms")


@each_host
def test_ignored_signals_stay_ignored(start, tmp_path, sampler):
    target = start("fragile.c", "ignored", parked=False)
    wait_until(lambda: target.state(target.tid("epoll_wait")) == "S", "it is in epoll_wait")
    rows = record(tmp_path, sampler, "-p", target.pid, "-d", "500ms")["rows"]
    assert target.counters()["epoll_wait.failures"] == 0
    main = max((row for row in rows if row["tid"] == target.pid), key=lambda row: row["work_s"])
    assert ("ignored signal" if sampler == "ptrace" else "ignored_signals") in main["function"]


@each_host
@pytest.mark.parametrize("flags", [("-fsanitize=address",), ("-fsanitize=leak",),
                                   ("-fsanitize=address", "-static-libasan")], ids=" ".join)
def test_leak_sanitizer_can_trace_its_own_threads(tmp_path, flags, sampler):
    script = 'for i in $(seq 15); do "$0" || exit 1; done'
    rows = record(tmp_path, sampler, "--children", "--", "env", "-u", "ASAN_OPTIONS",
                  "sh", "-c", script, build("leak_free.c", Build(flags=flags)))["rows"]
    wanted = "sanitizer" if sampler == "ptrace" else "compute"
    assert any(wanted in row["function"] for row in rows if row["thread"] == "leak_free")


@pytest.mark.parametrize("policy", ["--stop=auto", "--stop=all", "--sampler=ptrace"])
def test_a_kernel_worker_is_neither_stopped_nor_believed(launch, tmp_path, policy):
    with open(tmp_path / "lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        target = launch([build("transfers.c"), "pending", file.name])
        target.expect("submitted")
        wait_until(lambda: len(target.threads()) == 2, "the worker is born")
    target.wait_ready()
    target.wait_parked()
    snapshot = dump(target, policy, settle="100ms")
    worker = snapshot.thread(max(set(target.threads()) - {target.pid}))
    assert (snapshot.findings, worker["waits_for"], worker["frames"]) == ([], None, [])
    assert "io_uring" in worker["stack_cut_reason"]
    assert target.counters()["harmed"] == 0


def without_syscall_files(target):
    """A prefix that hides them, as gVisor does."""
    if os.geteuid():
        pytest.skip("hiding /proc files needs root")
    script = (f'for file in /proc/{target.pid}/task/*/syscall; do mount --bind /dev/null "$file"; '
              'done; exec "$@"')
    return [require("unshare"), "--mount", "sh", "-c", script, "sh"]


def test_nothing_is_stopped_blindly_and_no_all_clear_is_given(start):
    target = start("bank.c", "cycle", 2)
    prefix = without_syscall_files(target)
    switches = [target.switches(tid) for tid in target.threads()]
    first_line = lockwatch("dump", "-p", target.pid, prefix=prefix).stdout.splitlines()[0]
    assert first_line.startswith("Cannot tell")
    assert "--stop=all" in dump(target, prefix=prefix).unseen[0]["next"]
    assert [target.switches(tid) for tid in target.threads()] == switches
    assert dump(target, "--stop=all", prefix=prefix).finding("deadlock")


@pytest.mark.parametrize("policy", ["--stop=auto", "--stop=none", "--sampler=perf"])
def test_running_threads_are_sampled_without_a_stop(start, policy):
    target = start("crowd.c", "runners", 2)
    switches = [target.switches(tid) for tid in target.tids["runner"]]
    snapshot = dump(target, policy)
    assert snapshot.json["sampler"] == "perf"
    for thread in map(snapshot.thread, target.tids["runner"]):
        assert functions(thread)[:2] == ["compute", "thread_main"] and thread["stack_complete"]
    assert [target.switches(tid) for tid in target.tids["runner"]] == switches


def test_ptrace_serves_where_perf_events_are_refused(start):
    target = start("crowd.c", "runners", 1)
    for snapshot in dump(target, prefix=host("ptrace")), dump(target, "--sampler=ptrace"):
        assert snapshot.json["sampler"] == "ptrace"
        assert functions(snapshot.thread(target.tid("runner")))[0] == "compute"
    refusal = lockwatch("dump", "-p", target.pid, "--sampler=perf", prefix=host("ptrace"))
    assert refusal.returncode == 1 and "seccomp" in refusal.stderr


def test_a_stack_too_deep_for_an_event_takes_a_stop(start):
    target = start("crowd.c", "deep")
    assert dump(target).thread(target.tid("runner"))["stack_complete"]
    thread = dump(target, "--sampler=perf").thread(target.tid("runner"))
    assert functions(thread)[0] == "compute" and thread["stack_cut_reason"]


def test_new_threads_children_and_execs_are_sampled(tmp_path):
    program = build("timed_holds.c")
    script = f"{program} 1000 1 1 >/dev/null & exec {program} 1000 1 1 >/dev/null"
    rows = record(tmp_path, "perf", "--children", "--", "sh", "-c", script)["rows"]
    assert len({row["tid"] for row in rows if row["function"] in ("compute", "now_ns")}) == 2


def test_the_limit_on_locked_memory(start):
    """Without CAP_IPC_LOCK, and with no memory of its own to lock, a user gets few rings."""
    allowance_kib = int(Path("/proc/sys/kernel/perf_event_mlock_kb").read_text())
    count = allowance_kib * os.cpu_count() // 64 + 2
    target = start("crowd.c", "runners", count)
    prefix = [require("prlimit"), "--memlock=0"]
    if not os.geteuid():
        prefix += [require("setpriv"), "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"]
    snapshot = dump(target, "--sampler=perf", prefix=prefix)
    assert any("ulimit -l" in warning for warning in snapshot.warnings)
    assert any("no perf event" in (thread["stack_cut_reason"] or "") for thread in snapshot.threads)
    stacks = [thread for thread in dump(target, prefix=prefix).threads
              if "no perf event" in (thread["stack_cut_reason"] or "")]
    assert stacks == []
