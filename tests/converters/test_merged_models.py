"""Merging two converted graphs leaves one function for each name, which was written for the first graph's nodes."""

import re
from itertools import permutations

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from every_way import LOAD_ERRORS
from model_tools import floats, ints, parse, session
from op_cases import Case, assert_same_bits
from random_subjects import Subject
from random_surroundings import beside

import ascend_onnx

# Older releases fail while folding the check, and do not quote its name.
MISFIT = r"the function was written for other attributes|INVALID_ARGUMENT : indices element out of data bounds"
SQUARE, ROWS, MASK = floats(3, 3), ints(2, 0, 0), np.eye(3, dtype=bool)


def merged(first, second):
    """Converted one by one, and then joined with the first one's functions."""
    parts = [Subject(ascend_onnx.convert(each.model).model, each.feeds) for each in (first, second)]
    del parts[1].model.functions[:]
    for node in parts[1].model.graph.node:
        node.name = ""
    del parts[1].model.graph.value_info[:]
    return beside(*parts)


def assert_repaired(whole, expected):
    for model in (ascend_onnx.convert(whole.model).model, ascend_onnx.lower(whole.model)):
        for pair in zip(session(model, optimize=True).run(None, whole.feeds[0]), expected, strict=True):
            assert_same_bits(*pair)


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_another_program_under_the_same_name_is_an_error(level, opset):
    text = "(float[N, 16] x, int64[E] i, float[E, 16] e) => (float[E, 16] y) { g = Gather(x, i) y = %s(g, e) }"
    feeds = {"x": floats(9, 16), "i": np.arange(9), "e": floats(9, 16) + 1}
    parts = [Subject(parse(text % op, opset), [feeds]) for op in ("Add", "Sub")]
    whole, options = merged(*parts), ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = getattr(ort.GraphOptimizationLevel, level), 4
    with pytest.raises(LOAD_ERRORS, match=MISFIT):
        ort.InferenceSession(whole.model.SerializeToString(), options).run(None, whole.feeds[0])
    expected = [session(each.model).run(None, feeds)[0] for each in parts]
    for pair in zip(session(whole.model, kernels=True).run(None, whole.feeds[0]), expected, strict=True):
        assert_same_bits(*pair)
    assert_repaired(whole, expected)


def variants(op, inputs, *all_attributes):
    return [Case(op, list(map(np.asarray, inputs)), each) for each in all_attributes]


def in_types(op, make_inputs, attributes, *dtypes):
    return [Case(op, list(map(np.asarray, make_inputs(np.dtype(each).type))), attributes) for each in dtypes]


PLACES = [{"dim": 0, "spelling": 1}, {"dim": 1, "spelling": 1}, {"dim": 0, "spelling": 2}, {"dim": 1}]
SUMS = [each | {"reduction": name} for each, name in zip(PLACES, ("add", "mul", "max", "add"), strict=True)]
EDGES = {"program": "Gather x0 x1", "reduction": "add", "spelling": 1}
BAGS = [SQUARE, ROWS, ints(0, 1), ints(1, 3)]
# In each family, any two nodes differ in something that a body may be written for.
FAMILIES = {
    "OneHot": variants(
        "OneHot",
        [ints(1, -1), 3, np.float32(1), np.float32(0)],
        *({}, {"wrap_negative": 1}, {"wrap_negative": 1, "strict": 1, "spelling": 1, "axis": 0}),
    ),
    "OneHot's types": in_types("OneHot", lambda to: [ROWS, 3, to(1), to(0)], {}, "float32", "float16", "int64"),
    "GatherV2": variants(
        "GatherV2",
        [SQUARE, ROWS[:, None]],
        {"axis": 0, "strict": 1, "spelling": 2},
        {"axis": -1, "batch_dims": -1, "strict": 1, "spelling": 1},
        {"axis": 1, "batch_dims": 1, "spelling": 2},
    ),
    "IndexFill": variants("IndexFill", [SQUARE, ROWS, np.float32(7)], *PLACES),
    "IndexCopy": variants("IndexCopy", [SQUARE, ROWS, -SQUARE], *PLACES),
    "IndexReduce": variants("IndexReduce", [SQUARE, ROWS, -SQUARE], *SUMS),
    "GatherReduce's types": in_types(
        "GatherReduce", lambda to: [to(MASK), ROWS, to(MASK), ROWS, to(2.5)], SUMS[0], "uint8", "int16", "float32"
    ),
    "EdgeReduce": variants(
        "EdgeReduce",
        [SQUARE, ints(1), SQUARE, ints(2)],
        *(EDGES, EDGES | {"broadcast": 1}, EDGES | {"program": "Gather x0 x1; Neg t0"}, EDGES | {"reduction": "max"}),
    ),
    "EmbeddingBag": [
        *variants("EmbeddingBag", [*BAGS, floats(0)], {}, {"mode": 1}, {"mode": 2, "strict": 1}),
        *variants("EmbeddingBag", [*BAGS, floats(3)], {"weighted": 1}),
    ],
    "StridedSliceAssign": [
        *variants("StridedSliceAssign", [SQUARE, [0], [2], [1], SQUARE[1:]], {"broadcast": 0, "spelling": 2}),
        *variants("StridedSliceAssign", [SQUARE, [0], [2], [1], SQUARE[0]], {"spelling": 2}, {}),
    ],
    "MaskedSelect": variants("MaskedSelect", [SQUARE, MASK[1]], {"spelling": 2}, {"axis": 1, "spelling": 1}),
    "MaskedFill": [
        *variants("MaskedFill", [SQUARE, MASK, np.float32(7)], {"spelling": 1}),
        *variants("MaskedFill", [SQUARE, MASK, np.float32(-0.0)], {"spelling": 2}),
    ],
    "MaskedScatter": variants("MaskedScatter", [SQUARE, MASK, -SQUARE], {"spelling": 2}, {"mode": 2, "spelling": 2}),
    "RepeatInterleave": variants(
        "RepeatInterleave", [SQUARE, ints(2)], {"axis": 0, "spelling": 2}, {"axis": 1, "cumulative": 1}
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_function_for_other_nodes_gives_the_right_result_or_an_error(family):
    for cases in permutations(FAMILIES[family], 2):
        whole = merged(*(Subject(case.model(18, function=False), [case.feeds]) for case in cases))
        expected = [case.reference() for case in cases]
        for optimize in (False, True):
            try:
                results = session(whole.model, optimize=optimize).run(None, whole.feeds[0])
            except LOAD_ERRORS as error:
                assert re.search(f"{MISFIT}|Type|unsupported type|Could not find an implementation", str(error))
                continue
            for pair in zip(results, expected, strict=True):
                assert_same_bits(*pair, [case.attributes for case in cases])
        assert_repaired(whole, expected)


def test_an_attribute_from_a_functions_caller_may_have_any_value():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "ascend": 1, "local": 1]>
        g (float[3, 3] x, int64[3] i) => (float[3, 3] rows, float[3, 3] columns) {
            rows = local.Clear<along=0>(x, i) columns = local.Clear<along=1>(x, i) }
        <domain: "local", opset_import: ["": 18, "ascend": 1]>
        Clear<along>(x, i) => (y) {
            zero = Constant<value_float=0.0>() y = ascend.IndexFill<dim: int = @along, spelling=2>(x, i, zero) }""")
    expected = [Case("IndexFill", [SQUARE, ROWS, np.zeros((), "f")], {"dim": dim}).reference() for dim in (0, 1)]
    assert_repaired(Subject(model, [{"x": SQUARE, "i": ROWS}]), expected)
