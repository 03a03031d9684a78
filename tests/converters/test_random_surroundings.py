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
@given(context=st.sampled_from(CONTEXTS), seed=st.integers(0, 2**32))
def test_no_surroundings_change_a_result(name, context, seed):
    if context == "slimmed":
        pytest.importorskip("onnxslim")
    hold(surrounded(name, context, seed))
