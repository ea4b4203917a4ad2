"""The view shows only source that the target itself may read."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import LOCKWATCH, TARGETS, Build, build, lockwatch, require
from harness.terminal import KEY_BAR

NOBODY, GROUP = 65534, 4321
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": [GROUP]}
SOURCE_LINE = r"> +\d+ \| "

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


@pytest.fixture(scope="module")
def home():
    """A directory that anyone may enter, with a program whose DWARF names src/bank.c in it."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        (Path(name) / "src").mkdir()
        shutil.copy(TARGETS / "bank.c", f"{name}/src")
        how = Build(flags=(f"-fdebug-prefix-map={TARGETS}={name}/src", "-static"))
        os.chmod(shutil.copy(build("bank.c", how), name), 0o755)
        yield Path(name)


def protect(home, owner=0, group=0, mode=0o644, directory=0o755):
    os.chown(home / "src/bank.c", owner, group)
    os.chmod(home / "src/bank.c", mode)
    os.chmod(home / "src", directory)


def deadlock(launch, *command, **popen_args):
    target = launch([*command, "cycle", 2], **popen_args)
    target.wait_ready()
    target.wait_parked()
    return target


def shows_source(terminal, *args):
    terminal.resize(120, 60)
    terminal.run(LOCKWATCH, *args)
    terminal.wait_for(KEY_BAR)
    terminal.wait_for(r"#\d+ +transfer[^\n]*\n(?s:.*)#\d+ ")
    return " | " in terminal.text() and bool(terminal.wait_for(SOURCE_LINE))


@pytest.mark.parametrize("rights, shown", [
    ({}, True),
    ({"mode": 0o600}, False),
    ({"mode": 0o640}, False),
    ({"directory": 0o700}, False),
    ({"mode": 0o600, "owner": NOBODY}, True),
    ({"mode": 0o640, "group": GROUP}, True),
], ids=["public", "root's", "root's group", "root's directory", "its own", "its other group"])
def test_a_target_that_runs_as_nobody(home, launch, terminal, rights, shown):
    protect(home, **rights)
    target = deadlock(launch, home / "bank", **AS_NOBODY)
    assert shows_source(terminal, "-p", target.pid) == shown


def test_a_target_that_runs_as_root(home, launch, terminal):
    protect(home, owner=NOBODY, mode=0o600)
    assert shows_source(terminal, "-p", deadlock(launch, home / "bank").pid)


def test_root_of_a_user_namespace_is_not_root(home, launch, terminal):
    prefix = [require("unshare"), "--map-root-user"]
    if subprocess.run([*prefix, "true"], **AS_NOBODY).returncode:
        pytest.skip("an ordinary user cannot make a user namespace")
    protect(home, mode=0o600)
    target = deadlock(launch, *prefix, home / "bank", **AS_NOBODY)
    assert not shows_source(terminal, "-p", target.pid)


@pytest.mark.parametrize("inside", [False, True])
def test_paths_start_at_the_targets_root(home, launch, terminal, tmp_path, inside):
    protect(home)
    shutil.copy(home / "bank", tmp_path)
    if inside:
        shutil.copytree(home / "src", tmp_path / home.relative_to("/") / "src")
    target = deadlock(launch, require("chroot"), tmp_path, "/bank")
    assert shows_source(terminal, "-p", target.pid) == inside


@pytest.mark.parametrize("mode, shown", [(0o644, True), (0o600, False)])
def test_a_saved_file_gets_no_rights_from_the_pid_in_it(home, launch, terminal, tmp_path, mode,
                                                        shown):
    protect(home, mode=mode)
    target = deadlock(launch, home / "bank")
    lockwatch("dump", "-p", target.pid, "--json", "-o", tmp_path / "hang.json")
    assert shows_source(terminal, tmp_path / "hang.json") == shown
