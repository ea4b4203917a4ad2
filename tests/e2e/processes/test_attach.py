"""When lockwatch cannot attach, it names the cause and the cure."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (LOCKWATCH, TIMEOUT, Snapshot, build, dump, environment, lockwatch, require,
                     wait_until)

NOBODY = 65534
PF_KTHREAD = 0x00200000

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


def check_refusal(result, pid, *patterns):
    assert (result.returncode, result.stdout) == (1, "")
    for pattern in (rf"\b{pid}\b", *patterns):
        assert re.search(pattern, result.stderr, re.IGNORECASE), result.stderr


def in_own_mounts(script, *args):
    """A command prefix that first runs the script, whose mounts nobody else sees."""
    unshare = [require("unshare"), "--mount"] + (["--map-root-user"] if os.geteuid() else [])
    prefix = [*unshare, "sh", "-c", f'{script} && shift {len(args)} && exec "$@"', "sh",
              *map(str, args)]
    probe = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"cannot mount in a private namespace: {probe.stderr}")
    return prefix


@pytest.fixture
def public():
    """Copies a program to where any user can run it."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)

        def publish(program):
            copy = shutil.copy(program, directory)
            os.chmod(copy, 0o755)
            return copy

        yield publish


@pytest.fixture
def dump_as_nobody(public):
    return lambda pid: subprocess.run(
        [public(LOCKWATCH), "dump", "-p", str(pid), "--json"], user=NOBODY, group=NOBODY,
        extra_groups=[], env=environment(), capture_output=True, text=True, timeout=TIMEOUT)


def test_no_such_process():
    pid = int(Path("/proc/sys/kernel/pid_max").read_text())  # one more than the last valid pid
    check_refusal(lockwatch("dump", "-p", pid), pid, "no (such )?process")


def test_tid_stands_for_its_process(start):
    target = start("bank.c", "cycle")
    snapshot = dump(target.tid("teller-1"))
    assert [process["pid"] for process in snapshot.json["processes"]] == [target.pid]
    assert sorted(thread["tid"] for thread in snapshot.threads) == target.threads()
    assert snapshot.finding("deadlock")


def test_zombie(start):
    target = start("bank.c", "closed")
    os.kill(target.pid, 9)
    wait_until(lambda: target.state() == "Z", "the target is a zombie")
    check_refusal(lockwatch("dump", "-p", target.pid), target.pid, "zombie")


def test_kernel_thread(start, tmp_path):
    """Our own target stands in for one, behind a stat file that has the kernel's flag set."""
    target = start("bank.c", "closed")
    stat = Path(f"/proc/{target.pid}/stat")
    fields = stat.read_text().split(" ")
    fields[8] = str(int(fields[8]) | PF_KTHREAD)
    (tmp_path / "stat").write_text(" ".join(fields))
    prefix = in_own_mounts('mount --bind "$1" "$2" && mount --bind "$1" "$3"', tmp_path / "stat",
                           stat, f"/proc/{target.pid}/task/{target.pid}/stat")
    check_refusal(lockwatch("dump", "-p", target.pid, prefix=prefix), target.pid, "kernel thread")


@needs_root
def test_another_users_process(start, dump_as_nobody):
    target = start("bank.c", "cycle")
    check_refusal(dump_as_nobody(target.pid), target.pid, "root|uid 0", "sudo")


@needs_root
def test_ordinary_user_can_dump_their_own_process(launch, public, dump_as_nobody):
    target = launch([public(build("bank.c")), "cycle"], user=NOBODY, group=NOBODY, extra_groups=[])
    target.wait_ready()
    target.wait_parked()
    snapshot = Snapshot(dump_as_nobody(target.pid))
    assert snapshot.finding("deadlock")
    assert snapshot.frame(target.tid("teller-0"), "transfer")["line"] == target.lines["transfer"]


@needs_root
def test_undumpable_process(launch, public, dump_as_nobody):
    target = launch([public(build("restless.c")), "undumpable"], user=NOBODY, group=NOBODY,
                    extra_groups=[])
    target.wait_ready()
    check_refusal(dump_as_nobody(target.pid), target.pid, "dumpable", "sudo|root")


@needs_root
def test_root_without_the_capability(start):
    target = start("bank.c", "cycle")
    prefix = [require("setpriv"), "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    check_refusal(lockwatch("dump", "-p", target.pid, prefix=prefix), target.pid,
                  "CAP_SYS_PTRACE", "cap-add")


@pytest.mark.parametrize("policy", ["auto", "all"])
def test_another_tracer_is_named_and_we_carry_on(start, launch, policy):
    target = start("bank.c", "cycle")
    tracer = launch([require("strace"), "-f", "-qq", "-o", os.devnull, "-p", target.pid])
    wait_until(lambda: all(target.status(tid)["TracerPid"] == str(tracer.pid)
                           for tid in target.threads()), "strace has attached")
    target.wait_parked()
    snapshot = dump(target, f"--stop={policy}")
    assert snapshot.finding("deadlock")
    assert any("strace" in text and str(tracer.pid) in text for text in snapshot.warnings)
