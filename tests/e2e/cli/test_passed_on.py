"""A snapshot that has been through an editor, a shell, jq or a ticket opens as before."""
import json
import re
import textwrap

import pytest

from harness import LOCKWATCH, ROOT, lockwatch
from harness.terminal import KEY_BAR

SAMPLE = json.loads((ROOT / "tests" / "samples" / "snapshot-v1.json").read_text())
SAMPLE["threads"][1]["name"] = 'é锁🔒\u00a0> "```'
TEXT = json.dumps(SAMPLE, indent=2, ensure_ascii=False) + "\n"


def numbers_as(form):
    return re.sub(r"(?m)(?<= )[\d.]+(?=,?$)", lambda number: form(float(number[0])), TEXT)


def reversed_keys(text):
    return json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(pairs[::-1])))


FORMS = {
    "notepad": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "dos": TEXT.replace("\n", "\r\n") + "\x1a",
    "carriage returns": TEXT.replace("\n", "\r"),
    "compact": json.dumps(SAMPLE, separators=(",", ":")).replace("/", "\\/"),
    "reordered": reversed_keys(TEXT),
    "exponents": numbers_as("{:.17E}".format),
    "decimals": numbers_as(repr),
    "annotated": TEXT.replace("{", '{"ticket": 123456789012345678901234567890,', 1),
    "fence": f"~~~ json\n{TEXT}~~~\n",
    "one-line fence": f"```{json.dumps(SAMPLE)}```",
    "ticket": f'It hangs with "-j {{4}}:\n\n```json\n{TEXT}```\n\nSettings: {{"jobs": 4}}.\n',
    "jira": f"{{code:json}}\n{TEXT}{{code}}",
    "mail": "On Monday, Ann wrote:\n" + textwrap.indent(TEXT, "> > "),
    "web page": re.sub(r"(?m)^ +", lambda indent: "\u00a0" * len(indent[0]), TEXT),
    "terminal": f"$ lockwatch dump --json -p 4120\n{TEXT}$ ",
    "all at once": f"See:\r\n```\r\n{reversed_keys(numbers_as(repr))}\r\n```".encode("utf-16"),
}


def save(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_dump(tmp_path, form):
    for options in [[], ["--json"]]:
        before = lockwatch("dump", save(tmp_path / "hang.json", TEXT), *options)
        after = lockwatch("dump", save(tmp_path / "hang.json", FORMS[form]), *options)
        assert (after.returncode, after.stderr, after.stdout) == (3, "", before.stdout)


def test_view(terminal, tmp_path):
    def screen(content):
        terminal.run(LOCKWATCH, save(tmp_path / "hang.json", content))
        terminal.wait_for(KEY_BAR)
        text = terminal.text()
        terminal.press("q")
        assert terminal.status() == 3
        return text

    before = screen(TEXT)
    assert "DEADLOCK" in before
    for form in ["notepad", "all at once"]:
        assert screen(FORMS[form]) == before


@pytest.mark.parametrize("content, cause", [
    (f"Before:\n{TEXT}After:\n{TEXT}", f"line {TEXT.count(chr(10)) + 3}: a second object"),
    ("Two\nlines\n" + TEXT.replace('"version":', '"version"'), "damaged at line 5"),
    (TEXT[len(TEXT) // 2:], "is not a JSON object"),
    (json.dumps(SAMPLE | {"processes": [{"pid": pid} for pid in range(1, 5000)]}), "limit of 4096"),
    ((TEXT + "\ud83d").encode("utf-16", "surrogatepass"), "cannot be read as UTF-16"),
], ids=["two snapshots", "line numbers", "only its end", "too many processes", "half a pair"])
def test_what_is_not_one_whole_snapshot_is_refused(tmp_path, content, cause):
    result = lockwatch("dump", save(tmp_path / "hang.json", content))
    assert result.returncode == 1 and cause in result.stderr
