"""Nodes written by hand, with no function bodies and only the attributes that the author cared about."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnxscript import FLOAT, INT64, script
from onnxscript import opset18 as op
from onnxscript.values import Opset
from op_cases import Case, assert_same_bits

import ascend_onnx
from ascend_onnx.ops.domain.registry import OPS

E = np.float32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
ZERO, ONE, ROWS = np.zeros((), "f"), np.ones((), "f"), np.array([2, 0])


def stock(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


WAYS = {
    "kernels": lambda model: ascend_onnx.InferenceSession(model),
    "convert, kernels": lambda model: ascend_onnx.InferenceSession(ascend_onnx.convert(model).model),
    "convert, stock": lambda model: stock(ascend_onnx.convert(model).model),
    "convert, onnx.reference": lambda model: ReferenceEvaluator(ascend_onnx.convert(model).model),
    "lower": lambda model: stock(ascend_onnx.lower(model)),
    "reference_ops": lambda model: ReferenceEvaluator(model, new_ops=ascend_onnx.reference_ops()),
}

EXAMPLES = [
    (Case("OneHot", [np.array([1, -1, 2]), np.array(2), ONE, ZERO]), [[0, 1], [0, 0], [0, 0]]),
    (Case("OneHot", [np.array([1, -2]), np.array(2), ONE, -ONE[None]], {"wrap_negative": 1}), [[-1, 1], [1, -1]]),
    (Case("GatherV2", [E, ROWS], {"axis": 0}), [[7, 8, 9], [1, 2, 3]]),
    (Case("GatherV2", [E, ROWS], {"axis": 1}), [[3, 1], [6, 4], [9, 7]]),
    (Case("GatherV2", [E, np.array([[1], [2], [0]])], {"axis": 1, "batch_dims": 1}), [[2], [6], [7]]),
    (Case("GatherV2", [E, np.array([-1, 3])], {"axis": 0}), [[7, 8, 9], [0, 0, 0]]),
    (Case("IndexFill", [E, ROWS, ZERO], {"dim": 0}), [[0, 0, 0], [4, 5, 6], [0, 0, 0]]),
    (Case("IndexFill", [E, ROWS, ZERO], {"dim": 1}), [[0, 2, 0], [0, 5, 0], [0, 8, 0]]),
    (Case("IndexCopy", [E[0], ROWS, E[2, :2]], {"dim": 0}), [8, 2, 7]),
    (Case("IndexReduce", [E[0], ROWS, E[2, :2]], {"dim": 0, "reduction": "add"}), [9, 2, 10]),
    (Case("GatherReduce", [E[0], ROWS, E[2], ROWS, ONE[None] * 2], {"dim": 0, "reduction": "max"}), [14, 2, 18]),
]


def written_with_helper(case, expected):
    model = case.model(function=False)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, np.shape(expected)))
    return model


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("case", "expected"), EXAMPLES, ids=[case.op for case, _ in EXAMPLES])
def test_onnx_helper(case, expected, way):
    (result,) = WAYS[way](written_with_helper(case, expected)).run(None, case.feeds)
    assert_same_bits(result, np.float32(expected))


@pytest.mark.parametrize(("case", "expected"), EXAMPLES, ids=[case.op for case, _ in EXAMPLES])
def test_convert_completes_the_model_and_lower_clears_it(case, expected):
    model = written_with_helper(case, expected)
    converted, lowered = ascend_onnx.convert(model).model, ascend_onnx.lower(model)
    assert model == written_with_helper(case, expected)
    assert [(each.domain, each.name) for each in converted.functions] == [("ascend", case.op)]
    (node,) = converted.graph.node
    assert {each.name for each in node.attribute} == {each.name for each in OPS[case.op].attributes}
    assert "ascend" not in {each.domain for each in (*lowered.opset_import, *lowered.graph.node, *lowered.functions)}
    onnx.checker.check_model(converted)
    onnx.checker.check_model(lowered)


ascend = Opset("ascend", 1)


@pytest.fixture(scope="module")
def written_with_onnxscript():
    ascend_onnx.register_schemas()

    @script(default_opset=op)
    def mix(table: FLOAT[3, 3], rows: INT64[None]) -> FLOAT[None, 3]:
        zero = op.Constant(value_float=0.0)
        picked = ascend.IndexFill(ascend.GatherV2(table, rows, axis=0), op.Constant(value_ints=[1]), zero, dim=-1)
        return picked + ascend.OneHot(rows, op.Constant(value_int=3), op.Constant(value_float=0.5), zero)

    return mix.to_model_proto()


@pytest.mark.parametrize("way", WAYS)
def test_onnxscript(written_with_onnxscript, way):
    (result,) = WAYS[way](written_with_onnxscript).run(None, {"table": E, "rows": np.array([1, -1, 5])})
    assert_same_bits(result, np.float32([[4, 0.5, 6], [7, 0, 9], [0, 0, 0]]))
