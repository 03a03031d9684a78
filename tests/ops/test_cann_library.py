"""CANN's two-phase calls as C sees them. test_aclnn.py covers the checks and plans that Python shares."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_uint64, c_void_p

import ml_dtypes
import numpy as np
import pytest
from cann_library import (
    TYPE_NUMBERS,
    described,
    int_array,
    integers,
    library,
    malloc,
    message,
    plan,
    run,
    scalar,
    tensor,
)

from ascend_onnx import aclnn

ONE_HOT, FILL, FILL_IN_PLACE = CALLS = "aclnnOneHot", "aclnnIndexFillTensor", "aclnnInplaceIndexFillTensor"
MISSING, INVALID, RUNTIME_INVALID = 161001, 161002, 100000
FILL_TYPES = ["float16", ml_dtypes.bfloat16, "float32", "int32", "int64", "bool"]


@pytest.fixture
def acl():
    return library()


def matrix():
    return np.arange(1, 10, dtype=np.float32).reshape(3, 3)


def arguments(call, **changes):
    fill = {"dim": 0, "index": int_array([0, 2]), "value": scalar(np.zeros(1, "f"))}
    if call == ONE_HOT:
        values = {"onValue": tensor(np.ones(1, "f")), "offValue": tensor(np.zeros(1, "f"))}
        good = {"self": tensor(np.array([2, 0, 7])), "numClasses": 3, **values, "axis": -1, "out": tensor(matrix())}
    elif call == FILL:
        good = {"self": tensor(matrix()), **fill, "out": tensor(matrix())}
    else:
        good = {"selfRef": tensor(matrix()), **fill}
    return good | changes


def assert_fails(status, expected, words):
    text = message()
    assert status == expected and f"failed ({expected}): " in text and words in text, text


def test_one_hot_on_strided_views():
    indices, storage = np.int32([2, 9, 0, 9, 1, 9]), np.full((5, 8), -1, "f")
    run(ONE_HOT, arguments(ONE_HOT, self=tensor(indices[::2], indices), out=tensor(storage[1:4, 1:7:2].T, storage)))
    expected = np.full((5, 8), -1, "f")
    expected[1:4, 1:7:2] = np.eye(3)[[2, 0, 1]].T
    assert np.array_equal(storage, expected)


@pytest.mark.parametrize("dtype", FILL_TYPES)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_a_fill_in_place_touches_only_its_view(dtype, dim):
    def view_of(array):
        return array[1:, ::2, 2:].transpose(2, 0, 1)

    storage = np.zeros((4, 6, 7), dtype)
    expected = storage.copy()
    view_of(expected).swapaxes(0, dim)[[0, -1]] = 1
    changes = {"selfRef": tensor(view_of(storage), storage), "dim": dim, "index": int_array([0, -1])}
    run(FILL_IN_PLACE, arguments(FILL_IN_PLACE, **changes, value=scalar(np.ones(1, dtype))))
    assert storage.tobytes() == expected.tobytes()


def test_out_may_overlap_self():
    data = matrix()
    run(FILL, arguments(FILL, self=tensor(data), index=int_array([1]), out=tensor(data.T, data)))
    assert data.T.tolist() == [[1, 2, 3], [0, 0, 0], [7, 8, 9]]


def test_null_strides_and_storage_are_those_of_a_contiguous_tensor(acl):
    data = matrix()
    handle = acl.aclCreateTensor(integers([3, 3]), 2, 0, None, 0, 2, None, 0, data.ctypes.data)
    run(FILL_IN_PLACE, arguments(FILL_IN_PLACE, selfRef=handle))
    assert data.tolist() == [[0, 0, 0], [4, 5, 6], [0, 0, 0]]


def test_interleaved_axes_may_be_written_if_no_elements_meet():
    storage = np.ones(8, "f")
    run(FILL_IN_PLACE, arguments(FILL_IN_PLACE, selfRef=described(storage, "float32", [3, 2], [2, 3])))
    assert storage.tolist() == [0, 1, 1, 0, 0, 1, 1, 0]


NUMBERS = [0, -0.0, 1, -1, 2, 1.5, 0.1, 3e-8, 1e-40, 1e-46, 65519, 65520, 2**24 + 1, 2**31 - 1, 2**31, -(2**31)]
NUMBERS += [1 + 2**-8 + 2**-30, 2**63 - 1, 2**63, -(2**63), 3.39e38, 3.4e38, 1e39, np.inf, -np.inf, np.nan]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", FILL_TYPES)
def test_a_value_is_converted_as_in_python(acl, dtype):
    outcomes = set()
    for source in TYPE_NUMBERS:
        for value in (np.array([number]).astype(source) for number in NUMBERS):
            ours, expected = np.zeros(3, dtype), np.zeros(3, dtype)
            status, *planned = plan(FILL_IN_PLACE, arguments(FILL_IN_PLACE, selfRef=tensor(ours), value=scalar(value)))
            outcomes.add(status)
            try:
                in_python = aclnn.aclnnInplaceIndexFillTensorGetWorkspaceSize(expected, 0, [0, 2], value)
            except aclnn.AclnnError as error:
                assert_fails(status, error.status, "real number" if source == "complex64" else "cannot hold")
                continue
            aclnn.aclnnInplaceIndexFillTensor(None, *in_python, None)
            assert status == 0 and acl.aclnnInplaceIndexFillTensor(None, *planned, None) == 0, message()
            assert ours.tobytes() == expected.tobytes(), value
    assert outcomes == {0, INVALID}


@pytest.mark.parametrize("call", CALLS)
def test_a_null_argument_is_named(acl, call):
    given = arguments(call)
    for name in (name for name, each in given.items() if not isinstance(each, int)):
        assert_fails(plan(call, given | {name: None})[0], MISSING, f"{name} is missing")
    first_phase = getattr(acl, f"{call}GetWorkspaceSize")
    assert_fails(first_phase(*given.values(), None, byref(c_void_p())), MISSING, "workspaceSize is missing")
    assert_fails(first_phase(*given.values(), byref(c_uint64()), None), MISSING, "executor is missing")
    assert_fails(getattr(acl, call)(None, 0, None, None), MISSING, "executor is missing")


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"offset": 1}, INVALID, "which leave its storage of 9 elements"),
        ({"offset": 2**63 - 1}, INVALID, "which leave its storage"),
        ({"offset": -1}, INVALID, "offset -1, which must not be negative"),
        ({"strides": [4, 1]}, INVALID, "strides [4, 1] and offset 0, which leave"),
        ({"strides": [2**62, 2**62]}, INVALID, "which leave its storage"),
        ({"strides": [-3, 1], "offset": 6}, INVALID, "strides [-3, 1], and none may be negative"),
        ({"strides": [0, 1]}, INVALID, "several of its elements share memory"),
        ({"strides": [2, 1]}, INVALID, "several of its elements share memory"),
        ({"shape": [3, -3]}, INVALID, "none may be negative"),
        ({"shape": [2**32, 2**32]}, INVALID, "too many elements"),
        ({"shape": [3, 3, *[1] * 7]}, INVALID, "has rank 9, and the limit is 8"),
        ({"storage": [2**40, 2**40]}, INVALID, "too many elements"),
        ({"storage": [2**58]}, INVALID, "no memory is so large"),
        ({"dtype": "complex64"}, INVALID, "has type complex64"),
        ({"dtype": 999}, INVALID, "has type number 999"),
        ({"format": 29}, INVALID, "has format 29"),
        ({"data": None, "storage": [9]}, MISSING, "the data of selfRef is missing"),
    ],
)
def test_a_faulty_tensor_is_refused(changes, status, words):
    handle = described(**{"data": matrix(), "dtype": "float32", "shape": [3, 3]} | changes)
    assert_fails(plan(FILL_IN_PLACE, arguments(FILL_IN_PLACE, selfRef=handle))[0], status, words)


def test_device_memory_is_held_against_the_storage(acl):
    def planned_on(address):
        return plan(FILL_IN_PLACE, arguments(FILL_IN_PLACE, selfRef=described(address, "float32", [3, 3], storage=[9])))

    address = malloc(36)
    assert_fails(planned_on(address.value + 4)[0], INVALID, "a storage of 36 bytes, but its memory has 32")
    status, size, executor = planned_on(address)
    assert (status, acl.aclrtFree(address)) == (0, 0)
    assert_fails(acl.aclnnInplaceIndexFillTensor(None, size, executor, None), INVALID, "selfRef was freed")


def test_a_maker_that_fails_returns_null(acl):
    assert not acl.aclCreateScalar(None, 0) and "value is missing" in message()
    assert not acl.aclCreateIntArray(None, 1) and "value is missing" in message()
    assert not acl.aclCreateIntArray(integers([1]), 2**64 - 1) and "the limit is" in message()
    assert not acl.aclCreateTensor(None, 2, 0, None, 0, 2, None, 0, None) and "viewDims is missing" in message()
    assert acl.aclCreateIntArray(None, 0)


def test_a_refused_workspace_leaves_the_executor(acl):
    out = np.full((3, 3), 5, "f")
    status, size, executor = plan(ONE_HOT, arguments(ONE_HOT, out=tensor(out.T, out)))
    enough, short = malloc(size), malloc(size - 1)
    for workspace, claimed, expected, words in [
        (None, size, MISSING, "workspace is missing"),
        (enough, size - 1, INVALID, f"but the call needs {size} bytes"),
        (short, size, INVALID, f"workspace has {size - 1} bytes"),
        (enough, 2**64 - 1, INVALID, "no memory is so large"),
        (out.ctypes.data, size, INVALID, "overlaps one of the call's tensors"),
    ]:
        assert_fails(acl.aclnnOneHot(workspace, claimed, executor, None), expected, words)
    assert_fails(acl.aclnnIndexFillTensor(enough, size, executor, None), INVALID, "planned for aclnnOneHot")
    assert (out == 5).all()
    assert (status, acl.aclnnOneHot(enough, size, executor, None)) == (0, 0)
    assert out.T.tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]


def test_an_executor_runs_once_unless_repeatable(acl):
    _, size, executor = plan(FILL, arguments(FILL))
    assert acl.aclnnIndexFillTensor(None, size, executor, None) == 0
    assert_fails(acl.aclnnIndexFillTensor(None, size, executor, None), INVALID, "has already run")
    assert_fails(acl.aclSetAclOpExecutorRepeatable(executor), INVALID, "has already run")

    data = matrix()
    given = arguments(FILL_IN_PLACE, selfRef=tensor(data))
    _, size, executor = plan(FILL_IN_PLACE, given)
    assert acl.aclSetAclOpExecutorRepeatable(executor) == 0
    assert acl.aclDestroyTensor(given["selfRef"]) == acl.aclDestroyIntArray(given["index"]) == 0
    for step in (1, 2):
        data[:] = step
        assert acl.aclnnInplaceIndexFillTensor(None, size, executor, None) == 0
        assert data[:, 0].tolist() == [0, step, 0]
    assert acl.aclDestroyAclOpExecutor(executor) == 0
    assert_fails(acl.aclDestroyAclOpExecutor(executor), INVALID, "was destroyed")
    assert_fails(acl.aclDestroyAclOpExecutor(None), 561103, "executor is missing")


def test_a_handle_that_is_gone_or_of_another_kind_is_refused(acl):
    given = arguments(FILL)
    assert_fails(plan(FILL, given | {"out": given["value"]})[0], INVALID, "out was destroyed, or never created")
    assert acl.aclDestroyScalar(given["value"]) == acl.aclDestroyScalar(None) == 0
    assert_fails(acl.aclDestroyScalar(given["value"]), INVALID, "scalar was destroyed")
    assert_fails(plan(FILL, given)[0], INVALID, "value was destroyed")


def test_devices_and_streams(acl):
    assert acl.aclInit(None) == 0
    assert_fails(acl.aclInit(None), 100002, "called already")
    assert (acl.aclFinalize(), acl.aclInit(b"acl.json"), acl.aclFinalize()) == (0, 0, 0)
    assert_fails(acl.aclrtSetDevice(-1), RUNTIME_INVALID, "deviceId is -1")
    assert_fails(acl.aclrtCreateStream(None), RUNTIME_INVALID, "stream is missing")
    stream = c_void_p()
    assert acl.aclrtCreateStream(byref(stream)) == acl.aclrtSynchronizeStream(stream) == 0
    assert acl.aclrtDestroyStream(stream) == acl.aclrtSynchronizeStream(None) == 0
    assert_fails(acl.aclrtSynchronizeStream(stream), RUNTIME_INVALID, "stream was destroyed")
    assert_fails(acl.aclnnIndexFillTensor(None, *plan(FILL, arguments(FILL))[1:], stream), INVALID, "stream was")


def test_memory(acl):
    address, host = malloc(8), np.arange(16, dtype=np.uint8)
    source = host.ctypes.data
    assert_fails(acl.aclrtMalloc(byref(c_void_p()), 0, 0), RUNTIME_INVALID, "size must be above 0")
    assert_fails(acl.aclrtMalloc(byref(c_void_p()), 2**64 - 1, 0), 200000, "there is no memory")
    assert_fails(acl.aclrtMalloc(None, 8, 0), RUNTIME_INVALID, "devPtr is missing")
    assert_fails(acl.aclrtMemcpy(address, 4, source, 8, 1), RUNTIME_INVALID, "count is 8, but destMax is 4")
    assert_fails(acl.aclrtMemcpy(address, 16, source, 16, 1), RUNTIME_INVALID, "count is 16, but dst has 8 bytes")
    assert_fails(acl.aclrtMemcpy(source, 16, address, 16, 2), RUNTIME_INVALID, "count is 16, but src has 8 bytes")
    assert_fails(acl.aclrtMemcpy(address, 8, None, 8, 1), RUNTIME_INVALID, "src is missing")
    assert_fails(acl.aclrtMemcpy(address, 8, source, 8, 77), RUNTIME_INVALID, "kind 77 is outside")
    assert acl.aclrtMemcpy(address, 8, source, 8, 1) == acl.aclrtMemcpy(source + 8, 8, address, 8, 2) == 0
    assert host.tolist() == 2 * list(range(8))
    assert acl.aclrtFree(address) == 0
    assert_fails(acl.aclrtFree(address), RUNTIME_INVALID, "already freed")


def test_a_message_is_given_once_and_to_its_own_thread(acl):
    acl.aclrtSetDevice(-1)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(message).result() is None
    assert message() == "aclrtSetDevice failed (100000): deviceId is -1, and must not be negative"
    assert message() is None
