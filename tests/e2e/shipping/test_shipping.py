"""What users install: a clone, the package, the static binary, the man page and completions."""
import fcntl
import os
import re
import shutil
import subprocess
import tarfile

import pytest

from harness import ROOT, TIMEOUT, lockwatch, require
from harness.terminal import KEY_BAR, selected

pytestmark = pytest.mark.unsanitized

BUILD_TIMEOUT = 900
PREFIX = "opt/lock watch"
INSTALLED = ["bin/lockwatch", "share/man/man1/lockwatch.1", "share/doc/lockwatch/LICENSE",
             "share/doc/lockwatch/installing.md", "share/zsh/site-functions/_lockwatch",
             "share/bash-completion/completions/lockwatch",
             "share/fish/vendor_completions.d/lockwatch.fish"]


def run(*command, status=0, timeout=TIMEOUT, cwd="/", **variables):
    """With none of the settings of the make, git or user that started the tests."""
    env = {"PATH": os.environ["PATH"], "LOCKWATCH_DEBUG_PATH": "", **variables}
    result = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, cwd=cwd,
                            env=env, capture_output=True, text=True, timeout=timeout)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def make(clone, *args):
    run("make", "-s", "-j2", "CFLAGS=-O0 -g1", f"UNPACKED={ROOT}/build/deps/usr", *args,
        cwd=clone, timeout=BUILD_TIMEOUT)


def clone_and_build(work):
    """Commits the sources as they are now to a scratch repository, and builds a clone of that."""
    origin, clone = work / "origin", work / "clone"
    origin.mkdir()
    shutil.copy(ROOT / ".gitignore", origin)
    sources = "Makefile README.md LICENSE src ui arch packaging docs"  # no build needs tests/
    run("cp", "-r", *(ROOT / name for name in sources.split()), origin)
    git = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in [["init", "-q"], ["add", "."], ["commit", "-qm", "Sources"],
                 ["clone", "-q", origin.as_uri(), clone]]:
        run(*git, *step, cwd=origin)
    make(clone, "install", "static", "deb", "dist", f"PREFIX=/{PREFIX}", f"DESTDIR={work}/root")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """One build, shared by all of pytest's workers."""
    require("scdoc")
    require("dpkg-shlibdeps")
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shipping"
    shared.mkdir(exist_ok=True)
    with open(shared / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "origin").exists():
            clone_and_build(shared)
            (shared / "built").touch()
    assert (shared / "built").exists(), "the build failed in another test"
    return shared


@pytest.fixture(scope="module")
def prefix(work):
    return work / "root" / PREFIX


@pytest.fixture(scope="module")
def options():
    """The long options of each command, as --help lists them."""
    section = lockwatch("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    found = {command: set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)",
                                     lockwatch(command, "--help").stdout, re.MULTILINE))
             for command in re.findall(r"^  (\w+)", section, re.MULTILINE)}
    assert {"--pid", "--json", "--help"} <= found["dump"]
    return found


@pytest.fixture
def chroot(work, tmp_path):
    """The command that runs the static binary in a root that holds only it and /proc."""
    if subprocess.run([require("unshare"), "-m", "true"], stderr=subprocess.DEVNULL).returncode:
        pytest.skip("a chroot with /proc needs root and mount namespaces")
    (tmp_path / "proc").mkdir()
    shutil.copy(work / "clone/build/lockwatch-static", tmp_path / "lockwatch")
    script = 'mount --rbind /proc "$0/proc" && exec chroot "$0" /lockwatch "$@"'
    return ["unshare", "-m", "sh", "-c", script, tmp_path]


def version():
    return re.fullmatch(r"lockwatch (\d+\.\d+\.\d+)\n", lockwatch("--version").stdout)[1]


def files_under(directory):
    return [path for path in directory.rglob("*") if not path.is_dir()]


def assert_finds_deadlock(start, *program):
    bank = start("bank.c", "cycle", 2)
    report = run(*program, "dump", "-p", bank.pid, status=3)
    for text in ["deadlock", "accounts[0].lock", "accounts[1].lock", str(bank.tid("teller-0")),
                 str(bank.tid("teller-1")), f"bank.c:{bank.lines['transfer']}"]:
        assert text in report.lower()


def test_installed_clone_finds_a_deadlock(start, work, prefix):
    assert {prefix / name for name in INSTALLED} <= set(files_under(work / "root"))
    assert files_under(work / "root") == files_under(prefix)
    assert_finds_deadlock(start, prefix / "bin/lockwatch")
    assert run("git", "status", "--porcelain", cwd=work / "clone") == ""


def test_uninstall_removes_only_its_own_files(work, tmp_path):
    make(work / "clone", "install", f"DESTDIR={tmp_path}")
    assert (tmp_path / "usr/local/bin/lockwatch").exists()
    others = {tmp_path / "usr/local" / name for name in ["bin/other", "share/doc/lockwatch/notes"]}
    for path in others:
        path.touch()
    make(work / "clone", "uninstall", f"DESTDIR={tmp_path}")
    assert set(files_under(tmp_path)) == others


