"""The command line: help, usage errors, and where output goes."""
import os
import resource
import stat
import subprocess

import pytest

from harness import ROOT, TIMEOUT, Snapshot, lockwatch

SAMPLE = ROOT / "tests" / "samples" / "snapshot-v1.json"


def test_version():
    result = lockwatch("--version")
    assert (result.returncode, result.stdout) == (0, "lockwatch 0.1.0\n")


@pytest.mark.parametrize("args", ["--help", "help", "dump -h", "help dump", "dump --oops --help",
                                  "dump -p --help"])
def test_help(args):
    result = lockwatch(*args.split())
    assert (result.returncode, result.stderr) == (0, "")
    assert "--json" in result.stdout and "Examples:" in result.stdout
    assert ("--delay" in result.stdout) == ("dump" not in args)
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_every_option_is_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text()
    options = {word for word in lockwatch("--help").stdout.split() if word.startswith("--")}
    assert len(options) > 10
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize("args, advice", [
    ([], "Usage: lockwatch"),
    (["dump"], "no process given; use 'lockwatch dump -p PID'"),
    (["4120"], "lockwatch top -p 4120"),
    (["dump", "4120"], "lockwatch dump -p 4120"),
    (["dump", "-p", "12", "34"], "-p 12,34"),
    (["dupm", "-p", "12"], "did you mean dump?"),
    (["dump", "--jsno"], "did you mean --json?"),
    (["dump", "-json"], "did you mean --json?"),
    (["dump", "-dot"], "did you mean --dot?"),
    (["dump", "-children"], "did you mean --children?"),
    (["dump", "--set", "1s"], "did you mean --settle?"),
    (["dump", "--js"], "did you mean --json?"),
    (["dump", "--d"], "unknown option '--d'"),
    (["dump", "--settle"], "--settle needs a value"),
    (["record", "-o", "--", "true"], "-o needs a value"),
    (["dump", "--fail-on", "never"], "hang or stall"),
    (["dump", "--\033[2J"], "unknown option '--\\x1b[2J'"),
    (["dump", "-p"], "-p needs a value"),
    (["dump", "-p", "--json"], "-p needs a value"),
    (["dump", "-p", ""], "pidof or pgrep"),
    (["dump", "-p", "bank"], '-p "$(pidof bank)"'),
    (["dump", "-p", "-1"], "'-1' is not a PID"),
    (["dump", "-p", "4294967297"], "is not a PID"),
    (["dump", "--stop=some"], "auto, all or none"),
    (["dump", "--settle", "soon"], "250ms"),
    (["dump", "--json=yes"], "takes no value"),
    (["dump", "--json", "--dot"], "choose one of --json and --dot"),
    (["dump", "--debug-dir", SAMPLE], "Not a directory"),
    (["dump", "-n", "3"], "use it with 'lockwatch top'"),
    (["--json"], "use it with 'lockwatch dump'"),
    (["-n", "0"], "is not a count"),
    (["-d", "0"], "1ms or more"),
    (["dump", "-p", "12", "out.json"], "use -o out.json"),
    (["dump", "a.json", "b.json"], "to write a file, use -o"),
    (["dump", SAMPLE, "--settle", "1s"], "no effect on a saved snapshot"),
])
def test_usage_errors_name_the_cure(args, advice, tmp_path):
    result = lockwatch(*args, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert advice in result.stderr


@pytest.mark.parametrize("words", [
    ["dump", "-p", "{a}", "-p{b}"],
    ["dump", "--pid={a},{b},{a}"],
    ["dump", "-p={a}", "--pid", "{b}"],
    ["dump", "-p", "{a} {b}"],
    ["-p", "{a}\n{b}\n", "dump"],
])
def test_lists_of_pids(start, words):
    a, b = (start("bank.c", "closed").pid for _ in range(2))
    snapshot = Snapshot(lockwatch(*(word.format(a=a, b=b) for word in words), "--json"))
    assert [process["pid"] for process in snapshot.json["processes"]] == [a, b]


def save(path, **run_args):
    return lockwatch("dump", SAMPLE, "--json", "-o", path, **run_args)


def expected():
    return save("-").stdout


def test_a_file_is_replaced_through_its_link_and_becomes_private(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old" * 100_000)
    real.chmod(0o640)
    link.symlink_to(real)
    result = save(link)
    assert (result.returncode, result.stdout) == (3, "")
    assert link.is_symlink() and real.read_text() == expected()
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_a_failure_keeps_the_old_file(tmp_path):
    path = tmp_path / "out"
    path.write_text("evidence")
    assert lockwatch("dump", tmp_path / "missing", "-o", path).returncode == 1
    result = save(path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    assert result.returncode == 1 and "File too large" in result.stderr
    assert path.read_text() == "evidence"
    assert list(tmp_path.iterdir()) == [path]


def test_the_input_is_never_overwritten(tmp_path):
    path = tmp_path / "hang.json"
    path.write_bytes(SAMPLE.read_bytes())
    result = lockwatch("dump", path, "-o", path)
    assert result.returncode == 1 and "would overwrite" in result.stderr
    assert path.read_bytes() == SAMPLE.read_bytes()


def test_write_errors_are_reported(tmp_path):
    with open("/dev/full", "w") as full:
        failures = [(save("-", stdout=full), "No space left"),
                    (lockwatch("--help", stdout=full), "No space left"),
                    (save(f"/dev/fd/{full.fileno()}", pass_fds=[full.fileno()]), "free some space"),
                    (save(tmp_path), "Is a directory"),
                    (save(tmp_path / "no" / "file"), "create its directory")]
    for result, cause in failures:
        assert result.returncode == 1 and cause in result.stderr


def test_dev_stdout_appends_to_a_log(tmp_path):
    path = tmp_path / "log"
    path.write_text("earlier\n")
    with path.open("a") as log:
        save("/dev/stdout", stdout=log)
    assert path.read_text() == "earlier\n" + expected()


def test_fifo(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    with subprocess.Popen(["timeout", str(TIMEOUT), "cat", fifo], stdout=subprocess.PIPE) as reader:
        assert save(fifo).returncode == 3
        assert reader.communicate()[0].decode() == expected()
    assert fifo.is_fifo()
