"""The places in a binary where it takes a lock that records no owner, according to objdump."""
import fcntl
import hashlib
import json
import re
import struct
import subprocess
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from harness.cpus import ROOT

CACHE = ROOT / "build" / "rig"


@dataclass(frozen=True)
class Kind:
    holders: Callable[[int], int]  # from the low 32 bits of its word
    held_by_one: bytes
    take: str  # the calls with which the spare thread waits
    release: str
    behind_pointer: bool = False


def _taken(word: int) -> int:
    return int(word != 0)


def _readers(word: int) -> int:
    return word >> 3


_ONE, _ONE_READER = struct.pack("I", 1), struct.pack("III", 8, 0, 0)  # and in the read phase
_WRITE = ("pthread_rwlock_wrlock", "pthread_rwlock_unlock")
KINDS = {
    "reader": Kind(_readers, _ONE_READER, *_WRITE),
    "GRWLock reader": Kind(_readers, _ONE_READER, *_WRITE, behind_pointer=True),
    "GMutex": Kind(_taken, _ONE, "g_mutex_lock", "g_mutex_unlock"),
    "QMutex": Kind(_taken, _ONE, "_ZN6QMutex4lockEv", "_ZN6QMutex6unlockEv"),
    "Rust Mutex": Kind(_taken, _ONE, "", ""),
}
CALLS = {"pthread_rwlock_rdlock": "reader", "CRYPTO_THREAD_read_lock": "reader",
         "g_rw_lock_reader_lock": "GRWLock reader", "g_mutex_lock": "GMutex",
         "_ZN6QMutex4lockEv": "QMutex"}

_CALL = re.compile(rf"^ *(\w+):\t(?:call|jmp) .*<({'|'.join(CALLS)})(?:@[^+>]*)?>$", re.M)
# From 0 to 1, with the two values set just before in either order.
_RUST = re.compile(r"\t(?:mov +\$0x1,%(?:e..|r\d+d)\n(?:.*\n){0,2}.*\txor +%eax,%eax|"
                   r"xor +%eax,%eax\n(?:.*\n){0,2}.*\tmov +\$0x1,%(?:e..|r\d+d))\n(?:.*\n){0,1}?"
                   r" *(\w+):\tlock cmpxchg %(?:e..|r\d+d),(-?\w*)\(%(\w+)\)(?: +# (\w+).*)?\n"
                   r".*\tj(?:ne|e) ")


@dataclass(frozen=True)
class Site:
    module: str
    offset: int
    kind: str
    register: str  # the lock is at this plus displacement; "" for the module's base
    displacement: int

    def __str__(self) -> str:
        return f"{Path(self.module).name}+{self.offset:#x}"


def _disassemble(module: str) -> list[Site]:
    content = Path(module).read_bytes()
    is_rust = b"library/std/src/" in content
    if not is_rust and not any(name.encode() + b"\0" in content for name in CALLS):
        return []
    text = _near_locks(module)
    sites = [Site(module, int(at, 16), CALLS[name], "rdi", 0) for at, name in _CALL.findall(text)]
    for at, displacement, register, fixed in _RUST.findall(text) if is_rust else []:
        sites.append(Site(module, int(at, 16), "Rust Mutex", "" if fixed else register,
                          int(fixed or displacement or "0", 16)))
    return sites


def _near_locks(module: str) -> str:
    with subprocess.Popen(["objdump", "-d", "-j", ".text", "--no-show-raw-insn", module],
                          stdout=subprocess.PIPE) as listing:
        return subprocess.run(["grep", "-B5", "-A1", "-E", "|".join(["lock cmpxchg", *CALLS])],
                              stdin=listing.stdout, capture_output=True, text=True).stdout


def sites_in(module: str) -> list[Site]:
    """glibc's own are left out: they are the same in every program."""
    if re.match(r"libc\.so|ld-|spare", Path(module).name):
        return []
    key = hashlib.sha256(repr((module, Path(module).stat().st_mtime, _RUST.pattern,
                               _CALL.pattern)).encode())
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{key.hexdigest()[:16]}.json", "a+") as kept:
        fcntl.flock(kept, fcntl.LOCK_EX)
        if not kept.seek(0, 2):
            json.dump([astuple(site) for site in _disassemble(module)], kept)
        kept.seek(0)
        return [Site(*fields) for fields in json.load(kept)]
