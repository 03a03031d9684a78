"""Every face of every operator against the specification's examples, and against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import BAD_INDEX, examples
from old_faults import WRONG_REFERENCE, may_spoil_face
from op_cases import (
    FACES,
    NODE_ERRORS,
    Case,
    InvalidArgument,
    assert_same_bits,
    cases,
    newest_opset,
    types_of,
)

import ascend_onnx
from ascend_onnx.graph.errors import InputError
from ascend_onnx.ops.domain.definition import Malformed
from ascend_onnx.ops.domain.registry import OPS

E = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
NAN = float("nan")
OPSETS = [11, 13, 14, 15, 16, 18, 20, min(23, newest_opset()), newest_opset()]


def i(value):
    return np.array(value, np.int64)


def f(value):
    return np.array(value, np.float32)


def hot(index, classes=3, **attributes):
    return Case("OneHot", [i(index), i(classes), f(5), f(-1)], attributes)


def gather(index, **attributes):
    return Case("GatherV2", [E, i(index)], attributes)


def reduce(data, index, source, reduction):
    return Case("IndexReduce", [f(data), i(index), f(source)], {"dim": 0, "reduction": reduction})


def messages(weight, source_index=(2, 0, 1)):
    return Case("GatherReduce", [0 * E, i([0, 0, 2]), E, i(source_index), f(weight)], {"dim": 0, "reduction": "add"})


def bags(ids, starts=(), ends=(), weights=(), table=E, **attributes):
    attributes.setdefault("weighted", int(len(weights) > 0))
    return Case("EmbeddingBag", [f(table), i(ids), i(starts), i(ends), f(weights)], attributes)


def box(starts, ends, steps, value, **attributes):
    return Case("StridedSliceAssign", [E, i(starts), i(ends), i(steps), f(value)], attributes)


def masked(op, mask, *others, **attributes):
    return Case(f"Masked{op}", [E, np.array(mask, bool), *map(f, others)], attributes)


def repeat(repeats, data=(1, 2, 3), axis=0, **attributes):
    return Case("RepeatInterleave", [f(data), i(repeats)], {"axis": axis, **attributes})


def top(data, k, **attributes):
    return Case("ArgTopK", [f(data), i(k)], attributes)


def edges(program, *operands):
    return Case("EdgeMap", [i(each) if type(each) is tuple else f(each) for each in operands], {"program": program})


def reduced_edges(index, case, **attributes):
    return Case("EdgeReduce", [0 * E, i(index), *case.inputs], {"reduction": "add", **case.attributes, **attributes})


def sampled(points, **attributes):
    return Case("GridSampler", [E[None, None], f([[points]])], {"align_corners": 1, **attributes})


def attended(weights, *grids):
    maps = [each for level, grid in enumerate(grids) for each in (10**level * E[None, None], f([[grid]]))]
    return Case("DeformableAttention", [f([[[weights]]]), *maps], {"align_corners": 1, "levels": len(grids)})


def pooled(rois, images=(0,), **attributes):
    return Case("RoiSampler", [E[None, None], f(rois), i(images)], attributes)


EXAMPLES = [
    (sampled([[-1, -1], [0.5, 0], [0, 1.5]]), [[[[1, 5.5, 4]]]]),
    (sampled([[0, 1.5], [-9, 0]], padding_mode="border"), [[[[8, 4]]]]),
    (sampled([[0, 1.5], [-3, 0]], padding_mode="reflection"), [[[[6.5, 6]]]]),
    (sampled([[-0.5, 0], [0.5, 0]], mode="nearest"), [[[[4, 6]]]]),
    (sampled([[-1, -1], [0, 0]], align_corners=0), [[[[0.25, 5]]]]),
    (attended([1, 2, 0.5], [[-1, -1], [0, 0]], [[1, 1]]), [[[56]]]),
    (pooled([[0, 0, 2, 2]]), [[[[3]]]]),
    (pooled([[0, 0, 2, 2]], coordinate_transformation_mode="output_half_pixel"), [[[[5]]]]),
    (pooled([[0, 0, 4, 4]], output_width=2, spatial_scale=0.5, mode="max"), [[[[4, 5]]]]),
    (edges("Gather x0 x1; Gather x0 x2; Sub t0 t1", E, (2, 0), (0, -2)), [[6, 6, 6], [-3, -3, -3]]),
    (edges("Gather x0 x1; Mul t0 x2; Div x3 t1", E, (0, 0), [[1], [2]], [12, 12, 12]), [[12, 6, 4], [6, 3, 2]]),
    (edges("Gather x0 x1; Add t0 x2", E, (1,), [[0], [10]]), [[4, 5, 6], [14, 15, 16]]),
    (edges("Slice x0 1 1 3; Gather t0 x1; Concat x2 t1 1", E, (2,), [[0]]), [[0, 8, 9]]),
    (edges("Reshape x0 3 1; Expand t0 3 2", E[:1]), [[[1, 1], [2, 2], [3, 3]]]),
    (edges("Relu x0", [-1, -0.0, NAN, 2]), [0, -0.0, NAN, 2]),
    (edges("LeakyRelu x0 0.5", [-1, -0.0, NAN, 2]), [-0.5, -0.0, NAN, 2]),
    (edges("Abs x0; Neg t0", [-1, -0.0, 0.0]), [-1, -0.0, -0.0]),
    (edges("Clip x0 x1 x2", [-1, -0.0, NAN, 2], 0, 1), [0, -0.0, NAN, 1]),
    (edges("ReduceSum x0 1", E), [6, 15, 24]),
    (reduced_edges([0, 0, -1], edges("Neg x0", E)), [[-5, -7, -9], [0, 0, 0], [-7, -8, -9]]),
    (reduced_edges([1, 1], edges("Expand x0 3", [[2]]), broadcast=1), [[0, 0, 0], [4, 4, 4], [0, 0, 0]]),
    (box([1, 0], [3, 2], [1, 1], [[-1, -2], [-3, -4]]), [[1, 2, 3], [-1, -2, 6], [-3, -4, 9]]),
    (box([0, -2], [99, 99], [2, 1], 0), [[1, 0, 0], [4, 5, 6], [7, 0, 0]]),
    (box([-99], [-1], [1], [[0], [-0.0]]), [[0, 0, 0], [-0.0] * 3, [7, 8, 9]]),
    (box([2, 0], [1, 3], [1, 1], 0), E),
    (masked("Select", E > 6), [7, 8, 9]),
    (masked("Select", [1, 0, 1], axis=1), [[1, 3], [4, 6], [7, 9]]),
    (masked("Select", [0, 0, 0]), np.zeros((0, 3))),
    (masked("Select", [0, 1, 0, 0]), [[4, 5, 6]]),
    (masked("Fill", E % 2 == 1, -0.0), [[-0.0, 2, -0.0], [4, -0.0, 6], [-0.0, 8, -0.0]]),
    (masked("Fill", [0, 1], [0, -1, -2]), [[1, 2, 3], [0, -1, -2], [7, 8, 9]]),
    (masked("Fill", [1, 1, 1], 0), 0 * E),
    (masked("Scatter", np.eye(3), -E), [[-1, 2, 3], [4, -2, 6], [7, 8, -3]]),
    (masked("Scatter", [0, 0, 1], [0, 0, 1], mode=1), [[1, 2, 3], [4, 5, 6], [0, 0, 1]]),
    (masked("Scatter", np.eye(3), -E, mode=2), [[-1, 2, 3], [4, -5, 6], [7, 8, -9]]),
    (repeat(2), [1, 1, 2, 2, 3, 3]),
    (repeat(0), []),
    (repeat([2, 0, 1], E, -1), [[1, 1, 3], [4, 4, 6], [7, 7, 9]]),
    (repeat([2, 2, 3], cumulative=1), [1, 1, 3]),
    (repeat([2, 1, 4], cumulative=1), [1, 2, 3, 3]),
    (repeat([2, 3, -1], cumulative=1), []),
    (top([3, 7, 7, 5], 3), [1, 2, 3]),
    (top([[3, 7], [1, 7]], 1, axis=0, largest=0), [[1, 0]]),
    (top([0.0, -0.0, 0.0, 1], 3, largest=0), [0, 1, 2]),
    (top([1, NAN, np.inf, NAN], 3), [1, 3, 2]),
    (top([1, 2], 0), []),
    (bags([0, 1, 2, -1], [0, 2, 2], [2, 2, 4]), [[5, 7, 9], [0, 0, 0], [14, 16, 18]]),
    (bags([0, 1, 2, -1], [0, 2], [2, 2], mode=1), [[2.5, 3.5, 4.5], [0, 0, 0]]),
    (bags([0, 1, 2, -1], [0, 2], [2, 2], mode=2), [[4, 5, 6], [-np.inf] * 3]),
    (bags([0, 1, 2], [-2, 2, -9], [99, 1, 1]), [[11, 13, 15], [0, 0, 0], [1, 2, 3]]),
    (bags([0, 1], [0], [2], [2, -1]), [[-2, -1, 0]]),
    (bags([0, 99], [0], [1]), [[1, 2, 3]]),
    (bags([[0, 1], [2, 2]], weights=[[1, 0], [1, 1]]), [[1, 2, 3], [14, 16, 18]]),
    (bags([[[0, 1]], [[2, 2]]], mode=1), [[[2.5, 3.5, 4.5]], [[7, 8, 9]]]),
    (bags([0, 1, 2], [0], [3], table=[[1e8], [1], [-1e8]]), [[0]]),
    (bags([0, 1], [0], [2], table=[[NAN, 1, 0.0, -0.0], [1, NAN, -0.0, 0.0]], mode=2), [[NAN, 1, 0.0, -0.0]]),
    (bags([0] * 257, [0, 0], [256, 257], table=[[-0.0]]), [[0.0], [-0.0]]),
    (bags([0] * 17, [0, 0], [16, 17], table=[[-0.0] * 257]), [[0.0] * 257, [-0.0] * 257]),
    (bags([[0] * 257], table=[[-0.0]]), [[0.0]]),
    (hot([0, 2]), [[5, -1, -1], [-1, -1, 5]]),
    (hot([0, 2], axis=0), [[5, -1], [-1, -1], [-1, 5]]),
    (hot(1), [-1, 5, -1]),
    (hot([-1, 3, 2**32 + 1]), [[-1, -1, -1]] * 3),
    (hot([-1, -3, -4], wrap_negative=1), [[-1, -1, 5], [5, -1, -1], [-1, -1, -1]]),
    (hot([0, 1], 0), [[], []]),
    (gather([2, 0], axis=0), [[7, 8, 9], [1, 2, 3]]),
    (gather([2, 0], axis=1), [[3, 1], [6, 4], [9, 7]]),
    (gather([[1], [2], [0]], axis=1, batch_dims=1), [[2], [6], [7]]),
    (gather([[1], [2], [0]], axis=-1, batch_dims=-1), [[2], [6], [7]]),
    (gather([[2]], axis=1, batch_dims=1, broadcast_batch=1), [[3], [6], [9]]),
    (gather([-1, 3, -4], axis=0), [[7, 8, 9], [0, 0, 0], [0, 0, 0]]),
    (gather([-1], axis=0, wrap_negative=0), [[0, 0, 0]]),
    (Case("GatherV2", [f(np.zeros((0, 3, 3))), i(0)], {"axis": 2}), np.zeros((0, 3))),
    (Case("IndexFill", [E, i([0, 2]), f(0)], {"dim": 0}), [[0, 0, 0], [4, 5, 6], [0, 0, 0]]),
    (Case("IndexFill", [E, i([0, 2]), f(0)], {"dim": 1}), [[0, 2, 0], [0, 5, 0], [0, 8, 0]]),
    (Case("IndexFill", [E, i([-1, 2]), f(0)], {"dim": -1}), [[1, 2, 0], [4, 5, 0], [7, 8, 0]]),
    (Case("IndexFill", [E, i([]), f(0)], {"dim": 0}), E),
    (Case("IndexFill", [f(1), i(0), f(7)], {"dim": -1}), 7),
    (Case("IndexCopy", [E, i([1, 1, -1]), -E], {"dim": 0}), [[1, 2, 3], [-4, -5, -6], [-7, -8, -9]]),
    (reduce([0, 1], [0, 0, 0, 1], [1e8, 1, -1e8, 2], "add"), [0, 3]),
    (reduce([2, 1], [0, 0], [3, 4], "mul"), [24, 1]),
    (reduce([NAN, 1, 0.0, -0.0], [0, 1, 2, 3], [1, NAN, -0.0, 0.0], "max"), [1, NAN, -0.0, 0.0]),
    (reduce([NAN, 1, 0.0, 5], [0, 1, 2, 3], [1, NAN, -0.0, 4], "min"), [1, NAN, -0.0, 4]),
    (messages(1), [[8, 10, 12], [0, 0, 0], [4, 5, 6]]),
    (messages([[1], [10], [2]]), [[17, 28, 39], [0, 0, 0], [8, 10, 12]]),
    # A fused multiply-add would keep the product's last term, 2**-24.
    (
        Case(
            "GatherReduce",
            [f([-(1 + 2**-11)] * 16), i(0), f([1 + 2**-12] * 16), i(0), f(1 + 2**-12)],
            {"dim": 0, "reduction": "add"},
        ),
        [0] + [-(1 + 2**-11)] * 15,
    ),
]

OUT_OF_RANGE = [
    edges("Gather x0 x1; Neg t0", E, (0, 3)),
    reduced_edges([0, -4], edges("Gather x0 x1", E, (0, 1))),
    reduced_edges([0, 1], edges("Gather x0 x1", E, (0, 2**32))),
    masked("Select", [0, 0, 0, 1]),
    masked("Fill", [[0, 0, 0, 1]], 0),
    masked("Scatter", [0, 0, 0, 1], E),
    repeat([1, 2, 3, 4], cumulative=1),
    bags([0, 3], [0], [2]),
    bags([0, -4], [0], [1], strict=1),
    bags([[0, 3]]),
    hot([3], strict=1),
    hot([-1], strict=1),
    hot([0], 0, strict=1),
    gather([3], axis=0, strict=1),
    gather([-1], axis=0, strict=1, wrap_negative=0),
    gather([-(2**63)], axis=1, strict=1),
    gather([[1], [3], [0]], axis=1, batch_dims=1, strict=1),
    Case("IndexFill", [E, i([0, 3]), f(0)], {"dim": 0}),
    Case("IndexFill", [E, i([-4]), f(0)], {"dim": 1}),
    Case("IndexCopy", [E, i([0, 1, 2**32 + 1]), E], {"dim": 1}),
    reduce([0, 1], [2], [1], "add"),
    messages(1, (0, 1, 3)),
]

MALFORMED = [
    (sampled([[0, 0, 0]]), "does not fit data"),
    (pooled([[0, 0, 1, 1]], [0, 0]), "do not fit batch_indices"),
    (box([0, 0], [1], [1, 1], 0), "vectors of one length"),
    (box([0] * 3, [1] * 3, [1] * 3, 0), "the length of starts"),
    (masked("Select", True), "rank 1 or more"),
    (masked("Select", E > 0, axis=1), "more axes than data"),
    (masked("Fill", [1, 0, 0], [1, 2]), "value has shape"),
    (masked("Scatter", [1, 0, 0], E[:2], mode=2), "source has shape"),
    (repeat([1, 2]), "needs 1 or 3"),
    (repeat([[1, 2, 3]]), "rank 0 or 1"),
    (top([1, 2], [1, 1]), "one element"),
    (bags([0], [0], [1], table=[E]), "table must have rank 2"),
    (bags([0], [0, 0], [1]), "ends has 1"),
    (bags([[0]], [0], [1]), "must be empty"),
    (bags(0), "rank 1 or more"),
    (bags([0, 1], [0], [1], [2]), "weights has shape"),
    (bags([0, 1], [0], [1], [2, 2], weighted=0), "weights has shape"),
    (hot([0], axis=-2), "axis -2"),
    (hot([0], axis=2), "axis 2"),
    (gather([0], axis=2), "axis 2"),
    (gather([0, 1, 2], axis=1, batch_dims=2), "batch_dims 2"),
    (gather([[0], [1], [2]], axis=0, batch_dims=1), "before batch_dims"),
    (gather([[0], [1]], axis=1, batch_dims=1), "batch axis 0"),
    (gather([[0]], axis=1, batch_dims=1), "batch axis 0"),
    (Case("IndexFill", [E, i([0]), f(0)], {"dim": 2}), "dim 2"),
    (Case("IndexFill", [E, i([[0]]), f(0)], {"dim": 0}), "rank 0 or 1"),
    (Case("IndexFill", [E, i([0]), f([0, 1])], {"dim": 0}), "one element"),
    (Case("IndexCopy", [E, i([0]), E], {"dim": 0}), "source has shape"),
    (Case("IndexCopy", [E, i([0, 1, 2]), E[:, :2]], {"dim": 0}), "source has shape"),
    (reduce([0, 1], [0], [1, 2], "add"), "source has shape"),
    (messages(1, (0,)), "source_index has 1"),
    (messages([1, 2]), "does not broadcast"),
    (messages([[[1]]]), "does not broadcast"),
]

# Shapes alone do not show these.
BAD_VALUES = [
    (hot([0], -1), "negative"),
    (box([0], [3], [0], 0), "steps holds 0"),
    (box([2], [0], [-1], 0), "steps holds -1"),
    (box([0], [2], [1], E), "value has shape"),
    (box([0], [2], [1], E[:1], broadcast=0), "value has shape"),
    (masked("Scatter", E > 6, [1, 2]), "asks for 3"),
    (masked("Scatter", E > 6, [1, 2, 3, 4], mode=1), "asks for 3"),
    (repeat(-1), "none may be negative"),
    (repeat([3, -1, 1]), "none may be negative"),
    (repeat([2**63 - 1, 2**63 - 1, 4]), "too many elements"),
    (repeat(2**64 // 3 + 1), "too many elements"),
    (repeat([1, 2, 2**62], cumulative=1), "too many elements"),
    (top([1, 2], 3), "k 3 is outside"),
]

# Standard nodes cannot word an error. They fail on an index put out of range for the purpose, or on the misfit itself.
GUARD = "out of data bounds|out of bounds for axis 0 with size 1"
MISFITS = {
    "does not fit data": "[Ll]ast dimension of (the )?(input )?grid|index 4 is out of bounds",
    "do not fit batch_indices": "don't match|Dimension mismatch|index 4 is out of bounds",
    "ends has 1": "cannot be reshaped|cannot reshape",
    "rank 1 or more": "Invalid attribute perm|index -?1 is out of bounds",
    "axis 2": "axis'? must be in|axis 2 is out of bounds",
    "dim 2": "index 2 is out of bounds",
    "batch_dims 2": "number of values in 'repeats'",
    "one element": "cannot be reshaped|cannot reshape",
    "source has shape": "Indices vs updates dimensions differs",
    "vectors of one length": "Starts and ends shape mismatch",
    "the length of starts": "Incompatible dimensions|Attempting to broadcast|axis outside of|operator 'OpFunction'",
    "more axes than data": "Incompatible dimensions",
    "value has shape": "invalid expand shape|could not be broadcast|Incompatible dimensions",
    "k 3 is outside": "should not be greater than specified axis|index 2 is out of bounds",
    "does not broadcast": "Attempting to broadcast|Incompatible dimensions|operator 'OpFunction'",
}


def index_error(face):
    if face in ("numpy", "reference_ops"):
        return pytest.raises(IndexError, match=r"index -?\d+ is out of range")
    if face == "function in onnx.reference":
        return pytest.raises(IndexError, match=r"index -?\d+ is out of bounds for axis")
    return pytest.raises(InvalidArgument if face == "kernel" else NODE_ERRORS, match=BAD_INDEX)


def malformed_error(face, cause):
    if face in ("numpy", "reference_ops", "kernel"):
        return pytest.raises(InvalidArgument if face == "kernel" else Malformed, match=cause)
    kinds = (IndexError, TypeError, ValueError) if face == "function in onnx.reference" else (InputError, *NODE_ERRORS)
    return pytest.raises(kinds, match=f"{GUARD}|{MISFITS.get(cause, cause)}|{cause}")


def _has_an_axis_of_one_pixel(case):
    images = case.inputs[1::2] if case.op == "DeformableAttention" else case.inputs[:1]
    return any(1 in each.shape[2:] for each in images)


def _differs_in_onnx_reference(face, case, opset):
    """onnx.reference takes extremes, sorts and reduces a bag by NumPy's rules, and its TopK rejects a k of 0.

    Its GridSample fails on an empty result, and in reflecting an axis of one pixel. It gives older RoiAligns the
    coordinates of opset 16.
    """
    return face == "function in onnx.reference" and (
        case.attributes.get("reduction") in ("max", "min")
        or case.op == "EmbeddingBag"
        or any(step in case.attributes.get("program", "") for step in ("Relu", "Clip"))
        or (case.op == "ArgTopK" and (np.isnan(case.inputs[0]).any() or case.inputs[1] == 0))
        or ("padding_mode" in case.attributes and any(each.size == 0 for each in case.inputs))
        or (case.attributes.get("padding_mode") == "reflection" and _has_an_axis_of_one_pixel(case))
        or (case.op == "RoiSampler" and opset < 16)
    )


def _differs(face, case, opset=20):
    return _differs_in_onnx_reference(face, case, opset) or may_spoil_face(face, case)


@pytest.mark.parametrize(
    ("face", "case", "expected"),
    [(face, *each) for face in FACES for each in EXAMPLES if not _differs(face, each[0])],
)
def test_example(face, case, expected):
    assert_same_bits(FACES[face](case, 20), (i if case.op == "ArgTopK" else f)(expected))


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("bounds", [([0, 1, 2], [0, 1], [1, 3], [2, 1, 4]), ([[0, 1], [2, 2]],), ([0], [], [])])
def test_onnx_reference_runs_the_body_of_embedding_bag_on_ordinary_numbers(bounds, mode):
    WRONG_REFERENCE.skip_test()
    case = bags(*bounds, mode=mode)
    assert_same_bits(FACES["function in onnx.reference"](case, 20), case.reference())


@pytest.mark.parametrize("face", FACES)
@pytest.mark.parametrize("case", OUT_OF_RANGE)
def test_index_out_of_range_is_an_error(face, case):
    with index_error(face):
        FACES[face](case, 20)


@pytest.mark.parametrize(("case", "cause"), MALFORMED + BAD_VALUES)
def test_malformed_call_is_an_error_in_every_face(case, cause):
    for face, compute in FACES.items():
        with malformed_error(face, cause):
            compute(case, 20)


@pytest.mark.parametrize(("case", "cause"), MALFORMED)
def test_shape_inference_names_the_malformed_node(case, cause):
    with pytest.raises(ValueError, match=f"the_node.*{cause}"):
        ascend_onnx.infer_shapes(case.model(function=False))


@pytest.mark.parametrize(("op", "dtype"), [(op, dtype) for op in OPS for dtype in types_of(op)], ids=str)
@examples(12)
@given(data=st.data())
def test_faces_agree(op, dtype, data):
    case = data.draw(cases(op, dtype))
    opsets = [each for each in OPSETS if each >= case.body_opset()]
    if op == "RoiSampler":  # onnxruntime has no RoiAlign for opset 22
        opsets = [each for each in opsets if each < 22]
    opset = data.draw(st.sampled_from(opsets))
    if dtype.name == "bfloat16":
        opset = max(opset, 13)  # the standard operators know the type from 13 on
    try:
        expected = case.reference()
    except IndexError:
        for face in ("kernel", "function", "function, optimised"):
            if not may_spoil_face(face, case):
                with index_error(face):
                    FACES[face](case, opset)
        return
    for face, compute in FACES.items():
        if not _differs(face, case, opset):
            assert_same_bits(compute(case, opset), expected, face)
    inferred = ascend_onnx.infer_shapes(case.model(opset)).graph.output[0].type.tensor_type.shape
    sizes = [size.dim_value if size.HasField("dim_value") else None for size in inferred.dim]
    wanted = list(expected.shape)
    if op in ("OneHot", "MaskedSelect", "RepeatInterleave", "ArgTopK"):
        wanted[case.attributes["axis"] % (case.inputs[0].ndim + (op == "OneHot"))] = None  # an input's values decide
    assert sizes == wanted