def test_package_finds_a_deadlock(start, work, tmp_path):
    package, = (work / "clone/build").glob(f"lockwatch_{version()}_*.deb")
    # A database of its own, which knows this machine's packages, so that Depends is checked.
    for name in ["root", "database/updates", "database/info"]:
        (tmp_path / name).mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", tmp_path / "database")
    (tmp_path / "database/info/format").write_text("1\n")
    dpkg = ["dpkg", f"--instdir={tmp_path}/root", f"--admindir={tmp_path}/database",
            f"--log={tmp_path}/log", "--no-triggers", "--force-not-root", "--force-bad-path",
            "--path-include=*"]
    run(*dpkg, "--install", package)
    assert "Status: install ok installed" in run(*dpkg, "--status", "lockwatch")
    assert_finds_deadlock(start, tmp_path / "root/usr/bin/lockwatch")

    depends = set(re.findall(r"(?:^|, )([\w.+-]+)", run("dpkg-deb", "-f", package, "Depends")))
    assert {"libc6", "libunwind8", "libjansson4", "liblz4-1", "libncursesw6"} <= depends
    assert "libarchive13" not in depends  # loading it would slow the start of every dump
    assert not [name for name in depends if name.endswith("-dev")]
    assert all(" root/root " in line for line in run("dpkg-deb", "-c", package).splitlines())
    assert (tmp_path / "root/usr/share/man/man1/lockwatch.1.gz").exists()
    assert "libiberty" in (tmp_path / "root/usr/share/doc/lockwatch/copyright").read_text()
    for path in files_under(tmp_path / "root"):
        assert bytes(work) not in path.read_bytes(), path

    run(*dpkg, "--purge", "lockwatch")
    assert files_under(tmp_path / "root") == []


def test_source_archive_holds_the_commit(work):
    top = f"lockwatch-{version()}"
    with tarfile.open(work / f"clone/build/{top}.tar.gz") as archive:
        names = {member.name for member in archive if not member.isdir()}
    tracked = run("git", "ls-files", "-z", cwd=work / "clone").split("\0")[:-1]
    assert names == {f"{top}/{name}" for name in tracked}


def test_static_dump_in_an_empty_chroot(start, chroot):
    assert_finds_deadlock(start, *chroot)


def test_static_watch_in_an_empty_chroot(start, chroot):
    command = [*chroot, "watch", "--once", "--exec", "true", "-p", start("bank.c", "cycle", 2).pid]
    log = run("sh", "-c", 'exec "$@" 2>&1', "sh", *command, status=3)
    assert "DEADLOCK" in log and "--exec needs /bin/sh" in log
    assert {path.suffix for path in chroot[-1].glob("lockwatch-*")} == {".txt", ".lw", ".json"}


def test_static_view_in_an_empty_chroot(start, chroot, terminal):
    bank = start("bank.c", "cycle", 2, 3)
    terminal.run("env", "TERM=xterm-256color", "LC_ALL=en_US.UTF-8", *chroot, "-p", bank.pid)
    for pattern in [KEY_BAR, "DEADLOCK", selected("accounts[0].lock")]:
        terminal.wait_for(pattern)
    terminal.press("Down")
    terminal.wait_for(selected("accounts[1].lock"))
    terminal.press("q")
    assert terminal.status() == 3
    terminal.assert_restored()


def test_notices_cover_what_is_linked(work):
    notices = (work / "clone/build/lockwatch-static.notices").read_text()
    assert "No copyright file" not in notices
    packages = re.findall(r"^======== (\S+?)(?:-\d+)?-dev ", notices, re.MULTILINE)
    assert {"libarchive", "libc6", "libdw", "libiberty", "liblz4", "uthash"} <= set(packages)
    summary = (ROOT / "docs/installing.md").read_text()
    assert [name for name in packages if f"`{name}-" not in summary] == []


def test_help_has_examples_of_each_command(options):
    for command in options:
        examples = lockwatch(command, "--help").stdout.split("Examples:\n")[1]
        assert ("lockwatch -p" if command == "top" else f"lockwatch {command} ") in examples


def test_man_page_names_every_command_and_option(prefix, options):
    page = (prefix / "share/man/man1/lockwatch.1").read_text().replace("\\-", "-")
    for command, names in options.items():
        assert f".SS {command}\n" in page
        assert [name for name in names if f"\\fB{name}\\fR" not in page] == []
    for text in ["EXIT STATUS", "perf_event_open", "lockwatch dump hang"]:
        assert text in page


def complete_in_bash(prefix, line, _):
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _lockwatch; '
              'echo "${COMPREPLY[@]}"')
    return run("bash", "-c", script, prefix / "share/bash-completion/completions/lockwatch",
               *line.split(" ")).split()


def complete_in_fish(prefix, line, home):
    offers = run(require("fish"), "--no-config", "-c", "source $argv[1]; complete -C $argv[2]",
                 prefix / "share/fish/vendor_completions.d/lockwatch.fish", line, HOME=str(home))
    return [offer.split("\t")[0] for offer in offers.splitlines()]


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish])
def test_completion(prefix, options, tmp_path, complete):
    for command, names in options.items():
        assert set(complete(prefix, f"lockwatch {command} --", tmp_path)) == names
    assert set(options) <= set(complete(prefix, "lockwatch ", tmp_path))
    assert set(complete(prefix, "lockwatch --", tmp_path)) == options["top"]
    assert complete(prefix, "lockwatch dump --stop no", tmp_path) == ["none"]


def test_completion_in_zsh(prefix, options, terminal):
    directory = prefix / "share/zsh/site-functions"
    script = (directory / "_lockwatch").read_text()
    for command, names in options.items():
        specs = script.split(f"\n{command})\n")[1].split(";;")[0]
        assert set(re.findall(r'"\*(--[\w-]+)', specs)) == names

    terminal.run(require("zsh"), "-f")
    terminal.enter(f"fpath+=('{directory}'); autoload compinit; compinit -uD; echo set$((1+1))")
    terminal.wait_for("set2")
    terminal.press("-l", "lockwatch du\t--sto\tno\t--js\t")
    terminal.wait_for("lockwatch dump --stop=none --json")
