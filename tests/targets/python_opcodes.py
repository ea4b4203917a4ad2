"""Prints the row of src/runtimes/cpython/opcodes.def for the Python that runs it."""
import dis
import re
import sys

# The first that fits decides. The letters are those of enum role in bytecode.c.
ROLES = {
    r"CACHE|RESERVED|<.*|INSTRUMENTED_.*|ENTER_EXECUTOR|TRACE_RECORD": "-", "SETUP_.*": ".",
    "EXTENDED_ARG": "x", "LOAD_FAST(_CHECK|_BORROW)?": "l", "LOAD_FAST.*_LOAD_FAST.*": "L",
    "LOAD_DEREF": "c", "LOAD_GLOBAL": "g", "LOAD_NAME": "n", "LOAD_(ATTR|METHOD)": "a",
    "STORE_FAST": "s", "STORE_FAST_STORE_FAST": "S", "STORE_FAST_LOAD_FAST": "T",
    "STORE_DEREF": "C", "STORE_(GLOBAL|NAME)": "N", "POP_TOP": "p", "RETURN_(VALUE|CONST)": "r",
    "RAISE_VARARGS|RERAISE": "!", "JUMP_FORWARD": "f", "JUMP_BACKWARD.*": "b",
    "JUMP_ABSOLUTE": "j", "POP_JUMP_BACKWARD.*": "B"}


def describe(name: str) -> "tuple[str, str]":
    name = getattr(dis, "deoptmap", {}).get(name, name)
    number = dis.opmap.get(name, 0)
    jump = "F" if number in dis.hasjrel else "J" if number in dis.hasjabs else "."
    role = next((role for names, role in ROLES.items() if re.fullmatch(names, name)), jump)
    caches = getattr(dis, "_inline_cache_entries", {})
    count = caches[number] if isinstance(caches, list) else caches.get(name, 0)
    return role, chr(ord("0") + count)


columns = ["".join(it) for it in zip(*map(describe, getattr(dis, "_all_opname", dis.opname)[:256]))]
strings = ["\n\t".join(f'"{it[at:at + 64]}"' for at in range(0, 256, 64)) for it in columns]
print(f"{{{sys.version_info[1]},\n\t{strings[0]},\n\t{strings[1]}}},")
