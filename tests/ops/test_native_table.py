"""The library's table of operators against the Python one, and each of its strategies against the reference."""

import json
from itertools import product

import numpy as np
import pytest
from op_cases import SAMPLING, Case, assert_same_bits, values

from ascend_onnx.ops.arrays import binding
from ascend_onnx.ops.domain.definition import Kind
from ascend_onnx.ops.domain.registry import OPS

NATIVE = {entry["name"]: entry for entry in json.loads(binding.library().ascend_operators())}
# In the order of AttributeValue in operator.h.
KINDS = (Kind.INT, Kind.FLOAT, Kind.STRING, Kind.INTS, Kind.FLOATS)


def test_both_languages_list_the_same_operators():
    assert set(NATIVE) == set(OPS)


@pytest.mark.parametrize("name", OPS)
def test_both_languages_give_an_operator_the_same_signature(name):
    op, native = OPS[name], NATIVE[name]
    inputs = [(name, set(types), *map(bool, flags)) for name, types, *flags in native["inputs"]]
    assert inputs == [(each.name, each.types or set(), each.optional, each.variadic) for each in op.inputs]
    attributes = {name: (KINDS[kind], default, set(choices)) for name, kind, default, choices in native["attributes"]}
    assert attributes == {each.name: (each.kind, each.default, set(each.choices)) for each in op.attributes}
    assert set(native["element_types"]) == op.element_types
    assert bool(native["in_place"]) == op.in_place
    assert native["result"] == (op.result or 0)
    assert native["name_count"] == op.name_count


def cases_of(op):
    """Wide slices, single elements, and few classes on an inner axis: every strategy fits one of them."""
    rng = np.random.default_rng(0)
    geometries = (((300, 128), 0), ((67, 90), 1), ((68, 90), 1), ((2, 9, 256), 1))
    for (shape, dim), dtype, in_order in product(geometries, ("float32", "uint8"), (False, True)):
        data, length = values(rng, shape, dtype), shape[dim]
        index = np.arange(70) % length if in_order else rng.integers(0, length, 70)
        source = values(rng, (*shape[:dim], 70, *shape[dim + 1 :]), dtype)
        labels = rng.integers(0, length, shape[:dim] + shape[dim + 1 :])
        three, zero = np.array(3, dtype), np.array(0, dtype)
        matrix, bounds = data.reshape(shape[0], -1).astype("float32"), np.arange(0, 71, 7)
        mask, span = rng.random(shape[: dim + 1]) < 0.5, [np.full(dim + 1, each) for each in (1, -1, 1)]
        edges, program = [matrix, index % len(matrix)], {"program": "Gather x0 x1; Relu t0"}
        inputs, attributes = {
            "EdgeMap": (edges, program),
            "EdgeReduce": ([matrix, edges[1][::-1].copy(), *edges], program | {"reduction": "add"}),
            "StridedSliceAssign": ([data, *span, three], {}),
            "MaskedSelect": ([data, mask], {}),
            "MaskedFill": ([data, mask, three], {}),
            "MaskedScatter": ([data, mask, data[::-1].copy()], {"mode": 2 * in_order}),
            "RepeatInterleave": ([data, np.array(2) if in_order else rng.integers(0, 4, length)], {"axis": dim}),
            "ArgTopK": ([data.astype("float32"), np.array(4)], {"axis": dim}),
            "OneHot": ([labels, np.array(length), three, zero], {"axis": dim}),
            "EmbeddingBag": ([matrix, index % len(matrix), bounds[:-1], bounds[1:], np.zeros(0, "float32")], {}),
            "GatherV2": ([data, index], {"axis": dim}),
            "IndexFill": ([data, index, three], {"dim": dim}),
            "IndexCopy": ([data, index, source], {"dim": dim}),
            "IndexReduce": ([data, index, source], {"dim": dim, "reduction": "add"}),
            "GatherReduce": ([data, index, data, rng.permutation(index), three], {"dim": dim, "reduction": "add"}),
        }[op]
        yield Case(op, inputs, attributes)


@pytest.fixture
def prefer():
    yield binding.prefer_strategy
    binding.prefer_strategy(None)


# Those that sample run only in a session, and test_sampling.py forces their strategies there.
STRATEGIES = [(op, each) for op in NATIVE if op not in SAMPLING for each in NATIVE[op]["strategies"]]


@pytest.mark.parametrize(("op", "strategy"), STRATEGIES)
def test_every_strategy_can_be_forced_and_matches_the_reference(op, strategy, prefer):
    prefer(strategy)
    taken = set()
    for case in cases_of(op):
        expected = case.reference()
        out = np.zeros(expected.shape, expected.dtype)
        binding.run(op, case.attributes, case.inputs, out, binding.Output.ZEROED)
        assert_same_bits(out, expected)
        taken.add(binding.last_strategy())
    assert strategy in taken


def test_an_unknown_strategy_is_refused(prefer):
    with pytest.raises(ValueError, match="quickest"):
        prefer("quickest")
