import contextlib
import itertools
import os
import signal
from collections import defaultdict

import pytest

pytest.register_assert_rewrite("harness", "cpus")

from harness import CPU, LOCKWATCH, Build, Target, build  # noqa: E402
from harness.terminal import KEY_BAR, Terminal  # noqa: E402

# These build x86 programs. Skipping them would fail under CI.
collect_ignore_glob = [] if CPU == "x86_64" else ["*/test_32_bit_*", "*/test_glibc_versions.py"]

# A shell's background job starts with these ignored, which lockwatch would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture
def launch():
    """launch(command) starts any program, and kills it when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda command, **popen_args: stack.enter_context(Target(command, **popen_args))


@pytest.fixture
def start(launch):
    """start("bank.c", "cycle", 3, how=Build("clang")) returns the target, ready and parked."""
    def start_target(source, *args, how=Build(), parked=True, **popen_args):
        target = launch([build(source, how), *args], **popen_args)
        target.wait_ready()
        if parked:
            target.wait_parked()
        return target
    return start_target


@pytest.fixture
def terminal(tmp_path_factory):
    opened = Terminal(tmp_path_factory.mktemp("t"))  # short, as a socket's path must be
    yield opened
    opened.close()


@pytest.fixture
def view(terminal):
    """view(target, *options) opens the view, and returns lockwatch's pid."""
    def open_view(target, *options, env=(), redirect=""):
        terminal.run("env", *env, LOCKWATCH, "-p", target.pid, "-d", "50ms", *options,
                     redirect=redirect)
        terminal.wait_for(KEY_BAR)
        return terminal.foreground()
    return open_view


def pytest_addoption(parser):
    parser.addoption("--one-case-in", type=int, default=1, metavar="N",
                     help="of each test's parameter sets, run the first and every Nth after it")


def pytest_collection_modifyitems(config, items):
    stride, seen = config.getoption("--one-case-in"), defaultdict(itertools.count)
    items[:] = [item for item in items if next(seen[item.nodeid.split("[")[0]]) % stride == 0]


def pytest_make_parametrize_id(val):
    return str(val) if isinstance(val, Build) else None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so there a skip means that something broke."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure under CI: {report.longrepr}"
