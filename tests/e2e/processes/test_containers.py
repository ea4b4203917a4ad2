"""From the host into PID, mount and user namespaces, with and without privilege."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (LOCKWATCH, TIMEOUT, Build, Snapshot, build, environment, functions, require,
                     wait_settled)

NOBODY = 65534
LIBRARY = Build(flags=("-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libcross.so"))


class Host:
    """A user, and a directory of theirs with lockwatch and an application in it."""

    def __init__(self, directory, uid, launch):
        self.directory, self.uid, self.launch = Path(directory), uid, launch
        self.as_user = {} if uid == os.geteuid() else dict(user=uid, group=uid, extra_groups=[])
        self.app = self.directory / "app"
        self.app.mkdir()
        (self.directory / "inside").mkdir()
        library = build("contained.c", LIBRARY)
        shutil.copy(library, self.app / "libcross.so")
        shutil.copy(build("contained.c", Build(libraries=(str(library), "-Wl,-rpath,$ORIGIN"))),
                    self.app / "server")
        shutil.copy(LOCKWATCH, self.directory / "lockwatch")

    def start(self, command):
        for path in [self.directory, *self.directory.rglob("*")]:
            os.chown(path, self.uid, -1)
        target = self.launch(command, cwd=self.directory, **self.as_user)
        target.wait_ready()
        children = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().split()
        return target, int(children[0]) if children else target.pid

    def contain(self, script):
        """Runs the script in namespaces of its own, where inside/ is a private copy of app/."""
        unshare = [require("unshare"), "--user", "--map-root-user", "--mount", "--pid", "--fork",
                   "--mount-proc", "--kill-child"]
        probe = subprocess.run([*unshare, "true"], capture_output=True, text=True, **self.as_user)
        if probe.returncode:
            pytest.skip(f"cannot make namespaces: {probe.stderr}")
        return self.start([*unshare, "sh", "-ec",
                           f"mount -t tmpfs none inside; cp -R app/. inside; rm -r app; {script}"])

    def run(self, *args):
        return subprocess.run([self.directory / "lockwatch", *map(str, args)], text=True,
                              env=environment(), capture_output=True, timeout=TIMEOUT,
                              **self.as_user)

    def deadlock(self, pid):
        wait_settled(pid)
        snapshot = Snapshot(self.run("dump", "-p", pid, "--json", "--settle", "0"))
        assert snapshot.hangs
        return snapshot


@pytest.fixture(params=["root", "user"])
def host(request, launch):
    if request.param == "root" and os.geteuid():
        pytest.skip("not running as root")
    with tempfile.TemporaryDirectory() as directory:
        yield Host(directory, 0 if request.param == "root" else os.geteuid() or NOBODY, launch)


def named(snapshot, name):
    (thread,) = [thread for thread in snapshot.threads if thread["name"] == name]
    return thread


def check_cycle(snapshot, lock_names=("pair[0]", "pair[1]")):
    for waiter, holder, name in zip(("right", "left"), ("left", "right"), lock_names):
        thread = named(snapshot, waiter)
        lock = snapshot.awaited(thread["tid"])
        assert lock["name"] == name
        assert [each["tid"] for each in lock["holders"]] == [named(snapshot, holder)["tid"]]
        assert {"cross", "visit", "thread_main"} <= set(functions(thread))


def test_owners_are_translated_and_both_ids_shown(host):
    target, pid = host.contain("exec inside/server")
    snapshot = host.deadlock(pid)
    check_cycle(snapshot)
    text = host.run("dump", "-p", pid, "--settle", "0").stdout
    for name in ("left", "right"):
        thread = named(snapshot, name)
        assert thread["ns_tid"] == target.tid(name) != thread["tid"]
        label = f"{thread['tid']} ({name}) [ns tid {target.tid(name)}]"
        assert label in text and label in snapshot.finding("deadlock")["summary"]


def test_the_view_shows_both_ids(host, terminal):
    target, pid = host.contain("exec inside/server")
    tid = named(host.deadlock(pid), "left")["tid"]
    terminal.run("env", "LOCKWATCH_DEBUG_PATH=", LOCKWATCH, "-p", pid)
    terminal.wait_for("DEADLOCK")
    terminal.resize(120, 24)  # at 80 columns, only the banner and the detail have room for both
    terminal.press("2")
    terminal.wait_for(rf"{tid} \(left\) \[ns tid {target.tid('left')}\] +DEADLOCK")


def test_an_owner_that_is_gone_keeps_its_inner_id(host):
    shutil.copy(build("hangs.c"), host.app / "hangs")
    target, pid = host.contain("exec inside/hangs abandoned plain,return")
    summary = host.deadlock(pid).finding("orphaned")["summary"]
    assert f"whose owner had ns tid {target.tid('holder')}, and exited" in summary


def test_debug_files_are_found_in_the_containers_root(host):
    (host.app / ".debug").mkdir()
    for name in ("server", "libcross.so"):
        for options in (["--only-keep-debug", name, f".debug/{name}.dbg"],
                        ["--strip-all", f"--add-gnu-debuglink=.debug/{name}.dbg", name]):
            subprocess.run([require("objcopy"), *options], cwd=host.app, check=True)
    _, pid = host.contain("exec inside/server")
    # What the host has at the same path is another program.
    shutil.copy(build("names.c"), host.directory / "inside" / "libcross.so")
    check_cycle(host.deadlock(pid))


def test_a_root_of_its_own(host):
    _, pid = host.contain(
        "cd inside; mkdir old proc; mount --rbind /proc proc; for name in usr lib lib64; do "
        "if [ -e /$name ]; then mkdir $name; mount --rbind /$name $name; fi; done; "
        "PATH=$PATH:/usr/sbin:/sbin; pivot_root . old; exec /server")
    snapshot = host.deadlock(pid)
    assert "/libcross.so" in [each["path"] for each in snapshot.json["processes"][0]["modules"]]
    check_cycle(snapshot)


@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize("contained", [False, True])
def test_after_an_upgrade(host, contained, replaced):
    _, pid = host.contain("exec inside/server") if contained else host.start(["app/server"])
    app = Path(f"/proc/{pid}/root{host.directory}/inside") if contained else host.app
    for name in ("server", "libcross.so"):
        if replaced:
            subprocess.run(["cp", "--remove-destination", host.directory / "lockwatch", app / name],
                           check=True, **host.as_user)
        else:
            (app / name).unlink()
    snapshot = host.deadlock(pid)
    # Only privilege opens a deleted library; without it, the exports are read from memory.
    privileged = subprocess.run(["sh", "-c", f"head -qc1 /proc/{pid}/map_files/*"],
                                capture_output=True, **host.as_user).stdout
    if privileged:
        check_cycle(snapshot)
    else:
        second = snapshot.awaited(named(snapshot, "left")["tid"])
        first = snapshot.awaited(named(snapshot, "right")["tid"])
        offset = int(second["address"], 16) - int(first["address"], 16)
        check_cycle(snapshot, ("pair", f"pair+{offset:#x}"))
