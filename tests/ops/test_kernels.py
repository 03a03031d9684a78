"""The native kernels at sizes that reach their vector, tiled, streaming, sorting and threaded paths."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from model_tools import examples
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, RuntimeException
from op_cases import Case, assert_same_bits, cases, indices, run_model, types_of, values

import ascend_onnx
from ascend_onnx.ops.domain.registry import OPS

SIZES = st.sampled_from([1, 2, 3, 8, 17, 33, 64, 67, 130, 257, 300])


def check(case):
    expected = case.reference()
    for threads in (1, 3):
        actual = run_model(case.model(function=False), case.feeds, kernels=True, threads=threads)[0]
        assert_same_bits(actual, expected, f"{threads} threads")


@pytest.mark.parametrize("op", OPS)
@examples(150)
@given(data=st.data())
def test_random_shapes_match_the_reference(op, data):
    sizes = data.draw(st.lists(SIZES, min_size=3, max_size=3))
    assume(max(sizes) ** 3 <= 3e6 or sizes.count(max(sizes)) == 1)
    case = data.draw(cases(op, data.draw(st.sampled_from(types_of(op))), st.sampled_from(sizes), max_rank=3))
    try:
        case.reference()
    except IndexError:
        with pytest.raises(InvalidArgument, match="out of range"):
            run_model(case.model(function=False), case.feeds, kernels=True, threads=3)
    else:
        check(case)


LONG_SHAPES = [
    *(((700_001,), 0), ((3, 200_003), 1), ((41, 9001), 1), ((9001, 5), 1), ((1003, 301), 1), ((37, 99, 2), 1)),
    *(((5003, 67), 0), ((2, 3001, 50), 1), ((8, 400, 70), 1), ((1500, 300), 0), ((3001, 4), 0), ((3001, 8), 0)),
]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize(("shape", "dim"), LONG_SHAPES)
@pytest.mark.parametrize("op", ["GatherV2", "IndexFill", "IndexCopy", "IndexReduce", "GatherReduce"])
def test_long_axes(op, shape, dim, dtype):
    rng = np.random.default_rng(0)
    count = min(3 * shape[dim], 20_000)
    data, index = values(rng, shape, dtype), indices(rng, count, shape[dim], "int64", False)
    source = values(rng, (*shape[:dim], count, *shape[dim + 1 :]), dtype)
    weight = values(rng, (count, *[1] * len(shape[dim + 1 :])), dtype)
    reducing = {"dim": dim, "reduction": "max" if dtype == "float16" else "add"}
    inputs, attributes = {
        "GatherV2": ([], {"axis": dim}),
        "IndexFill": ([values(rng, (), dtype)], {"dim": dim}),
        "IndexCopy": ([source], {"dim": dim}),
        "IndexReduce": ([source], reducing),
        "GatherReduce": ([values(rng, shape, dtype), rng.permutation(index), weight], reducing),
    }[op]
    check(Case(op, [data, index, *inputs], attributes))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize(
    ("shape", "classes", "axis"),
    [((3,), 100_003, -1), ((100_003,), 3, -1), ((2, 9001), 21, 1), ((70,), 70_001, 0), ((5, 7), 9001, 1)],
)
def test_one_hot_with_long_axes(shape, classes, axis, dtype):
    rng = np.random.default_rng(0)
    inputs = [indices(rng, shape, classes, "int64", True), np.array(classes), np.array(7, dtype), np.array(2, dtype)]
    check(Case("OneHot", inputs, {"axis": axis, "wrap_negative": 1}))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("index_shape", [(1, 5, 130), (38, 1, 130), (1, 1, 67), (1, 1, 17)])
def test_rows_that_share_their_indices(index_shape, dtype):
    rng = np.random.default_rng(0)
    index = np.where(rng.random(index_shape) < 0.03, 90, rng.integers(0, 90, index_shape))
    index[..., 5] = -2
    check(
        Case("GatherV2", [values(rng, (38, 5, 90), dtype), index], {"axis": 2, "batch_dims": 2, "broadcast_batch": 1})
    )


LONG_LINES = {
    "shuffled": lambda rng, length: rng.permutation(length),
    "rising": lambda rng, length: np.arange(length),
    "rising in steps": lambda rng, length: np.arange(length) // 700,
    "three values": lambda rng, length: rng.integers(0, 3, length),
    "one value": lambda rng, length: np.zeros(length),
    "one column of each group": lambda rng, length: (np.arange(length) % 16 == 0) * rng.permutation(length),
    "extremes": lambda rng, length: rng.choice([-(2**31), 0, 2**31 - 1], length, p=[0.01, 0.98, 0.01]),
}


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize("line", LONG_LINES)
def test_the_best_of_lines_that_are_read_in_pieces(line, dtype):
    rng = np.random.default_rng(0)
    for length, k, largest in product((4097, 20_011), (1, 10, 160, 3000), (0, 1)):
        data = np.stack([LONG_LINES[line](rng, length) for _ in range(2)], axis=largest).astype(dtype)
        check(Case("ArgTopK", [data, np.array(k)], {"axis": 1 - largest, "largest": largest}))


@pytest.mark.parametrize("count", [140_001, 530_003])
def test_edges_that_several_tasks_sort_keep_their_order(count):
    rng = np.random.default_rng(0)
    data, weight = rng.standard_normal((301, 64), np.float32), rng.random((count, 1), np.float32)
    targets, sources = rng.integers(0, 301, (2, count))
    check(Case("GatherReduce", [data, targets, data, sources, weight], {"dim": 0, "reduction": "add"}))


def test_every_float16_product_is_rounded_as_numpy_rounds_it():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)[None]
    for weight in (0.3331, 1e-3, 7.5, -1.0):
        inputs = [np.full_like(every, np.nan), np.array([0]), every, np.array([0]), np.array(weight, np.float16)]
        check(Case("GatherReduce", inputs, {"dim": 0, "reduction": "max"}))


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"axis": 0, "strict": 2}, "strict is 2"),
        ({"axis": 0, "wrap_negative": -1}, "wrap_negative is -1"),
        ({"axis": 0, "strict": 1.0}, "strict is malformed"),
        ({}, "axis is required"),
    ],
)
def test_unknown_attribute_values_are_rejected(attributes, cause):
    case = Case("GatherV2", [np.zeros(3), np.array([0])], attributes)
    with pytest.raises(RuntimeException, match=cause):
        run_model(case.model(function=False), case.feeds, kernels=True)


@pytest.mark.parametrize("reduction", ["mean", "none", "", "add" * 20])
def test_unknown_reductions_are_rejected(reduction):
    case = Case("IndexReduce", [np.zeros(3), np.array([0]), np.zeros(1)], {"dim": 0, "reduction": reduction})
    with pytest.raises(RuntimeException, match="reduction"):
        run_model(case.model(function=False), case.feeds, kernels=True)


def test_a_shape_whose_product_overflows_is_an_error():
    case = Case("OneHot", [np.zeros(8, np.int64), np.array(2**62), np.array(1.0), np.array(0.0)])
    with pytest.raises(InvalidArgument, match="too many elements"):
        run_model(case.model(function=False), case.feeds, kernels=True)


def test_many_threads_share_one_session():
    rng = np.random.default_rng(0)

    def make():
        edges = [rng.integers(0, 3000, 9000) for _ in range(2)]
        tables = [rng.standard_normal((3000, 48), np.float32) for _ in range(2)]
        inputs = [tables[0], edges[0], tables[1], edges[1], rng.random((9000, 1), np.float32)]
        return Case("GatherReduce", inputs, {"dim": 0, "reduction": "add"})

    work = [make() for _ in range(4)]
    expected = [case.reference() for case in work]
    session = ascend_onnx.InferenceSession(work[0].model())
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda turn: session.run(None, work[turn % 4].feeds)[0], range(64)))
    for turn, result in enumerate(results):
        assert_same_bits(result, expected[turn % 4])


def test_an_unknown_instruction_set_is_an_error():
    code = "import ascend_onnx as a, onnxruntime as o; o.SessionOptions().register_custom_ops_library(a.library_path())"
    environment = {**os.environ, "ASCEND_ONNX_ISA": "mmx"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert "ASCEND_ONNX_ISA is 'mmx'" in done.stderr


@pytest.mark.parametrize("on_left", [0, 1])
@pytest.mark.parametrize("indices", [1, [1], [1, 0, 1]])
def test_transposed_matrices_meet_a_vector(indices, on_left):
    weights, indices = np.arange(18, dtype="f").reshape(2, 3, 3), np.array(indices)
    attributes = {"on_left": on_left, "transposed_rank": indices.ndim + 2}
    case = Case("IndexMatMul", [weights, indices, np.float32([1, 2, 5])], attributes)
    assert_same_bits(run_model(case.model(), case.feeds, kernels=True)[0], case.reference())
