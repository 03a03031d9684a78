"""With IOBinding, an output may overlap any input."""

import numpy as np
import onnxruntime as ort
import pytest
from model_tools import Trial, floats, ints, op_types, parse, session
from op_cases import Case, assert_same_bits

import ascend_onnx
from ascend_onnx.ops.domain.registry import OPS

SIDE = 24
RNG = np.random.default_rng(0)
SQUARE, OTHER, ORDER = *RNG.integers(0, SIDE, (2, SIDE, SIDE)), RNG.permutation(SIDE)
SUM = {"dim": 0, "reduction": "add"}
EDGES, PROGRAM = [np.float32(SQUARE), ORDER, np.float32(OTHER)], {"program": "Gather x0 x1; Sub t0 x2"}
IMAGE, GRID = np.float32(SQUARE.reshape(1, 9, 8, 8)), np.float32(OTHER[:, :8].reshape(1, SIDE, 4, 2) / 16 - 1)
CASES = [
    Case("OneHot", [ORDER, np.array(SIDE), np.array(7), np.array(3)], {"axis": 0}),
    Case("GatherV2", [SQUARE, ORDER], {"axis": 0}),
    Case("GatherV2", [SQUARE, OTHER], {"axis": 1, "batch_dims": 1, "strict": 1}),
    Case("IndexFill", [SQUARE, ORDER[:9], np.array(5)], {"dim": 1}),
    Case("IndexCopy", [SQUARE, ORDER, OTHER], {"dim": 0}),
    Case("IndexReduce", [SQUARE, ORDER, OTHER], SUM),
    Case("GatherReduce", [SQUARE, ORDER, OTHER, ORDER[::-1].copy(), SQUARE.T.copy()], SUM),
    Case("EmbeddingBag", [SQUARE / 2, ORDER, ORDER // 2, ORDER[::-1].copy(), OTHER[0] / 2], {"weighted": 1}),
    Case("StridedSliceAssign", [SQUARE, *np.array([[1, 2], [9, 20], [1, 2]]), OTHER[:8, :9].copy()]),
    Case("MaskedSelect", [SQUARE, OTHER > 5]),
    Case("MaskedFill", [SQUARE, ORDER > 5, OTHER[0]]),
    Case("MaskedScatter", [SQUARE, OTHER > 5, OTHER]),
    Case("RepeatInterleave", [SQUARE, ORDER % 3], {"axis": 1}),
    Case("ArgTopK", [SQUARE, np.array(20)]),
    Case("IndexMatMul", [np.float32([SQUARE, OTHER]), ORDER % 2, np.float32(OTHER[:, None])]),
    Case("GridSampler", [IMAGE, GRID]),
    Case("DeformableAttention", [np.float32(OTHER[None, None, :, :4]), IMAGE, GRID], {"levels": 1}),
    Case("RoiSampler", [IMAGE, np.float32([ORDER, ORDER, ORDER + 4, ORDER + 2]).T.copy(), 0 * ORDER]),
    # The body is the program's own nodes, so its last step must read no input. The kernel reads all while it writes.
    Case("Fused", [np.array(0), SQUARE, ORDER, OTHER], {"program": "Gather x0 x1; Neg x2; Add t0 t1; Return t2"}),
    Case("EdgeMap", EDGES, PROGRAM),
    Case("EdgeReduce", [np.float32(OTHER.T.copy()), ORDER[::-1].copy(), *EDGES], PROGRAM | {"reduction": "add"}),
]


def run_into(opened, feeds, output):
    binding = opened.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array))
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(output))
    opened.run_with_iobinding(binding)
    return output


def test_every_operator_has_a_case():
    assert {case.op for case in CASES} == set(OPS)


@pytest.mark.parametrize("kernels", [True, False], ids=["kernel", "function"])
@pytest.mark.parametrize("shift", [0, 5, -5])
@pytest.mark.parametrize(("case", "name"), [(case, name) for case in CASES for name in case.feeds])
def test_the_output_may_overlap_any_input(case, name, shift, kernels):
    if not kernels and (case.op in ("GridSampler", "RoiSampler") or (case.op, name) == ("IndexMatMul", "x")):
        pytest.skip("the body is the original's node, which does not allow this")
    expected, given = case.reference(), case.feeds[name]
    memory = np.zeros(expected.size + given.size + 10, np.int64)
    moved = memory[5 + shift :].view(given.dtype)[: given.size].reshape(given.shape)
    moved[...] = given
    output = memory[5:].view(expected.dtype)[: expected.size].reshape(expected.shape)
    opened = session(case.model(), kernels, optimize=True)
    assert_same_bits(run_into(opened, case.feeds | {name: moved}, output), expected)


SPREAD = "u = Unsqueeze(i, one) s = Shape(x) e = Expand(u, s)"


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        f'm = Gather(x, j) {SPREAD} y = ScatterElements<reduction="add">(x, e, m)',
        f'm = Gather(w, j) p = Mul(m, x) {SPREAD} y = ScatterElements<reduction="add">(w, e, p)',
        "t = Transpose(x) g = Gather(t, j) y = Transpose(g)",
        "t = Transpose(w) v = Transpose(x) u = Unsqueeze(i, one) c = ScatterND(t, u, v) y = Transpose(c)",
    ],
    ids=["source", "weight", "gather", "copy"],
)
def test_a_state_updated_in_place_gives_the_originals_answer_in_every_way(body, optimize):
    model = parse(f"(float[4, 4] x, float[4, 4] w, int64[4] i, int64[4] j) => (float[4, 4] y) {{ {body} }}", one=[1])
    feeds = {"x": floats(4, 4), "w": floats(4, 4) + 1, "i": ints(1, 2, 3, 0), "j": ints(2, 0, 1, 1)}
    trial, (expected,) = Trial(model), session(model).run(None, feeds)
    assert len(trial.ops) == 1
    converted, lowered = trial.model, ascend_onnx.lower(trial.model)
    for opened in (
        session(converted, True, optimize),
        session(converted, False, optimize),
        session(lowered, False, optimize),
    ):
        state = feeds["x"].copy()
        assert_same_bits(run_into(opened, feeds | {"x": state}, state), expected)


def test_lowering_adds_no_copy_where_the_original_had_none():
    model = parse("(float[4, 4] x, int64[4] i) => (float[4, 4] y) { y = Gather<axis=1>(x, i) }")
    assert op_types(ascend_onnx.lower(ascend_onnx.convert(model).model)) == ["Gather"]
