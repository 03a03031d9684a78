"""One table of cases for all the faces of every operator, and the ways to run a case."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

import ascend_onnx
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import open_session, run
from ascend_onnx.ops.domain.functions import function_for
from ascend_onnx.ops.domain.registry import OPS
from ascend_onnx.ops.element_types import ONNX_NUMBERS, REDUCIBLE_TYPES, is_float

# What a standard node raises in a run. Our kernels raise InvalidArgument.
NODE_ERRORS = (Fail, InvalidArgument, RuntimeException)
SAMPLING = ("GridSampler", "DeformableAttention", "RoiSampler")
TYPES = list(ONNX_NUMBERS)
REDUCIBLE = [dtype for dtype, number in ONNX_NUMBERS.items() if number in REDUCIBLE_TYPES]


@dataclass
class Case:
    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)

    @property
    def dtype(self):
        return self.inputs[2 if self.op == "OneHot" else 0].dtype

    @property
    def feeds(self):
        specs = OPS[self.op].fitted(self.attributes).inputs
        return {spec.name: array for spec, array in zip(specs, self.inputs, strict=False)}

    def body_opset(self):
        return OPS[self.op].body_opset(ONNX_NUMBERS[self.dtype], self.attributes)

    def model(self, opset=20, function=True, shapes="static", shared=False):
        """`shapes` is static, symbolic or unknown (no rank either). A `shared` function also serves any other node."""

        def declare(name, array):
            shape = {"static": array.shape, "symbolic": [None] * array.ndim, "unknown": None}[shapes]
            return helper.make_tensor_value_info(name, ONNX_NUMBERS[array.dtype], shape)

        attributes = OPS[self.op].complete(self.attributes) if function else self.attributes
        node = helper.make_node(self.op, list(self.feeds), ["y"], name="the_node", domain="ascend", **attributes)
        output = helper.make_tensor_value_info("y", OPS[self.op].result or ONNX_NUMBERS[self.dtype], None)
        graph = helper.make_graph([node], "case", [declare(*each) for each in self.feeds.items()], [output])
        imports = [helper.make_opsetid("", opset), helper.make_opsetid("ascend", 1)]
        shaping = {each.name for each in OPS[self.op].attributes if each.shapes_body}
        call = tuple((name, value) for name, value in attributes.items() if not shared or name in shaping)
        functions = [_function(self.op, opset, self.dtype, call)] if function else []
        return helper.make_model(graph, opset_imports=imports, ir_version=10, functions=functions)

    def reference(self):
        result = OPS[self.op].reference(*self.inputs, **self.attributes)
        return result[0] if OPS[self.op].has_many_outputs else result


@cache
def _function(name, opset, dtype, call):
    return function_for(OPS[name], opset, [ONNX_NUMBERS[dtype]], [dict(call)], nested=False)


def run_model(model, feeds, *, kernels, optimize=False, threads=1):
    return run(open_session(StoredModel(model), kernels=kernels, optimize=optimize, threads=threads), feeds)


def _reference_evaluator(case, opset, **options):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(case.model(opset, function=not options), **options).run(None, case.feeds)[0]


FACES = {
    "numpy": lambda case, opset: case.reference(),
    "reference_ops": lambda case, opset: _reference_evaluator(case, opset, new_ops=ascend_onnx.reference_ops()),
    "kernel": lambda case, opset: run_model(case.model(opset, False, "unknown"), case.feeds, kernels=True)[0],
    "function": lambda case, opset: run_model(case.model(opset, True, "unknown"), case.feeds, kernels=False)[0],
    "function, optimised": lambda case, opset: run_model(case.model(opset), case.feeds, kernels=False, optimize=True)[
        0
    ],
    "function for any call, optimised": lambda case, opset: run_model(
        case.model(opset, shared=True), case.feeds, kernels=False, optimize=True
    )[0],
    "function in onnx.reference": _reference_evaluator,
    **{
        f"lowered, {shapes} shapes": lambda case, opset, shapes=shapes: run_model(
            ascend_onnx.lower(case.model(opset, False, shapes)), case.feeds, kernels=False
        )[0]
        for shapes in ("static", "symbolic", "unknown")
    },
}


def assert_same_bits(actual, expected, context=""):
    """Every NaN equals every other; -0.0 does not equal 0.0."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if is_float(expected.dtype):
        actual, expected = (np.where(each != each, each.dtype.type("nan"), each) for each in (actual, expected))
    assert actual.tobytes() == expected.tobytes(), f"{context}\n{actual}\n!=\n{expected}"


