"""CANN's two-phase calls."""

import pickle
import threading

import numpy as np
import pytest
from array_layouts import placed, plain, views
from hypothesis import given
from hypothesis import strategies as st
from op_cases import TYPES, Case, assert_same_bits, cases

from ascend_onnx import aclnn
from ascend_onnx.aclnn import AclnnError, Stream, aclSetAclOpExecutorRepeatable

E = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
ONE_HOT, FILL, FILL_IN_PLACE = "aclnnOneHot", "aclnnIndexFillTensor", "aclnnInplaceIndexFillTensor"
ONE_HOT_TYPES = [dtype for dtype in TYPES if dtype.name in ("float16", "float32", "int32", "int64")]
FILL_TYPES = ONE_HOT_TYPES + [dtype for dtype in TYPES if dtype.name in ("bfloat16", "bool")]


def arguments(call, **changes):
    if call == ONE_HOT:
        values = {"onValue": np.float32([5, 6]), "offValue": np.float32([[-1], [-2]])}
        good = {"self": np.array([2, -1]), "numClasses": 3, **values, "axis": -1, "out": np.zeros((2, 3), "f")}
    elif call == FILL:
        good = {"self": np.float32(E), "dim": 0, "index": [0, 2], "value": 0, "out": np.zeros((3, 3), "f")}
    else:
        good = {"selfRef": np.float32(E), "dim": 0, "index": [0, 2], "value": 0}
    return good | changes


def plan(call, given):
    return getattr(aclnn, f"{call}GetWorkspaceSize")(*given.values())


def run(call, given):
    size, executor = plan(call, given)
    # An odd address, and no byte to spare.
    workspace = memoryview(bytearray(size + 1))[1:] if size else None
    assert getattr(aclnn, call)(workspace, size, executor, None) == 0
    return given.get("out", given.get("selfRef"))


def fails(status, words=""):
    return pytest.raises(AclnnError, match=words or None, check=lambda error: error.status == status)


def test_one_hot_takes_the_first_values():
    assert run(ONE_HOT, arguments(ONE_HOT)).tolist() == [[-1, -1, 5], [-1, -1, -1]]


def test_one_hot_of_nothing():
    assert run(ONE_HOT, arguments(ONE_HOT, numClasses=0, out=np.zeros((2, 0), "f"))).shape == (2, 0)
    assert run(ONE_HOT, arguments(ONE_HOT, self=np.zeros(0, int), out=np.zeros((0, 3), "f"))).shape == (0, 3)


@pytest.mark.parametrize("call", [FILL, FILL_IN_PLACE])
def test_index_fill_examples(call):
    assert run(call, arguments(call)).tolist() == [[0, 0, 0], [4, 5, 6], [0, 0, 0]]
    assert run(call, arguments(call, dim=1)).tolist() == [[0, 2, 0], [0, 5, 0], [0, 8, 0]]
    assert run(call, arguments(call, index=[])).tolist() == E


@given(data=st.data())
def test_one_hot_in_any_layout(data):
    case = data.draw(cases("OneHot", data.draw(st.sampled_from(ONE_HOT_TYPES))))
    indices, classes, on, off = (data.draw(views(each)) for each in case.inputs)
    classes, axis = max(int(classes), indices.size == 0), case.attributes["axis"]
    expected = Case(
        "OneHot", [plain(indices), np.array(int(classes)), plain(on), plain(off)], {"axis": axis}
    ).reference()
    out = data.draw(placed(np.zeros_like(expected)))
    changes = {"numClasses": int(classes), "onValue": on, "offValue": off, "axis": axis, "out": out.view}
    assert_same_bits(plain(run(ONE_HOT, arguments(ONE_HOT, self=indices, **changes))), expected)
    out.assert_only_the_view_changed()


@pytest.mark.parametrize("call", [FILL, FILL_IN_PLACE])
@given(data=st.data())
def test_index_fill_in_any_layout(call, data):
    case = data.draw(cases("IndexFill", data.draw(st.sampled_from(FILL_TYPES))))
    contents, index, value = case.inputs
    target = data.draw(placed(contents if call == FILL_IN_PLACE else np.zeros_like(contents)))
    tensors = {"selfRef": target.view}
    if call == FILL:
        tensors = {"self": data.draw(placed(contents)).view, "out": target.view}
    given = arguments(call, dim=case.attributes["dim"], index=index.reshape(-1).tolist(), value=value, **tensors)
    try:
        expected = case.reference()
    except IndexError:
        with fails(161002, "out of range"):
            plan(call, given)
        target.assert_untouched()
    else:
        assert_same_bits(plain(run(call, given)), expected)
        target.assert_only_the_view_changed()


