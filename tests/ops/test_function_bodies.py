"""onnxruntime's optimiser folds, fuses and settles branches in function bodies while loading. None of it may fail."""

import random
from functools import reduce
from itertools import product

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import BAD_INDEX, examples
from old_faults import UNSORTED_NAN
from op_cases import NODE_ERRORS, Case, assert_same_bits, run_model, values
from random_subjects import Subject
from random_surroundings import beside, constant_inputs, in_function, in_if, in_loop, reshapes_around

import ascend_onnx
from ascend_onnx.graph import walk
from ascend_onnx.ops.domain.functions import function_for
from ascend_onnx.ops.domain.registry import OPS

SIZES, PICKS = (2, 3, 20), (5, 6, 7)  # some releases fail on a constant of over 127 bytes
RNG = np.random.default_rng(0)


def floats(shape):
    return values(RNG, shape, "float32")


def gathers():
    for rank, picks, strict in product(range(1, 4), ((), (5,), (4, 3), (3, 6, 2)), (0, 1)):
        for axis in range(rank):
            for batch_dims in range(axis + 1):
                index = RNG.integers(-2, 2, SIZES[:batch_dims] + picks)
                places = {"axis": axis - rank, "batch_dims": -len(picks) or batch_dims}
                yield Case(
                    "GatherV2",
                    [floats(SIZES[:rank]), index],
                    places | {"strict": strict, "spelling": (2 - (batch_dims == rank - 1) * strict) * bool(picks)},
                )


def scatters(op):
    for rank, spelling in product(range(1, 4), range(3)):
        for dim in range(rank):
            data, index = floats(SIZES[:rank]), RNG.integers(-2, 2, 5)
            source = floats((*SIZES[:dim], 5, *SIZES[dim + 1 : rank]))
            others = {"IndexFill": [floats(())], "GatherReduce": [data, index, source]}.get(op, [source])
            reduction = {"reduction": "add"} if "Reduce" in op else {}
            yield Case(op, [data, index, *others], {"dim": dim, "spelling": spelling} | reduction)


def bags():
    for rank, mode, weighted in product(range(1, 4), range(3), (0, 1)):
        ids, bounds = RNG.integers(-2, 2, PICKS[:rank]), np.array([0, 2, 2, 5] if rank == 1 else [0])
        inputs = [floats((2, 3)), ids, bounds[:-1], bounds[1:], floats(ids.shape if weighted else 0)]
        yield Case("EmbeddingBag", inputs, {"mode": mode, "weighted": weighted, "strict": weighted})


def boxes():
    for rank, spelling, broadcast in product(range(1, 4), (0, 2), (0, 1)):
        for cut in range(1, rank + 1):
            data, bounds = floats(SIZES[:rank]), [np.full(cut, each) for each in (1, 9, 2)]
            value = floats(()) if broadcast else -data[(slice(1, 9, 2),) * cut]
            yield Case("StridedSliceAssign", [data, *bounds, value], {"broadcast": broadcast, "spelling": spelling})


def masks(op):
    for rank, spelling in product(range(1, 4), range(3)):
        for axes in range(1, rank + 1):
            data, mask = RNG.random(SIZES[:rank], "float32"), RNG.random(SIZES[:axes]) < 0.5
            if op == "MaskedFill":
                yield Case(op, [data, mask, RNG.random(SIZES[axes:rank], "float32")], {"spelling": spelling})
            elif op == "MaskedScatter":
                for mode, source in enumerate([-data, -data[mask], -data]):
                    yield Case(op, [data, mask, source], {"mode": mode, "spelling": spelling})
            elif spelling != 1 or axes == 1:
                yield Case(op, [data, mask], {"spelling": spelling})
                yield Case(op, [data[None], mask], {"axis": 1, "spelling": spelling})


def along_each_axis(op):
    for rank in range(1, 4):
        for axis in range(rank):
            data, counts = floats(SIZES[:rank]), np.arange(SIZES[axis])
            if op == "ArgTopK":
                yield Case(op, [np.nan_to_num(data) if UNSORTED_NAN.is_present else data, np.array(2)], {"axis": axis})
                continue
            yield from (Case(op, [data, np.array(2)], {"axis": axis, "spelling": each}) for each in range(3))
            yield from (Case(op, [data, counts], {"axis": axis, "cumulative": each}) for each in (0, 1))


