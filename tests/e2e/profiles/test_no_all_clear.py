"""Nothing gives an all-clear for what lockwatch could not see, and no time goes unexplained."""
import json
import struct
import zlib

import pytest

from harness import LOCKWATCH, ROOT, lockwatch
from harness.terminal import KEY_BAR

FORMATS = ["text", "json", "csv", "folded", "html"]
WHAT, NEXT = "the kernel does not show which call each thread is in", "try --stop=all"
BLIND = f"{WHAT}; {NEXT}"
REASONS = ["it moves bulk data; a stop would cut that short", "it has a sanitizer"]


def numbers(*values):
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def block(kind, start, end, content=b""):
    head = struct.pack("<HHIIQQI", kind, 0, len(content), len(content), start, end,
                       zlib.crc32(content))
    return head + struct.pack("<I", zlib.crc32(head)) + content


HEADER = b"\x89LWR\r\n\x1a\n\1\0\0\0" + block(1, 0, 0, numbers(1, 10**8, 0, 0))


def recording(samples, blind=False):
    """As docs/formats.md has it: two running threads with no stack, at 100 Hz."""
    sample = numbers(0, 10_000)
    content = sample
    for text in [*REASONS, "ptrace", WHAT, NEXT]:
        content += numbers(1, len(text)) + text.encode()
    content += numbers(8, 0, 3 << 4, 3, 1) + numbers(9, 0, 1, 100)
    for slot in range(2):
        content += numbers(3, 0, slot + 1) + numbers(11, slot, 0x181, slot + 1, 1, 100 + slot)
    if blind:
        content += numbers(17, 0, 3, 4, 5)
    end = samples * 10_000
    return HEADER + block(2, 0, end, content + sample * (samples - 1)) + block(4, end, end)


def words(text):
    return " ".join(text.replace("\\n", " ").replace("\\l", " ").split())


@pytest.fixture
def save(tmp_path):
    def write(content, name="run.lw"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name
    return write


@pytest.mark.parametrize("content, cause", [
    (HEADER, "ends before its first sample: copy or record it again"),
    (recording(20)[:len(HEADER) + 50], "ends before its first sample: copy or record it again"),
    (recording(20).replace(b"bulk", b"hulk"), "is damaged at its start: copy or record it again"),
    (HEADER + block(4, 0, 0), "over before the first was due; record for longer"),
], ids=["only a header", "half a sample", "damaged", "no samples"])
def test_a_recording_without_a_sample(save, terminal, content, cause):
    file = save(content)
    for command in [[file], *(["report", file, "--format", form] for form in FORMATS)]:
        result = lockwatch(*command)
        assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr
    terminal.run(LOCKWATCH, file)
    assert terminal.status() == 1

    merged = lockwatch("report", file, save(recording(20), "whole.lw"))
    assert merged.returncode == 0 and cause in merged.stderr
    assert lockwatch("report", file, save(content, "other.lw")).returncode == 1


@pytest.mark.parametrize("content, cause", [
    (recording(1), "too few samples; record for longer"), (recording(20, blind=True), BLIND),
], ids=["one sample", "blind"])
def test_a_report_that_cannot_tell(save, content, cause):
    file = save(content)
    for keys in [[], ["--group-by", "thread"]]:
        text = words(lockwatch("report", file, *keys).stdout)
        assert text.startswith("Cannot tell") and cause in text and "No contention" not in text
    for form in FORMATS[1:]:
        assert cause in lockwatch("report", file, "--format", form).stderr
    assert cause in json.loads(lockwatch("report", file, "--format", "json").stdout)["cannot_tell"]


def test_a_released_snapshot_of_a_truncated_core(save):
    saved = json.loads((ROOT / "tests" / "samples" / "snapshot-v1.json").read_text())
    old = saved | {"findings": [], "warnings": ["the core is truncated to 1 of 2 bytes"]}
    assert lockwatch("dump", save(json.dumps(old).encode(), "a.json")).stdout.startswith(
        "Cannot tell whether there is a hang: the core is truncated.")


def test_a_snapshot_that_cannot_tell(save, terminal):
    saved = json.loads((ROOT / "tests" / "samples" / "snapshot-v1.json").read_text())
    blind = saved | {"findings": [], "unseen": [{"what": WHAT, "next": NEXT}]}
    file = save(json.dumps(blind).encode(), "a.json")
    verdict = f"Cannot tell whether there is a hang: {WHAT}. Next: {NEXT}."
    assert words(lockwatch("dump", file).stdout).startswith(verdict)
    assert verdict in words(lockwatch("dump", file, "--dot").stdout)
    replayed = save(recording(20, blind=True))
    assert verdict in words(lockwatch(replayed).stdout)
    terminal.run(LOCKWATCH, replayed)
    terminal.wait_for(KEY_BAR)
    screen = words(terminal.text())
    assert verdict in screen and "No deadlock" not in screen and "No thread is" not in screen


def test_the_sampler_is_named(save, terminal):
    file = save(recording(20))
    text = lockwatch("report", file).stdout
    assert "sampler ptrace" in text and "No contention" in text
    assert json.loads(lockwatch("report", file, "--format", "json").stdout)["sampler"] == "ptrace"
    terminal.run(LOCKWATCH, file)
    terminal.wait_for("sampler ptrace")

    saved = json.loads((ROOT / "tests" / "samples" / "snapshot-v1.json").read_text())
    snapshot = json.dumps(saved | {"sampler": "perf"})
    assert ", sampler perf.\n" in lockwatch("dump", "-", input=snapshot).stdout
    assert json.loads(lockwatch("dump", "-", "--json", input=snapshot).stdout)["sampler"] == "perf"


def test_time_without_a_stack_has_a_row_for_each_reason(save, terminal):
    file = save(recording(20))
    names = [f"(no stack: {reason.replace(';', ',')})" for reason in REASONS]
    for key in ["function", "line", "module", "stack"]:
        report = json.loads(lockwatch("report", file, "--format", "json", "--group-by", key).stdout)
        assert {row[key]: row["work_s"] for row in report["rows"]} == dict.fromkeys(names, 0.2)
    for form in FORMATS:
        text = words(lockwatch("report", file, "--format", form, "--metric", "work").stdout)
        assert all(name in text for name in names)
    terminal.resize(160, 40)
    terminal.run(LOCKWATCH, file)
    terminal.wait_for(KEY_BAR)
    terminal.press("4", *"mmmmm")
    terminal.wait_for(r"\(no stack: it moves bulk data")
    terminal.wait_for(r"\(no stack: it has a sanitizer")
