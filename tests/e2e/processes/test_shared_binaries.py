"""Processes share a binary only if they have the very same files."""
import os
import shutil

from harness import Build, build, dump, functions

SAME_ID = "-Wl,--build-id=0x" + "ab" * 20


def sleepers(target, *options):
    """The function that each child sleeps in, by its program's path."""
    snapshot = dump(target, "--children", *options)
    found = {}
    for pid in target.tids["child"]:
        names = {name for name in functions(snapshot.thread(pid)) if name and "_in_" in name}
        found.setdefault(os.readlink(f"/proc/{pid}/exe"), []).extend(names)
    return found


def with_same_id(name):
    return build("siblings.c", Build(flags=(SAME_ID, f"-DSLEEPER={name}")))


def test_equal_build_ids_do_not_mix_names(start):
    first, second = with_same_id("sleep_in_first"), with_same_id("sleep_in_other")
    target = start("siblings.c", 4, first, second)
    assert sleepers(target) == {os.path.realpath(first): ["sleep_in_first"] * 2,
                                os.path.realpath(second): ["sleep_in_other"] * 2}


def test_a_debug_file_names_only_the_processes_that_find_it(start, tmp_path):
    """Hard links are one file, and only one of them has a debug file beside it."""
    program = with_same_id("sleep_in_first")
    for directory in "with", "without":
        (tmp_path / directory).mkdir()
    named, unnamed = tmp_path / "with/program", tmp_path / "without/program"
    shutil.copy(build("siblings.c", Build(stripped=True, flags=(SAME_ID,))), named)
    os.link(named, unnamed)
    shutil.copy(program, tmp_path / "with/program.debug")
    target = start("siblings.c", 4, named, unnamed)
    assert sleepers(target) == {str(named): ["sleep_in_first"] * 2, str(unnamed): []}
