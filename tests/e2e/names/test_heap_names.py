"""Locks outside static storage are named by type and member, or by the place that waits."""
import pytest

from harness import Build, dump, lockwatch

NAMES = {"first": "Account::mu", "second": "Account::mu", "base": "Base::guard",
         "stripe": "Table::stripes[2].raw", "conn": "conn::lock", "shared": "Account::mu",
         "vector": "Account::mu", "stack": "main::local"}
BUILDS = [Build(compiler, level) for compiler in ("gcc", "clang") for level in ("-O0", "-O2")]
BUILDS.append(Build(flags=("-gz",)))  # location lists are inflated on demand


def names(target, *options):
    snapshot = dump(target, *options)
    return {role: snapshot.awaited(target.tid(role))["name"] for role in [*NAMES, "bare"]}


@pytest.mark.parametrize("how", BUILDS, ids=str)
def test_type_and_member(start, how):
    target = start("heap_names.cpp", how=how)
    expected = NAMES | {"bare": f"mutex in use_bare (heap_names.cpp:{target.lines['bare']})"}
    found = names(target, "--stop=none")
    if how.optimize == "-O2":
        # Their pointers are in registers that only a stop can read.
        for role in ("shared", "vector"):
            assert found[role] == NAMES[role] or found[role].startswith(f"mutex in use_{role} ")
            found[role] = NAMES[role]
    assert found == expected
    assert names(target, "--stop=all") == expected


def test_stripped_program_gets_places(start):
    target = start("heap_names.cpp", how=Build(stripped=True))
    assert all(" in " in name and "+0x" in name for name in names(target).values())


def test_namesakes_stay_apart(start, tmp_path):
    target = start("heap_names.cpp")
    saved = tmp_path / "saved.json"
    lockwatch("dump", "-p", target.pid, "--settle=0", "--json", "-o", saved)
    label = f"Account::mu@{target.locks['first']:#x}"
    for source in (["-p", target.pid, "--settle=0"], [saved]):
        text = lockwatch("dump", *source, "--full").stdout
        assert label in text and f"Account::mu@{target.locks['second']:#x}" in text
        assert "mutex mutex in" not in text
    followed = [lock for lock in dump(target, "--lock", label).locks if lock.get("requested")]
    assert [lock["address"] for lock in followed] == [hex(target.locks["first"])]
