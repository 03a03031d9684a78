"""Every rule's idioms, in surroundings that have nothing to do with them. fuzz_surroundings.py is the long form."""

import pytest
from every_way import hold
from hypothesis import given
from hypothesis import strategies as st
from model_tools import examples
from random_subjects import SUBJECTS
from random_surroundings import CONTEXTS, surrounded


@pytest.mark.parametrize("name", SUBJECTS)
@examples(40)
@given(context=st.sampled_from([each for each in CONTEXTS if each != "slimmed"]), seed=st.integers(0, 2**32))
def test_no_surroundings_change_a_result(name, context, seed):
    hold(surrounded(name, context, seed))


def test_no_result_changes_after_onnxslim():
    pytest.importorskip("onnxslim")
    for seed, name in enumerate(SUBJECTS):
        hold(surrounded(name, "slimmed", seed))
