"""What the profile of a plain program says."""
import contextlib
import json
import os
import subprocess

import pytest

from harness import LOCKWATCH, build, environment, lockwatch, require
from harness.accuracy import report_rows


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.lw"


def record(file, *args):
    result = lockwatch("record", "-o", file, *args)
    assert result.returncode == 0, result.stderr
    return result


def test_an_inversion_that_never_deadlocks(file):
    record(file, "--lock", "accounts", "--", build("profiled.c"), "orders", 0.7)
    inversion, = json.loads(lockwatch("report", file, "--format", "json").stdout)["inversions"]
    orders = {(order["held"], order["wanted"], name) for order in inversion.values()
              for frame in order["frames"] if (name := frame["function"]) in ("post", "audit")}
    assert orders == {("accounts", "journal", "post"), ("journal", "accounts", "audit")}
    result = lockwatch("report", file)
    assert result.returncode == 0 and "Lock-order inversion" in result.stdout


def test_a_stripped_function_is_one_row(file, tmp_path):
    program, stripped = build("profiled.c"), tmp_path / "stripped"
    subprocess.run([require("strip"), "-o", stripped, program], check=True)
    subprocess.run([require("objcopy"), "-R", ".note.gnu.build-id", stripped], check=True)
    symbols = subprocess.check_output([require("nm"), program], text=True).splitlines()
    start, = (int(line.split()[0], 16) for line in symbols if " t compute" in line)
    record(file, "--", stripped, "compute", 1)
    name = f"stripped+{start:#x}"
    blamed = [row for row in report_rows("function,line", file)
              if row["blame_s"] and not row["function"].startswith(("(unknown", "(no stack"))]
    assert len(blamed) > 1 and {row["function"] for row in blamed} == {name}
    held_at = lockwatch("report", file).stdout.split("Held at")[1].split("Held by")[0]
    assert held_at.count("stripped+") == 1 and name in held_at


def test_time_awake_in_epoll_wait_is_no_work(file):
    record(file, "--", build("profiled.c"), "events", 1)
    assert sum(row["work_s"] for row in report_rows("thread", file)) < 0.5


def test_a_mistyped_lock_of_a_command_is_reported(file):
    result = record(file, "--lock", "acounts", "--lock", "journal", "--", build("profiled.c"),
                    "events", 0.5)
    assert "--lock acounts was never found" in result.stderr
    assert "--lock journal" not in result.stderr


@pytest.mark.parametrize("command", ["top -d 50ms", "watch --stuck 0.25"])
def test_other_commands_report_a_mistyped_lock_too(command, tmp_path):
    result = lockwatch(*command.split(), "--lock", "acounts", "--lock", "journal", "--",
                       build("profiled.c"), "events", 1, cwd=tmp_path)
    assert "--lock acounts was never found" in result.stderr
    assert "--lock journal" not in result.stderr


def test_a_lock_in_a_library_that_loads_later_is_followed(file, tmp_path):
    library = tmp_path / "plugin.so"
    subprocess.run([require("gcc"), "-g", "-shared", "-fPIC", "-xc", "-", "-o", library],
                   input="#include <pthread.h>\npthread_mutex_t plugin_lock;\n", text=True,
                   check=True)
    result = record(file, "--lock", "plugin_lock", "--", build("profiled.c"), "plugin", 2, library)
    assert "never found" not in result.stderr
    assert any(row["sync_obj"] == "plugin_lock" and row["work_s"] > 0
               for row in report_rows("sync-obj", file))


@pytest.mark.parametrize("nice", [0, 5])
def test_lockwatch_takes_precedence_at_the_instant_and_only_if_not_niced(start, file, nice):
    target = start("orderly.c", "mutex", parked=False)
    allowed = subprocess.run([require("chrt"), "-f", "1", "true"], capture_output=True)
    expected = allowed.returncode == 0 and os.nice(0) + nice <= 0
    recorder = subprocess.Popen(
        [LOCKWATCH, "record", "-p", str(target.pid), "-d", "1", "-o", file], env=environment(),
        preexec_fn=lambda: os.nice(nice))
    real_time = set()
    while recorder.poll() is None:
        for pid in recorder.pid, target.pid:
            with contextlib.suppress(OSError):
                real_time |= {tid for tid in map(int, os.listdir(f"/proc/{pid}/task"))
                              if os.sched_getscheduler(tid) == os.SCHED_FIFO}
    assert bool(real_time) == expected
    assert not real_time & set(map(int, os.listdir(f"/proc/{target.pid}/task")))
