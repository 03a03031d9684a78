"""Extreme requests to the C entry points. A fault here may show only on the sanitized library."""

import ctypes

import numpy as np
from numpy.lib.stride_tricks import as_strided

import ascend_onnx

INT64_MIN, VALUE_FAULT = -(2**63), 3


def test_the_lowest_word_count_is_an_error():
    library = ctypes.CDLL(ascend_onnx.library_path())
    library.ascend_last_error.restype = ctypes.c_char_p
    assert library.ascend_run(None, ctypes.c_int64(INT64_MIN)) == VALUE_FAULT
    assert library.ascend_last_error() == b"the request is cut short"


def test_an_axis_of_length_one_may_have_any_stride():
    memory = np.zeros(6, np.uint8)
    ascend_onnx.index_fill_(as_strided(memory, (1, 3), (INT64_MIN, 2)), 0, [0], 7)
    assert memory.tolist() == [7, 0, 7, 0, 7, 0]
