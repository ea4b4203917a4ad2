"""A real terminal to test in: a shell with job control, inside a private tmux server."""
import os
import re
import shlex
import subprocess
import termios
from pathlib import Path
from typing import Any

from harness import TIMEOUT, environment, require, wait_until

KEY_BAR = r"^ q Quit"


def row(name: str) -> str:
    return rf"^[ >]{re.escape(name)} "


def selected(name: str) -> str:
    return rf"^>{re.escape(name)} "


def process_fields(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state onward; only "X" if the process has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ["X"]


class Terminal:
    def __init__(self, directory: Path, width: int = 80, height: int = 24):
        self._tmux = [require("tmux"), "-u", "-f", os.devnull, "-S", str(directory / "tmux")]
        self._statuses = 0
        # Unlike bash, dash does not repair the terminal after a program that left it broken.
        self.tmux("new-session", "-d", "-x", width, "-y", height,
                  "env", "PS1=ready> ", require("dash"), "-i")
        self.shell = int(self.ask("pane_pid"))
        self.wait_for("ready>")
        self._original_modes = self._modes()

    def close(self) -> None:
        subprocess.run([*self._tmux, "kill-server"], stderr=subprocess.DEVNULL, timeout=TIMEOUT)

    def tmux(self, *args: object) -> str:
        env = {name: value for name, value in environment().items()
               if name not in ("NO_COLOR", "TMUX", "ENV")} | {"LC_ALL": "C.UTF-8"}
        return subprocess.run([*self._tmux, *map(str, args)], env=env, check=True, timeout=TIMEOUT,
                              stdout=subprocess.PIPE, encoding="utf-8").stdout

    def ask(self, variable: str) -> str:
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def enter(self, line: str) -> None:
        self.press("-l", line + "\n")

    def run(self, *command: object, redirect: str = "") -> None:
        self.enter(f"{shlex.join(map(str, command))} {redirect}")

    def locate(self, pattern: str) -> tuple[int, int]:
        """The column and line, from 0, at which pattern appears."""
        match = self.wait_for(pattern)
        lines = match.string[:match.start()].split("\n")
        return len(lines[-1]), len(lines) - 1

    def click(self, column: int, line: int, button: int = 0) -> None:
        """As an xterm reports it. Buttons 64 and 65 are the wheel, up and down."""
        event = f"\x1b[<{button};{column + 1};{line + 1}"
        self.press("-l", f"{event}M{event}m" if button < 64 else f"{event}M")

    def resize(self, width: int, height: int) -> None:
        self.tmux("resize-window", "-x", width, "-y", height)

    def text(self, styled: bool = False) -> str:
        """The screen, with lines that the terminal itself wrapped joined again."""
        return self.tmux("capture-pane", "-p", "-J", *(["-e"] if styled else []))

    def wait_for(self, pattern: str) -> re.Match[str]:
        try:
            return wait_until(lambda: re.search(pattern, self.text(), re.MULTILINE),
                              f"the screen shows {pattern!r}")
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{self.text()}") from None

    def foreground(self) -> int:
        """The process group that has the terminal."""
        return int(process_fields(self.shell)[5])

    def status(self) -> int:
        """Waits for the running program to end or be suspended, and returns the shell's $?."""
        wait_until(lambda: self.foreground() == self.shell, "the shell has the terminal again")
        self._statuses += 1
        self.enter(f"echo status-{self._statuses}=$?.")
        return int(self.wait_for(rf"status-{self._statuses}=(\d+)\.")[1])

    def assert_restored(self) -> None:
        assert self._modes() == self._original_modes
        usual = {"alternate_on": "0", "cursor_flag": "1", "keypad_cursor_flag": "0",
                 "mouse_any_flag": "0", "mouse_sgr_flag": "0"}
        assert {name: self.ask(name) for name in usual} == usual

    def _modes(self) -> list[Any]:
        fd = os.open(self.ask("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
        try:
            return termios.tcgetattr(fd)
        finally:
            os.close(fd)