def one_hots():
    for rank, wrap, spelling, levels in product(range(3), (0, 1), (0, 1), ((1, 0), (5, -1))):
        inputs = [RNG.integers(0, 20, PICKS[:rank]), np.array(20), *np.float32(levels)]
        attributes = {"axis": rank // 2 - 1 + wrap, "wrap_negative": wrap, "strict": spelling, "spelling": spelling}
        yield Case("OneHot", list(map(np.asarray, inputs)), attributes)


CASES = {
    "OneHot": one_hots(),
    "GatherV2": gathers(),
    "EmbeddingBag": bags(),
    "StridedSliceAssign": boxes(),
    **{op: scatters(op) for op in ("IndexFill", "IndexCopy", "IndexReduce", "GatherReduce")},
    **{op: masks(op) for op in ("MaskedSelect", "MaskedFill", "MaskedScatter")},
    **{op: along_each_axis(op) for op in ("RepeatInterleave", "ArgTopK")},
}
CASES = {op: list(cases) for op, cases in CASES.items()}


@pytest.mark.parametrize("op", CASES)
def test_every_rank_and_spelling_loads_and_runs(op):
    for number, case in enumerate(CASES[op]):
        model, feeds = case.model(18, shapes=("static", "symbolic")[number % 3 == 0], shared=number % 5 < 3), case.feeds
        if number % 2:  # with a constant first input, onnxruntime folds more
            name = model.graph.input.pop(0).name
            model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
        assert_same_bits(run_model(model, feeds, kernels=False, optimize=True)[0], case.reference(), case.attributes)


def model_of(cases, opset=18):
    """A node for each case, with no function yet."""
    subjects = [Subject(case.model(opset, function=False), [case.feeds]) for case in cases]
    for subject in subjects:
        subject.model.graph.node[0].name = ""
    return reduce(lambda whole, first: beside(first, whole), reversed(subjects))


def as_it_is(subject, rng):
    return subject


@pytest.mark.parametrize("place", [as_it_is, in_if, in_loop, in_function])
@pytest.mark.parametrize("op", CASES)
@examples(10)
@given(seed=st.integers(0, 2**32))
def test_nodes_that_share_a_function_run_anywhere(op, place, seed):
    rng = random.Random(seed)
    cases = rng.sample(CASES[op], rng.randint(1, 3))
    subject = model_of(cases, max(rng.choice([13, 14, 18]), *(case.body_opset() for case in cases)))
    subject = constant_inputs(subject, rng) if rng.random() < 0.5 else subject
    subject = place(reshapes_around(subject, rng), rng)
    for model in (ascend_onnx.convert(subject.model).model, ascend_onnx.lower(subject.model)):
        results = run_model(model, subject.feeds[0], kernels=False, optimize=True)
        for case, result in zip(cases, results, strict=True):
            result = result[0] if place is in_loop else result
            assert_same_bits(result.ravel(), case.reference().ravel(), case.attributes)


@pytest.mark.parametrize("op", sorted(CASES.keys() - {"OneHot", "GatherReduce", "EmbeddingBag"}))
def test_nodes_that_take_one_way_get_a_body_with_no_branch(op):
    """The three other operators choose by their inputs too."""
    for case in CASES[op][::5]:
        assert "If" not in [node.op_type for node in walk.nodes(case.model(18))], case.attributes


@pytest.mark.parametrize("stray", [2**31, 2**31 + 5, 2**32 - 1, 2**32 + 1, -(2**31) - 3, -(2**32) + 1])
@pytest.mark.parametrize("place", range(0, 40, 7))
def test_an_index_with_bit_31_set_is_rejected(stray, place):
    """onnxruntime 1.21 to 1.31 misorder those in ReduceMin and ReduceMax."""
    index = np.arange(40) % 3
    index[place] = stray
    case = Case("OneHot", [index, np.array(3), np.ones((), "f"), np.zeros((), "f")], {"strict": 1})
    with pytest.raises(NODE_ERRORS, match=BAD_INDEX):
        run_model(case.model(), case.feeds, kernels=False)


@pytest.mark.parametrize("op", OPS)
def test_no_branch_has_a_subgraph(op):
    """onnxruntime 1.32 can crash in settling such an If."""
    call = {"program": "Neg x0", "broadcast": 1, "spelling": 0, "on_left": 1, "transposed_rank": 3, "scale": 2.0}
    call = {each.name: each.default for each in OPS[op].attributes} | call | {"levels": 2}
    call["program"] += "; Return t0" * (op == "Fused")
    calls = [call] if OPS[op].name_count > 1 else None
    types = (OPS[op].element_types, [onnx.TensorProto.FLOAT])
    model = onnx.ModelProto(functions=[function_for(OPS[op], 18, each, calls) for each in types])
    branches = [each.g for node in walk.nodes(model) if node.op_type == "If" for each in node.attribute]
    assert branches or op == "ArgTopK" or calls
    assert not [node for branch in branches for node in branch.node if node.op_type in ("If", "Loop")]
