"""Spinners and inferred holders on aarch64: a sample of tests/corpus."""
import pytest

from programs import FAMILIES, Variant
from score import examine


def play(name, variant, scenes):
    (family,) = (family for family in FAMILIES if family.name == name)
    score = examine(family, variant, only=scenes)
    assert score.faults() == []
    return score


# Between them, these call each of libgcc's swp, cas, ldset, ldclr and ldadd.
@pytest.mark.parametrize("name", ["test-and-set", "cas-yield", "bit-lock", "ticket"])
def test_spin_locks_that_call_libgcc(name):
    variant = Variant("gcc", "O2", stripped=True)
    assert play(name, variant, "deep lost-yet-to-take").recall() == 1


def test_exclusive_loops_that_wait_for_no_lock():
    variant = Variant("clang", "O2", stripped=True, atomics="exclusive")
    play("no-lock", variant, "counts-atomically ring-is-full uncontended")
