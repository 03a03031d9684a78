"""The names of types in messages."""

import pytest
from onnx import TensorProto

from ascend_onnx.ops.element_types import type_name


@pytest.mark.parametrize(("name", "number"), TensorProto.DataType.items())
def test_every_type_is_named_as_onnx_names_it(name, number):
    assert type_name(number) == name.lower()


def test_a_type_that_onnx_lacks_is_given_by_its_number():
    assert type_name(999) == "number 999"
