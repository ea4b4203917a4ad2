"""Spinners and inferred holders on aarch64: a sample of tests/corpus."""
from programs import FAMILIES, Variant
from score import BARS, examine, total


def play(source, variant, scenes):
    return total(examine(family, variant, only=scenes) for family in FAMILIES
                 if family.source == source)


def test_spin_locks_that_call_libgcc():
    score = play("handmade.cpp", Variant("gcc", "O2", stripped=True), "deep lost-yet-to-take")
    assert score.faults() == []
    assert score.recall() >= BARS[True], "\n".join(score.remarks)


def test_exclusive_loops_that_wait_for_no_lock():
    variant = Variant("clang", "O2", stripped=True, atomics="exclusive")
    score = play("lookalikes.cpp", variant, "counts-atomically ring-is-full uncontended")
    assert score.faults() == []
