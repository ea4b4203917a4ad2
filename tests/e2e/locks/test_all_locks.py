"""--all-locks and --lock show locks that nobody waits for, and invent none."""
import pytest

from harness import CPU, Build, dump, lockwatch

OWNED = {"stack", "static", "recursive", "errorcheck", "adaptive", "robust", "inherit", "mapped",
         "shared", "written"}


def by_role(target, locks):
    roles = {hex(address): role for role, address in target.locks.items()}
    return {roles.get(lock["address"], lock["name"] or lock["address"]): lock for lock in locks}


@pytest.mark.parametrize("how", [Build(), Build("clang", "-O0")], ids=str)
def test_finds_what_is_held_and_no_decoy(start, how):
    target = start("held.c", how=how)
    snapshot = dump(target, "--all-locks")
    locks = by_role(target, [lock for lock in snapshot.locks if lock["address"]])
    assert set(locks) == OWNED | {"read_held", "abandoned", "owner_died", "never", "idle_lock"}
    keeper = next(thread for thread in snapshot.threads if thread["tid"] == target.tid("keeper"))
    assert set(keeper["holds"]) == {locks[role]["id"] for role in OWNED}
    assert locks["written"]["kind"] == locks["read_held"]["kind"] == "rwlock"
    assert "1 reader" in locks["read_held"]["note"]
    assert "owner died" in locks["owner_died"]["note"]
    assert not snapshot.findings


def test_needs_no_symbols(start):
    target = start("held.c", how=Build(stripped=True))
    assert OWNED <= set(by_role(target, dump(target, "--all-locks", "--stop=all").locks))


def test_faults_nothing_in(start):
    target = start("held.c")
    dump(target, "--all-locks")
    target.send("count")
    assert target.expect("resident") == ["0"]


def test_text_lists_holds_and_hides_free_locks(start):
    target = start("held.c")
    text = lockwatch("dump", "-p", target.pid, "--all-locks", "--full").stdout
    assert "accounts[3].lock" in text[text.index("\nStacks"):]
    assert "  mutex idle_lock (" not in text
    assert "  mutex idle_lock (" in lockwatch("dump", "-p", target.pid, "--lock=idle_lock").stdout
    assert lockwatch("dump", "-p", target.pid, "--dot").stdout.count("mutex") == 0


def test_follows_named_locks(start):
    target = start("held.c")
    wanted = ["accounts[3].lock", "accounts+0x20", "read_held", "free_rwlock",
              hex(target.locks["written"]), f"mutex {target.locks['robust']:#x}"]
    snapshot = dump(target, *(f"--lock={name}" for name in wanted))
    locks = by_role(target, [lock for lock in snapshot.locks if lock.get("requested")])
    assert {role: (lock["kind"], lock["state"]) for role, lock in locks.items()} == {
        "static": ("mutex", "held"), "accounts[0].lock": ("mutex", "free"),
        "read_held": ("rwlock", "held"), "free_rwlock": ("rwlock", "free"),
        "written": ("rwlock", "held"), "robust": ("mutex", "held")}
    assert locks["static"]["holders"][0]["tid"] == target.tid("keeper")
    assert "accounts[3].lock" in lockwatch("-p", target.pid, "-n1", "--lock", wanted[0]).stdout


def test_unknown_locks_are_explained(start):
    target = start("held.c")
    stride = 32 + {"x86_64": 40, "aarch64": 48, "i386": 24}[CPU]
    for name, hint in {"acounts[3].lock": "similar names: accounts", "accounts[5].lock": "indexes",
                       "accounts[1].mu": "balance, lock", "accounts+0x9999": f"{5 * stride} bytes",
                       "0x10": "no lock can be at", "1234": "in hex", "kept": "pointer"}.items():
        result = lockwatch("dump", "-p", target.pid, "--lock", name)
        assert result.returncode == 1 and hint in result.stderr, result.stderr
