"""A sample of tests/corpus: every family, in one build and its stripped copy."""
import pytest

from programs import FAMILIES, Variant
from score import BARS, examine_all, total

# One build of each source keeps the compile time down. The rest are built at -O2.
SAMPLED = {"handmade.cpp": ("clang", "O2"), "tbb.cpp": ("gcc", "O2"),
           "libraries.cpp": ("gcc", "O0"), "implicit.cpp": ("clang", "O3-lto")}


@pytest.mark.unsanitized
def test_sample_meets_the_bar():
    for stripped, bar in BARS.items():
        jobs = [(family, Variant(*SAMPLED.get(family.source, (family.compilers[0], "O2")),
                                 stripped)) for family in FAMILIES]
        scores = list(examine_all(jobs, share=3))
        score = total(scores)
        assert score.faults() == []
        assert [family.name for (family, _), each in zip(jobs, scores)
                if each.counts["holders"] and not each.counts["named"]] == []
        assert score.recall() >= bar, "\n".join(score.remarks)
