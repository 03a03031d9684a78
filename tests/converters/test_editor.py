"""What the editor writes into the nodes that it adds."""

import onnx_ir as ir
import pytest

from ascend_onnx.converters.engine.editor import attribute_for


@pytest.mark.parametrize(
    ("value", "kind"), [(3, "INT"), (0.5, "FLOAT"), ("add", "STRING"), ([1, 2], "INTS"), ([0.5, 2.0], "FLOATS")]
)
def test_an_attribute_keeps_its_type_and_value(value, kind):
    attribute = attribute_for("a", value)
    assert attribute.type == ir.AttributeType[kind]
    assert (list(attribute.value) if isinstance(value, list) else attribute.value) == value