@pytest.mark.parametrize("out_of", [lambda x: x, np.transpose, np.flipud])
@pytest.mark.parametrize("order", "CF")
def test_out_may_overlap_self(out_of, order):
    data = np.array(E, "f", order=order)
    assert run(FILL, arguments(FILL, self=data, index=[0], out=out_of(data))).tolist() == [[0, 0, 0], *E[1:]]


@pytest.mark.parametrize(
    ("call", "name"), [(call, name) for call in (ONE_HOT, FILL, FILL_IN_PLACE) for name in arguments(call)]
)
def test_missing_argument(call, name):
    with fails(161001, f"{name} is missing"):
        plan(call, arguments(call, **{name: None}))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_only_canns_types_pass(dtype):
    values = {name: np.zeros(1, dtype) for name in ("onValue", "offValue")}
    for call, changes, allowed in [
        (ONE_HOT, {**values, "out": np.ones((2, 3), dtype)}, ONE_HOT_TYPES),
        (ONE_HOT, {"self": np.zeros(2, dtype)}, [np.int32, np.int64]),
        (FILL, {"self": np.ones((3, 3), dtype), "out": np.ones((3, 3), dtype)}, FILL_TYPES),
        (FILL_IN_PLACE, {"selfRef": np.ones((3, 3), dtype)}, FILL_TYPES),
    ]:
        if dtype in allowed:
            assert run(call, arguments(call, **changes))[0, 2] == (-1 if "self" in changes and call == ONE_HOT else 0)
        else:
            with fails(161002, f"has type {dtype}"):
                plan(call, arguments(call, **changes))


def ones(rank, dtype="f"):
    return np.ones((1,) * rank, dtype)


INVALID = [
    (ONE_HOT, "numClasses is -1", {"numClasses": -1}),
    (ONE_HOT, "numClasses must be an integer", {"numClasses": 3.0}),
    (ONE_HOT, "self is empty", {"self": np.zeros(0, int), "numClasses": 0, "out": np.zeros((0, 0), "f")}),
    (ONE_HOT, "axis -2", {"axis": -2}),
    (ONE_HOT, "axis 2", {"axis": 2}),
    (ONE_HOT, "onValue is empty", {"onValue": np.float32([])}),
    (ONE_HOT, "offValue has type float16", {"offValue": np.float16([0])}),
    (ONE_HOT, "offValue has rank 9", {"offValue": ones(9)}),
    (ONE_HOT, "out has type", {"out": np.zeros((2, 3), "i")}),
    (ONE_HOT, "out has shape", {"out": np.zeros((3, 2), "f")}),
    (ONE_HOT, "out has rank 9", {"self": ones(8, int), "numClasses": 1, "out": ones(9)}),
    (ONE_HOT, "read-only", {"out": np.broadcast_to(np.float32(0), (2, 3))}),
    (FILL, "self has rank 9", {"self": ones(9), "index": [0], "out": ones(9)}),
    (FILL, "out has type", {"out": np.zeros((3, 3), "e")}),
    (FILL, "out has shape", {"out": np.zeros(9, "f")}),
    (FILL_IN_PLACE, "selfRef has rank 9", {"selfRef": ones(9), "index": [0]}),
    (FILL_IN_PLACE, "read-only", {"selfRef": np.broadcast_to(np.float32(0), (3, 3))}),
    (FILL_IN_PLACE, "must be an array", {"selfRef": E}),
    *[
        (call, words, changes)
        for call in (FILL, FILL_IN_PLACE)
        for words, changes in [
            ("dim 2", {"dim": 2}),
            ("dim -3", {"dim": -3}),
            ("index 3", {"index": [0, 3]}),
            ("index -4", {"index": [-4]}),
            ("rank 0 or 1", {"index": [[0]]}),
            ("integer", {"index": [0.0]}),
            ("cannot hold", {"value": 1e39}),
            ("one element", {"value": [1, 2]}),
        ]
    ],
]


@pytest.mark.parametrize(("call", "words", "changes"), INVALID, ids=[f"{call}: {words}" for call, words, _ in INVALID])
def test_invalid_argument(call, words, changes):
    with fails(161002, words):
        plan(call, arguments(call, **changes))


def test_rank_8_is_allowed():
    assert run(FILL, arguments(FILL, self=ones(8), index=[0], out=ones(8))).item() == 0
    assert run(ONE_HOT, arguments(ONE_HOT, self=ones(7, int), numClasses=1, out=ones(8))).item() == -1


def test_tensors_are_read_in_the_second_phase():
    given = arguments(ONE_HOT, self=np.array([9, 9, 9])[::2])
    size, executor = plan(ONE_HOT, given)
    assert not given["out"].any()
    given["self"][:], given["onValue"][0], given["offValue"][0] = [0, 1], 3, 4
    aclnn.aclnnOneHot(bytearray(size), size, executor, None)
    assert given["out"].tolist() == [[3, 4, 4], [4, 3, 4]]


