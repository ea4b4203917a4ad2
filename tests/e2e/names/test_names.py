"""Locks and frames get the names of the source, wherever the build left its debug information."""
import os
import re
import shutil
import subprocess

import pytest

from harness import Build, build, dump, functions, lockwatch, require, wait_settled

DWARF_BUILDS = [
    Build("gcc", "-O0"),
    Build("gcc", "-O2"),
    Build("gcc", "-O2", flags=("-gdwarf-4", "-fdebug-types-section", "-no-pie")),
    Build("gcc", "-O2", flags=("-flto", "-gz")),
    Build("clang", "-O0", flags=("-gdwarf-4",)),
    Build("clang", "-O2"),
]


def run(*command, **run_args):
    subprocess.run([require(command[0]), *command[1:]], check=True, **run_args)


def lock_names(target, snapshot):
    """Maps the name that the target gives each lock to ours."""
    return {name: snapshot.lock_at(address)["name"] for name, address in target.locks.items()}


def check_c_names(target, **dump_args):
    check_c_snapshot(target, dump(target, **dump_args))


def check_c_snapshot(target, snapshot):
    assert lock_names(target, snapshot) == {name: name for name in target.locks}
    frames = snapshot.thread(target.tids["waiter"][0])["frames"]
    own = [(frame["function"], frame["line"], frame["inlined"]) for frame in frames
           if (frame["file"] or "").endswith("names.c")]
    assert own == [(name, target.lines[name], name != "take")
                   for name in ("inner", "outer", "take")]
    assert not [warning for warning in snapshot.warnings if "names are missing" in warning]


@pytest.fixture
def run_copy(launch):
    def start_copy(program):
        target = launch([program])
        target.wait_ready()
        target.wait_parked()
        return target
    return start_copy


@pytest.fixture
def program(tmp_path):
    """A copy of names.c's binary, for a test to take apart."""
    return shutil.copy(build("names.c"), tmp_path / "names")


def split(program, debug_file, *options):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", *options, program, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program)


def build_id(program):
    notes = subprocess.check_output([require("readelf"), "-n", program], text=True)
    return notes.split("Build ID: ")[1].split()[0]


@pytest.mark.parametrize("how", DWARF_BUILDS)
def test_c(start, how):
    check_c_names(start("names.c", how=how))


@pytest.mark.parametrize("how", DWARF_BUILDS)
def test_cpp(start, how):
    target = start("names_cpp.cpp", how=how)
    snapshot = dump(target)
    assert lock_names(target, snapshot) == {name: name for name in target.locks}
    teller = target.tid("teller")
    assert "std::mutex::lock" in functions(snapshot.thread(teller))
    enter = snapshot.frame(teller, "bank::Teller::enter<std::mutex>")
    take = snapshot.frame(teller, "bank::take<std::mutex>")
    assert (enter["line"], enter["inlined"]) == (target.lines["enter"], True)
    assert (take["line"], take["inlined"]) == (target.lines["take"], False)


def own_frames(target, role="waiter"):
    wait_settled(target.pid)
    thread = dump(target).thread(target.tid(role))
    assert thread["waits_for"]
    return [frame for frame in thread["frames"] if not frame["runtime"]]


@pytest.mark.parametrize("compiler, region", [("gcc", "solver::step._omp_fn.0"),
                                              ("clang", "solver::step.omp_outlined")])
@pytest.mark.parametrize("optimize", ["-O0", "-O3"])
def test_an_openmp_region_is_named_after_its_parent(start, compiler, optimize, region):
    target = start("regions.cpp", how=Build(compiler, optimize, flags=("-fopenmp",)))
    inner, outer, *rest = own_frames(target)
    assert (inner["function"], inner["inlined"]) == ("solver::relax", True)
    assert (inner["line"], outer["line"]) == (target.lines["relax"], target.lines["region"])
    assert {frame["function"] for frame in [outer, *rest]} == {region}


def test_a_fortran_routine_inlined_into_a_region(start):
    target = start("regions_fortran.f90", how=Build("gcc", "-O3", flags=("-fopenmp",)),
                   parked=False, env={**os.environ, "OMP_WAIT_POLICY": "passive"})
    inner, outer = own_frames(target)
    assert (inner["function"], inner["inlined"]) == ("grid::relax", True)
    assert re.fullmatch(r"grid::step\._omp_fn\.\d", outer["function"])
    assert "sweep._omp_fn.0" in functions(dump(target).thread(target.pid))


def test_rust(start):
    target = start("names_rust.rs", how=Build(require("/usr/bin/rustc"), "-O3"))
    inner, outer, *_ = own_frames(target)
    assert (inner["function"], inner["inlined"]) == ("names_rust::bank::Vault<T>::open", True)
    assert (outer["function"], outer["inlined"]) == ("names_rust::bank::audit", False)


