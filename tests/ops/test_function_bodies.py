"""onnxruntime infers shapes in every branch of a body, and settles branches while loading. Neither may ever fail."""

from itertools import product

import numpy as np
import onnx
import pytest
from old_faults import EMPTY_MAX, UNSORTED_NAN
from op_cases import Case, assert_same_bits, run_model, values

from ascend_onnx.graph import walk
from ascend_onnx.ops.domain.registry import OPS, function_for

SIZES, PICKS = (2, 3, 4), (5, 6, 7)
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
        if mode == 2 and EMPTY_MAX.is_present:
            continue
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


CASES = {
    "GatherV2": gathers(),
    "EmbeddingBag": bags(),
    "StridedSliceAssign": boxes(),
    **{op: scatters(op) for op in ("IndexFill", "IndexCopy", "IndexReduce", "GatherReduce")},
    **{op: masks(op) for op in ("MaskedSelect", "MaskedFill", "MaskedScatter")},
    **{op: along_each_axis(op) for op in ("RepeatInterleave", "ArgTopK")},
}


@pytest.mark.parametrize("op", CASES)
def test_every_rank_and_spelling_loads_and_runs(op):
    for number, case in enumerate(CASES[op]):
        model, feeds = case.model(18, shapes=("static", "symbolic")[number % 3 == 0]), case.feeds
        if number % 2:  # with a constant first input, onnxruntime folds more
            name = model.graph.input.pop(0).name
            model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(name), name))
        assert_same_bits(run_model(model, feeds, kernels=False, optimize=True)[0], case.reference(), case.attributes)


@pytest.mark.parametrize("op", OPS)
def test_no_branch_has_a_subgraph(op):
    """onnxruntime 1.32 can crash in settling such an If."""
    calls = [{"program": "Neg x0", "broadcast": 1, "spelling": 0}] if op.startswith("Edge") else None
    types = (OPS[op].element_types, [onnx.TensorProto.FLOAT])
    model = onnx.ModelProto(functions=[function_for(OPS[op], 18, each, calls) for each in types])
    branches = [each.g for node in walk.nodes(model) if node.op_type == "If" for each in node.attribute]
    assert branches or op in ("ArgTopK", "EdgeMap", "EdgeReduce")
    assert not [node for branch in branches for node in branch.node if node.op_type in ("If", "Loop")]
