"""Stacks are complete however the code was built, and say so when they are not."""
import pytest

from harness import BUILDS, Build, dump, functions, wait_until

DESCENT = ["inner", "middle", "outer", "thread_main"]
ENDINGS = {
    "plain": ["block"],
    "alloca": ["with_alloca"],
    "big-frame": ["block", "with_big_frame"],
    "signal": ["block", "handler", "interrupted"],
    "alt-stack": ["block", "handler", "interrupted", "on_alt_stack"],
}
NAMED_BUILDS = [how for how in BUILDS if not how.stripped]


def own_functions(thread):
    return [frame["function"] for frame in thread["frames"]
            if (frame["file"] or "").endswith(("stacks.c", "target.h"))]


def offsets(thread):
    return [(frame["module"], frame["offset"]) for frame in thread["frames"]
            if not frame["inlined"]]


@pytest.mark.parametrize("policy", ["auto", "all"])
@pytest.mark.parametrize("how", NAMED_BUILDS)
def test_parked_threads(start, how, policy):
    target = start("stacks.c", "parked", how=how)
    snapshot = dump(target, f"--stop={policy}")
    found = {role: own_functions(snapshot.thread(target.tid(role))) for role in ENDINGS}
    assert found == {role: ending + DESCENT for role, ending in ENDINGS.items()}
    assert [thread["name"] for thread in snapshot.threads if not thread["stack_complete"]] == []


@pytest.mark.parametrize("how", NAMED_BUILDS)
def test_without_stops_a_stack_is_whole_or_says_that_it_is_cut(start, how):
    target = start("stacks.c", "parked", how=how)
    snapshot = dump(target, "--stop=none")
    for role, ending in ENDINGS.items():
        thread = snapshot.thread(target.tid(role))
        found, whole = own_functions(thread), ending + DESCENT
        assert found and found == whole[:len(found)]
        assert thread["stack_complete"] == (found == whole)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_stripping_loses_no_frame(start, compiler):
    def stacks(how):
        target = start("stacks.c", "parked", how=how)
        snapshot = dump(target)
        assert all(thread["stack_complete"] for thread in snapshot.threads)
        return {role: offsets(snapshot.thread(target.tid(role))) for role in ENDINGS}

    assert stacks(Build(compiler, stripped=True)) == stacks(Build(compiler))


@pytest.mark.parametrize("policy", ["auto", "all"])
@pytest.mark.parametrize("how", NAMED_BUILDS)
def test_running_thread(start, how, policy):
    target = start("stacks.c", "running", "compute", how=how)
    thread = dump(target, f"--stop={policy}").thread(target.tid("runner"))
    assert own_functions(thread) == ["compute"] + DESCENT
    assert thread["stack_complete"] and thread["waits_for"] is None


def test_running_thread_has_no_stack_without_stops(start):
    target = start("stacks.c", "running", "compute")
    switches = target.switches(target.tid("runner"))
    thread = dump(target, "--stop=none", "--sampler=ptrace").thread(target.tid("runner"))
    assert (thread["frames"], thread["stack_complete"]) == ([], False)
    assert target.switches(target.tid("runner")) == switches


@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build("gcc", "-O2")])
def test_thread_in_the_vdso(start, how):
    target = start("stacks.c", "running", "clock", how=how)

    def caught_in_vdso():
        thread = dump(target).thread(target.tid("runner"))
        assert own_functions(thread) == ["read_clock"] + DESCENT
        assert thread["stack_complete"]
        return "vdso" in thread["frames"][0]["module"]

    for _ in range(10):
        wait_until(caught_in_vdso, "a sample lands in the vDSO")


def test_deep_recursion_is_whole(start):
    target = start("stacks.c", "recursion", 200)
    thread = dump(target).thread(target.tid("deep"))
    assert own_functions(thread) == ["block"] + ["recurse"] * 200 + ["deep"] + DESCENT
    assert thread["stack_complete"]


def test_runaway_recursion_is_cut_and_says_so(start):
    target = start("stacks.c", "recursion", 100_000)
    thread = dump(target).thread(target.tid("deep"))
    assert own_functions(thread)[:3] == ["block", "recurse", "recurse"]
    assert not thread["stack_complete"]


@pytest.mark.parametrize("how", [Build("gcc", "-O0"), Build("gcc", "-O2")])
def test_smashed_stack_is_cut_and_says_so(start, how):
    target = start("stacks.c", "smashed", how=how)
    thread = dump(target).thread(target.tid("smashed"))
    assert own_functions(thread)[:2] == ["block", "smash"]
    assert not thread["stack_complete"], functions(thread)


@pytest.mark.parametrize("policy", ["auto", "none"])
def test_parked_threads_are_not_woken(start, policy):
    target = start("bank.c", "cycle", 3, 3)
    before = [target.switches(tid) for tid in target.threads()]
    snapshot = dump(target, f"--stop={policy}", settle="100ms")
    assert [target.switches(tid) for tid in target.threads()] == before
    assert all(thread["stack_complete"] for thread in snapshot.threads)