@pytest.mark.parametrize("index", [[1], np.array([1])], ids=["list", "array"])
def test_index_and_value_are_copied_in_the_first_phase(index):
    given = arguments(FILL, index=index, value=np.float32([-1]))
    size, executor = plan(FILL, given)
    index[0], given["value"][0], given["self"][0] = 99, 99, 0
    aclnn.aclnnIndexFillTensor(None, size, executor, None)
    assert given["out"].tolist() == [[0, 0, 0], [-1, -1, -1], [7, 8, 9]]


@pytest.mark.parametrize("call", [ONE_HOT, FILL, FILL_IN_PLACE])
def test_dense_tensors_need_no_workspace(call):
    assert plan(call, arguments(call))[0] == 0


def test_second_phase_checks():
    base = np.zeros((3, 8), "f")
    given = arguments(ONE_HOT, out=base[:, :2].T)
    size, executor = plan(ONE_HOT, given)
    workspace = np.zeros(size, np.uint8)
    assert size >= given["out"].nbytes
    for status, words, launch in [
        (161001, "executor is missing", (workspace, size, None, None)),
        (161001, "workspace is missing", (None, size, executor, None)),
        (161001, "workspaceSize is missing", (workspace, None, executor, None)),
        (161002, "needs", (None, 0, executor, None)),
        (161002, "needs", (workspace, size - 1, executor, None)),
        (161002, "workspace has", (workspace[1:], size, executor, None)),
        (161002, "read-only", (bytes(size), size, executor, None)),
        (161002, "contiguous", (np.zeros(2 * size)[::2], size, executor, None)),
        (161002, "writable buffer", ([0] * size, size, executor, None)),
        (161002, "overlaps", (base, size, executor, None)),
        (161002, "first phase", (workspace, size, "executor", None)),
        (161002, "planned for aclnnIndexFillTensor", (workspace, size, plan(FILL, arguments(FILL))[1], None)),
        (161002, "stream", (workspace, size, executor, 0)),
    ]:
        with fails(status, words):
            aclnn.aclnnOneHot(*launch)
    assert not base.any()
    assert aclnn.aclnnOneHot(workspace, size, executor, None) == 0
    assert given["out"].tolist() == [[-1, -1, 5], [-1, -1, -1]]
    assert workspace.any()


def test_an_executor_runs_once():
    size, executor = plan(FILL, arguments(FILL))
    aclnn.aclnnIndexFillTensor(None, size, executor, None)
    with fails(161002, "already run"):
        aclnn.aclnnIndexFillTensor(None, size, executor, None)
    with fails(161002, "already run"):
        aclSetAclOpExecutorRepeatable(executor)
    with fails(161001):
        aclSetAclOpExecutorRepeatable(None)


def test_a_repeatable_executor_sees_new_data():
    given = arguments(FILL)
    size, executor = plan(FILL, given)
    assert aclSetAclOpExecutorRepeatable(executor) == 0
    for number in range(3):
        given["self"][:] = number
        aclnn.aclnnIndexFillTensor(None, size, executor, None)
        assert given["out"][:, 0].tolist() == [0, number, 0]


def test_a_stream_runs_in_order_in_the_background():
    data, stream, gate = np.zeros(20, np.int32), Stream(), threading.Event()
    stream._worker.submit(gate.wait, 30)  # stands for a long call
    for start in range(20):
        planned = aclnn.aclnnInplaceIndexFillTensorGetWorkspaceSize(data, 0, range(start, 20), start + 1)
        assert aclnn.aclnnInplaceIndexFillTensor(None, *planned, stream) == 0
    assert not data.any()
    gate.set()
    stream.synchronize()
    assert data.tolist() == list(range(1, 21))


def test_synchronize_raises_the_first_failure_once():
    stream = Stream()
    calls = [(call, arguments(call)) for call in (FILL_IN_PLACE, FILL, ONE_HOT)]
    plans = [plan(*each) for each in calls]
    calls[0][1]["selfRef"].flags.writeable = calls[1][1]["out"].flags.writeable = False
    for (call, _), planned in zip(calls, plans, strict=True):
        getattr(aclnn, call)(None, *planned, stream)
    with fails(161002, "selfRef is read-only"):
        stream.synchronize()
    stream.synchronize()
    assert calls[2][1]["out"][0, 2] == 5


def test_errors_cross_processes():
    error = pickle.loads(pickle.dumps(AclnnError(161001, "out is missing")))
    assert (error.status, str(error)) == (161001, "ACLNN_ERR_PARAM_NULLPTR (161001): out is missing")