def values(rng, shape, dtype):
    """Ordinary numbers, mixed with the type's special ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    special = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 3e-7], shape)
    return np.where(rng.random(shape) < 0.2, special, rng.standard_normal(shape)).astype(dtype)


def indices(rng, shape, length, dtype, strays):
    """In [-length, length), unless `strays` (or an empty axis) puts some outside."""
    info = np.iinfo(dtype)
    chosen = rng.integers(max(-length, info.min), max(min(length, info.max), 1), shape)
    if strays:
        edges = np.clip([length, -length - 1, info.min, info.max, 2**32 + 1, -1], info.min, info.max)
        chosen = np.where(rng.random(shape) < 0.3, rng.choice(edges, shape), chosen)
    return np.asarray(chosen).astype(dtype)


SMALL = st.sampled_from([2, 3, 1, 5, 0, 4])


def bag_case(draw, rng, dtype, sizes, index_type, strays):
    rows, padded = draw(sizes), draw(st.booleans())
    shape = [draw(sizes) for _ in range(draw(st.integers(2, 3)))] if padded else [3 * draw(sizes)]
    shape[:-2] = [min(size, 3) for size in shape[:-2]]
    count = 0 if padded else draw(sizes)
    bounds = np.sort(rng.integers(0, shape[0] + 1, count + 1))
    if draw(st.booleans()):
        bounds = rng.choice([*range(-shape[0] - 2, shape[0] + 3), -(2**63), 2**63 - 1], count + 1)
    table, ids = values(rng, (rows, draw(sizes)), dtype), indices(rng, shape, rows, index_type, strays)
    attributes = {
        "mode": draw(st.integers(0, 2)),
        "weighted": draw(st.integers(0, 1)),
        "strict": draw(st.integers(0, 1)),
    }
    weights = values(rng, shape if attributes["weighted"] else 0, dtype)
    return Case("EmbeddingBag", [table, ids, bounds[:-1], bounds[1:], weights], attributes)


def _some_ones(draw, shape):
    return [size if draw(st.booleans()) else 1 for size in shape]


def edge_case(draw, rng, op, sizes, index_type, strays):
    """Small cases have no sum, because a function body takes its order from onnxruntime."""
    count, length, row = draw(sizes), draw(sizes), draw(st.lists(sizes.filter(bool), max_size=2))
    row = row if count * np.prod(row) < 500_000 else row[1:]
    broadcast = op == "EdgeReduce" and draw(st.integers(0, 3)) == 3
    edges, operands, steps = 1 if broadcast else count, [], []

    def operand(array):
        operands.append(array)
        return f"x{len(operands) - 1}"

    def floats(*shape):
        return operand(values(rng, shape, "float32"))

    def step(*words):
        steps.append(" ".join(map(str, words)))
        return f"t{len(steps) - 1}"

    def gathered():
        if row and draw(st.booleans()):
            table = step("Slice", floats(length, row[0] + 3, *row[1:]), 1, 2, row[0] + 2)
        else:
            table = floats(length, *row)
        return step("Gather", table, operand(indices(rng, edges, length, index_type, strays)))

    last = gathered()
    for _ in range(draw(st.integers(0, 4))):
        kinds = ["gather", "broadcast", "Neg", "Abs", "Relu", "LeakyRelu", "Clip", "Expand"]
        kind = draw(st.sampled_from(kinds + (["Slice", "Concat"] + ["ReduceSum"] * (sizes is not SMALL)) * bool(row)))
        axis = draw(st.integers(0, max(len(row) - 1, 0)))
        if kind in ("gather", "broadcast"):
            shape = _some_ones(draw, [edges, *row])[draw(st.integers(0, 2)) :]
            pair = [last, gathered() if kind == "gather" else floats(*shape)]
            last = step(draw(st.sampled_from(["Add", "Sub", "Mul", "Div"])), *draw(st.permutations(pair)))
        elif kind == "Clip":
            last = step(kind, last, *(operand(np.array(rng.choice([-0.5, 0.0, -0.0, 1]), "f")) for _ in range(2)))
        elif kind == "Expand":
            last = step("Reshape", last, *row[:axis], 1, *row[axis:])
            row.insert(axis, 2)
            last = step(kind, last, *row)
        elif kind == "Slice":
            start = draw(st.integers(0, row[axis] - 1))
            row[axis] = draw(st.integers(1, row[axis] - start))
            last = step(kind, last, axis + 1, start, start + row[axis])
        elif kind == "Concat":
            last = step(kind, last, floats(edges, *row), axis + 1)
            row[axis] *= 2
        elif kind == "ReduceSum":
            last = step(kind, last, len(row))
            row.pop()
        else:
            last = step(kind, last, *[draw(st.sampled_from([0.2, -1.5, 1e-05]))] * (kind == "LeakyRelu"))
    attributes = {"program": "; ".join(steps), "spelling": draw(st.integers(0, 2)) if count and length else 0}
    if op == "EdgeMap":
        return Case(op, operands, attributes)
    attributes |= {"reduction": draw(st.sampled_from(["add", "mul", "max", "min"])), "broadcast": int(broadcast)}
    data, index = values(rng, (length, *row), "float32"), indices(rng, count, length, index_type, strays)
    return Case(op, [data, index, *operands], attributes)


def fused_case(draw, rng, dtype, sizes, index_type, strays):
    """Steps that only move elements, and so take every type. random_regions.py draws the others."""
    shape = draw(st.lists(sizes.filter(bool), min_size=1, max_size=2))
    axis, count = draw(st.integers(0, len(shape) - 1)), draw(sizes.filter(bool))
    operands = [values(rng, shape, dtype), indices(rng, count, shape[axis], index_type, strays)]
    steps = [f"Gather x0 x1 axis={axis}"]
    for kind in draw(st.lists(st.sampled_from(["Transpose $", "Concat $ $ axis=-1", "Flatten $ axis=1"]), max_size=3)):
        steps.append(kind.replace("$", f"t{len(steps) - 1}"))
    return Case("Fused", [np.zeros((), dtype), *operands], {"program": f"{'; '.join(steps)}; Return t{len(steps) - 1}"})


def product_case(draw, rng, dtype, sizes, index_type, strays):
    """Whole numbers, whose sums are exact in any order."""
    count, height, width, other = (min(draw(sizes), 67) for _ in range(4))
    batch = draw(st.lists(st.sampled_from([1, 2, 3, 0, 40]), max_size=2))
    picks, x_batch = (_some_ones(draw, batch)[draw(st.integers(0, 1)) :] for _ in range(2))
    on_left, transposed = draw(st.integers(0, 1)), draw(st.booleans())
    depth = width if on_left != transposed else height
    x_shape = [*x_batch, *((depth, other) if on_left else (other, depth))] if draw(st.integers(0, 4)) else [depth]
    weights, x = (rng.integers(1, 5, shape).astype(dtype) for shape in ((count, height, width), x_shape))
    attributes = {"on_left": on_left, "transposed_rank": transposed * (len(picks) + 2)}
    attributes |= {"scale": draw(st.sampled_from([1.0, 1.0, 0.5])), "reorder": draw(st.integers(0, 1))}
    return Case("IndexMatMul", [weights, indices(rng, picks, count, index_type, strays), x], attributes)


def _eighths(rng, reach, *shape):
    """With these, and images of whole numbers, every formula gives the same."""
    return np.float32(rng.integers(-8 * reach, 8 * reach + 1, shape) / 8)


def sampling_case(draw, rng, op, sizes):
    images, channels, count = min(draw(sizes), 5), min(draw(sizes), 40), min(draw(sizes), 70)

    def image():
        return np.float32(rng.integers(1, 9, (images, channels, *rng.integers(1, 7, 2))))

    if op == "RoiSampler":
        corners = _eighths(rng, 4, count * bool(images), 2) + 2
        rois = np.concatenate([corners, corners + rng.choice(np.float32([1, 2, 4]), corners.shape)], 1)
        attributes = {"output_height": 2, "output_width": 1, "sampling_ratio": draw(st.integers(0, 2))}
        attributes["coordinate_transformation_mode"] = draw(st.sampled_from(["half_pixel", "output_half_pixel"]))
        attributes["mode"] = draw(st.sampled_from(["avg", "max"]))
        return Case(op, [image(), rois, rng.integers(0, max(images, 1), len(rois))], attributes)
    attributes = {"mode": draw(st.sampled_from(["linear", "nearest"])), "align_corners": draw(st.integers(0, 1))}
    attributes["padding_mode"] = draw(st.sampled_from(["zeros", "border", "reflection"]))
    if op == "GridSampler":
        return Case(op, [image(), _eighths(rng, 3, images, count, 3, 2)], attributes)
    per_level = draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    maps = [each for points in per_level for each in (image(), _eighths(rng, 2, images, count, points, 2))]
    weights = np.float32(rng.integers(1, 5, (images, 1, draw(st.sampled_from([count, count, 1])), sum(per_level))))
    return Case(op, [weights, *maps], attributes | {"levels": len(per_level), "reorder": draw(st.integers(0, 1))})


def box_case(draw, rng, data, strays):
    def bound(length, far):
        return draw(st.sampled_from([far, far, 1, -1, length // 2, -length // 3, -length - 2, length + 2, 0]))

    cut = data.shape[: draw(st.integers(1, data.ndim))]
    starts, ends = [bound(each, -(2**63)) for each in cut], [bound(each, 2**63 - 1) for each in cut]
    steps = [draw(st.sampled_from([1, 1, 2, 3, 2**63 - 1])) for _ in cut]
    shape, broadcast = data[tuple(map(slice, starts, ends, steps))].shape, draw(st.integers(0, 1))
    shape = _some_ones(draw, shape[draw(st.integers(0, data.ndim)) :]) if broadcast else shape
    inputs = [data, *map(np.array, (starts, ends, steps)), values(rng, shape, data.dtype)]
    return inputs, {"broadcast": broadcast, "spelling": draw(st.sampled_from([0, 2])) if data.size else 0}


def _mask(draw, rng, data, axis, strays):
    """With `strays`, it is longer or shorter than the data along one axis."""
    shape = list(data.shape[axis : draw(st.integers(axis + 1, data.ndim))])
    if strays:
        shape[draw(st.integers(0, len(shape) - 1))] += draw(st.sampled_from([1, -1])) if all(shape) else 1
    return rng.random(shape) < draw(st.sampled_from([0.5, 0.05, 0.95, 0, 1]))


def select_case(draw, rng, data, strays):
    axis = draw(st.integers(0, data.ndim - 1))
    mask = _mask(draw, rng, data, axis, strays)
    spelling = draw(st.sampled_from([0, 1 if mask.ndim == 1 else 0, 2])) if data.size else 0
    return [data, mask], {"axis": axis - data.ndim * draw(st.integers(0, 1)), "spelling": spelling}


def fill_case(draw, rng, data, strays):
    mask = _mask(draw, rng, data, 0, strays)
    spelling = draw(st.sampled_from([0, 2] if strays else [0, 1, 2])) if data.size else 0
    value = values(rng, draw(st.sampled_from([(), data.shape[mask.ndim :]])), data.dtype)
    if spelling == 1:  # onnxruntime's Where drops the sign of a zero that it chooses
        value = np.where(value == 0, np.zeros_like(value), value)
    return [data, mask, value], {"spelling": spelling}


def masked_scatter_case(draw, rng, data, strays):
    mask, mode = _mask(draw, rng, data, 0, strays), draw(st.integers(0, 2))
    picked = (mask.sum(), *data.shape[mask.ndim :])
    source = values(rng, [np.prod(picked) + draw(SMALL), picked, data.shape][mode], data.dtype)
    return [data, mask, source], {"mode": mode, "spelling": draw(st.sampled_from([0, 2])) if data.size else 0}


def repeat_case(draw, rng, data, strays):
    axis = draw(st.integers(-data.ndim, data.ndim - 1))
    length, form = data.shape[axis], draw(st.sampled_from(["counts", "number", "sums"]))
    if form == "number":
        count = np.full(draw(st.sampled_from([(), (1,)])), draw(SMALL))
        return [data, count], {"axis": axis, "spelling": draw(st.integers(0, 2)) if data.size and count else 0}
    if form == "counts":
        return [data, rng.integers(0, draw(SMALL) + 1, length)], {"axis": axis}
    counts = rng.integers(-draw(st.integers(0, 1)), draw(SMALL) + 1, length + strays)
    return [data, counts.cumsum()], {"axis": axis, "cumulative": 1}


def top_case(draw, rng, data, strays):
    axis = draw(st.integers(-data.ndim, data.ndim - 1))
    if data.size and draw(st.booleans()):
        data = rng.choice(data.reshape(-1)[:4], data.shape)  # ties
    k = np.full(draw(st.sampled_from([(), (1,)])), draw(st.integers(0, data.shape[axis])))
    return [data, k], {"axis": axis, "largest": draw(st.integers(0, 1))}


# Each makes the other inputs and the attributes for the data.
AROUND_DATA = {
    "StridedSliceAssign": box_case,
    "MaskedSelect": select_case,
    "MaskedFill": fill_case,
    "MaskedScatter": masked_scatter_case,
    "RepeatInterleave": repeat_case,
    "ArgTopK": top_case,
}


@st.composite
def cases(draw, op, dtype, sizes=SMALL, max_rank=4):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    index_types = ["int64", "int32"] + (["int16", "int8", "uint8"] if op == "IndexFill" else [])
    index_type, strays = draw(st.sampled_from(index_types)), draw(st.integers(0, 3)) == 3
    if op == "EmbeddingBag":
        return bag_case(draw, rng, dtype, sizes, index_type, strays)
    if op == "IndexMatMul":
        return product_case(draw, rng, dtype, sizes.filter(bool), index_type, strays)
    if op in SAMPLING:
        return sampling_case(draw, rng, op, sizes)
    if op == "Fused":
        return fused_case(draw, rng, dtype, sizes, index_type, strays)
    if op.startswith("Edge"):
        return edge_case(draw, rng, op, sizes, index_type, strays)
    if op in AROUND_DATA:
        data = values(rng, draw(st.lists(sizes, min_size=1, max_size=max_rank)), dtype)
        return Case(op, *AROUND_DATA[op](draw, rng, data, strays))
    shape = draw(st.lists(sizes, min_size=op == "GatherV2", max_size=max_rank - (op == "OneHot")))
    flags = {name: draw(st.integers(0, 1)) for name in ("wrap_negative", "strict")}

    def one():
        return values(rng, draw(st.sampled_from([(), (1,)])), dtype)

    if op == "OneHot":
        classes = draw(sizes)
        levels = [np.ones((), dtype), np.zeros((), dtype)] if draw(st.booleans()) else [one(), one()]
        inputs = [indices(rng, shape, classes, index_type, strays), np.array(classes), *levels]
        return Case(
            op,
            inputs,
            {"axis": draw(st.integers(-1, len(shape))), "spelling": draw(st.integers(0, min(classes, 1))), **flags},
        )

    data, full = values(rng, shape, dtype), shape or [1]
    dim = draw(st.integers(-len(full), len(full) - 1))
    spelling = draw(st.integers(0, 2)) if shape and data.size else 0
    if op == "GatherV2":
        batch_dims, stretch = draw(st.integers(0, dim % len(shape))), draw(st.integers(0, 1))
        batch = [1 if stretch and draw(st.booleans()) else size for size in shape[:batch_dims]]
        picks = draw(st.lists(sizes, max_size=max_rank // 2))
        spelling = 0 if not picks or (spelling == 1 and batch_dims < len(shape) - 1) else spelling
        batch_dims = -len(picks) if picks and draw(st.booleans()) else batch_dims
        attributes = {"axis": dim, "batch_dims": batch_dims, "broadcast_batch": stretch, "spelling": spelling, **flags}
        return Case(op, [data, indices(rng, batch + picks, shape[dim], index_type, strays)], attributes)

    def along_dim(length):
        return [length if axis == dim % len(full) else size for axis, size in enumerate(full)]

    index = indices(
        rng, draw(st.one_of(st.tuples(sizes), st.tuples(sizes), st.just(()))), full[dim], index_type, strays
    )
    if index.ndim and index.size <= full[dim] and draw(st.integers(0, 4)) == 4:
        index = (np.arange(index.size) + (full[dim] - index.size) // 2).astype(index_type)
    if op == "IndexFill":
        return Case(op, [data, index, one()], {"dim": dim, "spelling": spelling})
    if op == "IndexCopy":
        return Case(op, [data, index, values(rng, along_dim(index.size), dtype)], {"dim": dim, "spelling": spelling})
    reductions = ["max", "min"] + ([] if dtype == np.float16 else ["add", "mul"])
    attributes = {"dim": dim, "spelling": spelling, "reduction": draw(st.sampled_from(reductions))}
    if op == "IndexReduce":
        return Case(op, [data, index, values(rng, along_dim(index.size), dtype)], attributes)
    length = draw(sizes)
    weight_shape = _some_ones(draw, along_dim(index.size))[draw(st.integers(0, 2)) :]
    weight = np.ones((), dtype) if draw(st.integers(0, 3)) == 3 else values(rng, weight_shape, dtype)
    picks = indices(rng, index.shape, length, draw(st.sampled_from(index_types)), draw(st.integers(0, 7)) == 7)
    return Case(op, [data, index, values(rng, along_dim(length), dtype), picks, weight], attributes)


def types_of(op):
    return [dtype for dtype, number in ONNX_NUMBERS.items() if number in OPS[op].element_types]


@cache
def newest_opset():
    """The newest that this onnxruntime loads."""
    for opset in range(onnx.defs.onnx_opset_version(), 13, -1):
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": {opset}]> g (float[1] x) => (float[1] y) {{ y = Neg(x) }}'
        )
        try:
            open_session(StoredModel(model), kernels=False, optimize=False)
        except (Fail, InvalidArgument):
            continue
        return opset
    raise AssertionError("onnxruntime loads no opset")