def test_symbols_without_dwarf(start):
    target = start("names_cpp.cpp", how=Build(flags=("-g0",)))
    snapshot = dump(target)
    names = lock_names(target, snapshot)
    offset = target.locks["bank::locks[2]"] - target.locks["bank::locks[0]"]
    assert names["bank::locks[2]"] == f"bank::locks+{offset:#x}"
    assert names["bank::Account::registry"] == "bank::Account::registry"
    assert snapshot.frame(target.tid("teller"), "bank::take<std::mutex>")["file"] is None


def test_a_stripped_program_gets_no_guesses_and_one_warning(start):
    target = start("names.c", how=Build(stripped=True))
    snapshot = dump(target)
    assert set(lock_names(target, snapshot).values()) == {None}
    waiter = snapshot.thread(target.tids["waiter"][0])
    assert {frame["function"] for frame in waiter["frames"] if frame["module"] == "names"} == {None}
    assert "pthread_mutex_lock" in functions(waiter)
    (warning,) = [warning for warning in snapshot.warnings if "names are missing" in warning]
    assert "is stripped" in warning and build_id(f"/proc/{target.pid}/exe") in warning


@pytest.mark.parametrize("place, packing", [("names.dbg", "none"), (".debug/names.dbg", "zlib"),
                                            ("names.dbg", "zlib-gnu"), ("names.dbg", "zstd")])
def test_debuglink(run_copy, program, tmp_path, place, packing):
    split(program, tmp_path / place, f"--compress-debug-sections={packing}")
    check_c_names(run_copy(program))


def test_debuglink_without_a_build_id_is_checked_by_its_checksum(run_copy, program, tmp_path):
    run("objcopy", "--remove-section=.note.gnu.build-id",
        build("names.c", Build(flags=("-Wl,--build-id=none",))), program)
    split(program, tmp_path / "names.dbg")
    target = run_copy(program)
    check_c_names(target)
    with open(tmp_path / "names.dbg", "ab") as debug_file:
        debug_file.write(b"changed")
    assert set(lock_names(target, dump(target)).values()) == {None}


def test_build_id_directory(run_copy, program, tmp_path):
    digits = build_id(program)
    split(program, tmp_path / "debug" / ".build-id" / digits[:2] / f"{digits[2:]}.debug")
    check_c_names(run_copy(program), env={"LOCKWATCH_DEBUG_PATH": f"/none:{tmp_path}/debug"})


def test_the_debug_file_of_another_build_is_refused(run_copy, program, tmp_path):
    split(program, tmp_path / "names.dbg")
    shutil.copy(build("names.c", Build("gcc", "-O0")), tmp_path / "names.dbg")
    target = run_copy(program)
    snapshot = dump(target)
    assert set(lock_names(target, snapshot).values()) == {None}
    assert any("names.dbg belongs to another build" in warning for warning in snapshot.warnings)


def test_dwz(run_copy, program, tmp_path):
    shutil.copy(program, tmp_path / "twin")
    run("dwz", "-m", "shared.dwz", "names", "twin", cwd=tmp_path)
    target = run_copy(program)
    check_c_names(target)
    (tmp_path / "shared.dwz").unlink()
    os.mkfifo(tmp_path / "shared.dwz")
    assert "take" in functions(dump(target).thread(target.tids["waiter"][0]))


def test_a_fifo_in_place_of_a_debug_file_is_not_opened(run_copy, program, tmp_path):
    split(program, tmp_path / "names.dbg")
    (tmp_path / "names.dbg").unlink()
    os.mkfifo(tmp_path / "names.dbg")
    target = run_copy(program)
    assert set(lock_names(target, dump(target)).values()) == {None}


def test_mini_debug_info(run_copy, program, tmp_path):
    run("objcopy", "--only-keep-debug", program, tmp_path / "mini")
    run("objcopy", "--strip-debug", tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", program)
    target = run_copy(program)
    assert "take" in functions(dump(target).thread(target.tids["waiter"][0]))


def test_exports_are_read_from_memory_without_section_headers(run_copy, program):
    shutil.copy(build("names.c", Build(flags=("-rdynamic",))), program)
    with open(program, "r+b") as file:
        for offset, size in [(0x28, 8), (0x3c, 4)]:  # e_shoff; e_shnum and e_shstrndx
            file.seek(offset)
            file.write(bytes(size))
    target = run_copy(program)
    assert lock_names(target, dump(target))["plain"] == "plain"


def test_libc_debug_symbols(start):
    target = start("names.c")
    waiter = dump(target, libc_symbols=True).thread(target.tids["waiter"][0])
    assert {"pthread_mutex_lock", "start_thread"} <= set(functions(waiter))
    assert all(frame["line"] for frame in waiter["frames"])
    text = lockwatch("dump", "-p", target.pid, "--settle=0", libc_symbols=True).stdout
    assert "start_thread (pthread_create.c:" in text
