"""The array calls: examples, layouts, overlap and errors."""

import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from array_layouts import placed, plain, views
from hypothesis import given
from hypothesis import strategies as st
from model_tools import examples
from op_cases import TYPES, assert_same_bits, cases, types_of

from ascend_onnx import gather, index_copy, index_fill, index_fill_, index_reduce, one_hot
from ascend_onnx.ops.element_types import BFLOAT16

E = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
CALLS = ["OneHot", "GatherV2", "IndexFill", "IndexCopy", "IndexReduce"]


def expressible(case):
    """The case with the attributes that an array call cannot set at their defaults."""
    if case.op == "OneHot":
        return replace(case, attributes={"axis": case.attributes["axis"]})
    if case.op == "GatherV2":
        params, indices = case.inputs
        batch_dims = case.attributes["batch_dims"] + (indices.ndim if case.attributes["batch_dims"] < 0 else 0)
        indices = np.broadcast_to(indices, params.shape[:batch_dims] + indices.shape[batch_dims:]).copy()
        attributes = {name: case.attributes[name] for name in ("axis", "batch_dims", "strict")}
        return replace(case, inputs=[params, indices], attributes=attributes)
    return replace(case, attributes={name: each for name, each in case.attributes.items() if name != "spelling"})


def call(case, inputs, **options):
    attributes = case.attributes
    if case.op == "OneHot":
        return one_hot(*inputs, attributes["axis"], **options)
    if case.op == "GatherV2":
        mode = None if attributes["strict"] else "support_out_of_bound_index"
        return gather(*inputs, attributes["axis"], attributes["batch_dims"], mode, **options)
    function = {"IndexFill": index_fill, "IndexCopy": index_copy, "IndexReduce": index_reduce}[case.op]
    data, index, updates = inputs
    return function(
        data, index=index, **{"value" if case.op == "IndexFill" else "source": updates}, **attributes, **options
    )


def draw_case(data, op):
    case = expressible(data.draw(cases(op, data.draw(st.sampled_from(types_of(op))))))
    inputs = [data.draw(views(each)) for each in case.inputs]
    return replace(case, inputs=[plain(each) for each in inputs]), inputs


def reference_or_none(case):
    try:
        with np.errstate(all="ignore"):
            return case.reference()
    except IndexError:
        return None


@pytest.mark.parametrize("op", CALLS)
@examples(120)
@given(data=st.data())
def test_any_layout_gives_the_reference(op, data):
    case, inputs = draw_case(data, op)
    if (expected := reference_or_none(case)) is None:
        with pytest.raises(IndexError, match="out of range"):
            call(case, inputs)
    else:
        result = call(case, inputs)
        assert_same_bits(result, expected)
        assert result.flags.writeable and not any(np.shares_memory(result, each) for each in inputs)
        out = data.draw(placed(np.zeros_like(expected)))
        assert call(case, inputs, out=out.view) is out.view
        assert_same_bits(plain(out.view), expected)
        out.assert_only_the_view_changed()
    for view, contents in zip(inputs, case.inputs, strict=True):
        assert_same_bits(plain(view), contents)


@pytest.mark.parametrize("op", ["IndexFill", "IndexCopy", "IndexReduce", "in place"])
@examples(80)
@given(data=st.data())
def test_writing_over_data_in_any_layout(op, data):
    case, (_, index, updates) = draw_case(data, "IndexFill" if op == "in place" else op)
    target = data.draw(placed(case.inputs[0]))

    def write():
        if op == "in place":
            return index_fill_(target.view, case.attributes["dim"], index, updates)
        return call(case, [target.view, index, updates], out=target.view)

    if (expected := reference_or_none(case)) is None:
        with pytest.raises(IndexError):
            write()
        target.assert_untouched()
    else:
        assert write() is target.view
        assert_same_bits(plain(target.view), expected)
        target.assert_only_the_view_changed()


def test_one_hot_rules():
    assert_same_bits(one_hot([0, 2, -1, 3], 3), np.float32([[1, 0, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0]]))
    assert one_hot([1, 5], 3, 7, -2, axis=0).tolist() == [[-2, -2], [7, -2], [-2, -2]]
    assert one_hot(1, 3).tolist() == [0, 1, 0]
    assert one_hot([1, 2], 0).shape == (2, 0)
    assert one_hot([], 4).shape == (0, 4)
    assert_same_bits(one_hot([0], 2, 1, -0.0), np.float32([[1, -0.0]]))


def test_one_hot_type_is_dtype_then_out_then_on_value():
    assert one_hot([0], 1, np.int8(1), dtype="uint16").dtype == np.uint16
    assert one_hot([0], 1, np.int8(1), out=np.empty((1, 1), BFLOAT16)).dtype == BFLOAT16
    assert one_hot([0], 1, np.int8(1)).dtype == np.int8
    assert one_hot([0], 1, np.float64(1)).dtype == np.float64
    assert one_hot([0], 1, True, np.int8(0)).dtype == np.float32


def test_one_hot_clears_out():
    assert one_hot([1], 3, out=np.full((1, 3), 9)).tolist() == [[0, 1, 0]]


def test_gather_rules():
    assert gather(E, [2, 0]).tolist() == [[7, 8, 9], [1, 2, 3]]
    assert gather(E, [2, 0], 1).tolist() == [[3, 1], [6, 4], [9, 7]]
    for axis, batch_dims in [(1, 1), (None, 1), (None, -1), (-1, -1)]:
        assert gather(E, [[1], [2], [0]], axis, batch_dims).tolist() == [[2], [6], [7]]
    assert gather(E, [-1, 3, -4]).tolist() == [[7, 8, 9], [0, 0, 0], [0, 0, 0]]
    assert gather(E, 1).tolist() == [4, 5, 6]
    assert gather(E, [[], []]).shape == (2, 0, 3)


@pytest.mark.parametrize("fill", [index_fill, index_fill_])
def test_index_fill_rules(fill):
    assert fill(np.array(E), 0, [0, 2], 0).tolist() == [[0, 0, 0], [4, 5, 6], [0, 0, 0]]
    assert fill(np.array(E), 1, [0, 2], 0).tolist() == [[0, 2, 0], [0, 5, 0], [0, 8, 0]]
    assert fill(np.array(E), -1, [-1, 2, 2], 0).tolist() == [[1, 2, 0], [4, 5, 0], [7, 8, 0]]
    assert fill(np.array(E), 0, 1, 0).tolist() == [[1, 2, 3], [0, 0, 0], [7, 8, 9]]
    assert fill(np.array(E), 0, [], 0).tolist() == E
    assert fill(np.array(5), -1, [0], 7).tolist() == 7


def test_scatters_apply_updates_in_order():
    assert index_copy([1, 2, 3], 0, [0, -3, 2], [7, 8, 9]).tolist() == [8, 2, 9]
    for reduction, first in {"add": 9, "mul": 24, "max": 4, "min": 2}.items():
        assert index_reduce([2, 5], 0, [0, 0], [3, 4], reduction).tolist() == [first, 5]
    assert index_reduce(np.float32([0]), 0, [0, 0, 0], [1e8, 1, -1e8]).tolist() == [0]
    assert index_copy(np.uint64([0, 0]), 0, [0, 1], [2**64 - 1, 1.0]).tolist() == [2**64 - 1, 1]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">u8", "q"])
def test_every_integer_type_indexes(dtype):
    index = np.array([2, 0], dtype)
    assert gather([5, 6, 7], index).tolist() == [7, 5]
    assert one_hot(index, 3).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert index_fill([5, 6, 7], 0, index, 0).tolist() == [0, 6, 0]
    assert index_reduce([5, 6, 7], 0, index, [1, 2]).tolist() == [7, 6, 8]


@pytest.mark.parametrize(
    "index",
    [[2**64 - 1, 1], [2**63, -2], [10**30, 1], [-(10**30), 1], np.uint64([2**64 - 1, 1]), np.uint32([2**32 - 1, 1])],
    ids=str,
)
def test_huge_indices_do_not_wrap(index):
    assert gather([5, 6, 7], index).tolist() == [0, 6]
    assert not one_hot(index, 3)[0].any()
    with pytest.raises(IndexError, match=str(index[0])):
        gather([5, 6, 7], index, impl_mode=None)
    with pytest.raises(IndexError, match=str(index[0])):
        index_fill([5, 6, 7], 0, index, 0)


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [
        ("float32", 0.1, np.float32(0.1)),
        ("float16", 65519, 65504),
        ("float16", -np.inf, -np.inf),
        ("float16", 1e-30, 0),
        ("float64", 10**300, 1e300),
        (BFLOAT16, np.nan, np.nan),
        (BFLOAT16, 257, 256),
        ("int8", -128.0, -128),
        ("int8", BFLOAT16.type(3), 3),
        ("int64", np.longdouble(4), 4),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("bool", 1.0, True),
        ("int32", np.True_, 1),
        ("int32", [[7]], 7),
    ],
)
def test_values_that_fit(dtype, value, stored):
    assert_same_bits(index_fill(np.ones(1, dtype), 0, 0, value), np.array([stored], dtype))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float16", 65520),
        ("float32", -1e39),
        (BFLOAT16, 3.4e38),
        ("float64", 2**1024),
        ("float64", 10**400),
        ("int32", 1.5),
        ("int32", np.nan),
        ("int32", np.inf),
        ("int8", np.int64(128)),
        ("int64", 2.0**63),
        ("uint8", -1),
        ("bool", 2),
        ("bool", 0.5),
    ],
    ids=lambda each: str(each)[:12],
)
def test_values_that_do_not_fit(dtype, value):
    data = np.zeros(1, dtype)
    for attempt in (
        lambda: index_fill_(data, 0, 0, value),
        lambda: index_copy(data, 0, [0], [value], out=data),
        lambda: one_hot(0, 1, value, out=data),
        lambda: one_hot(0, 1, 1, value, out=data),
    ):
        with pytest.raises(ValueError, match="cannot hold"):
            attempt()
    assert not data.any()


def windows():
    return np.lib.stride_tricks.sliding_window_view(np.zeros(4, int), 2, writeable=True)


ERRORS = [
    (ValueError, "num_classes is -1", lambda: one_hot([0], -1)),
    (TypeError, "num_classes must be an integer", lambda: one_hot([0], 2.0)),
    (ValueError, "axis -2", lambda: one_hot([[0]], 2, axis=-2)),
    (ValueError, "axis 2", lambda: one_hot([0], 2, axis=2)),
    (ValueError, "on_value must hold one element", lambda: one_hot([0], 2, [1, 2])),
    (TypeError, "complex64", lambda: one_hot([0], 2, dtype="complex64")),
    (TypeError, "out has type", lambda: one_hot([0], 2, dtype="int8", out=np.empty((1, 2)))),
    (TypeError, "indices must be an integer, not float", lambda: one_hot([1.0], 2)),
    (TypeError, "indices must be an integer, not bool", lambda: gather(E, [True, False])),
    (TypeError, "indices must be an integer, not NoneType", lambda: gather(E, None)),
    (TypeError, "indices must hold integers", lambda: gather(E, np.ones(2))),
    (TypeError, "index must hold integers", lambda: index_fill(E, 0, np.ones(3, bool), 0)),
    (TypeError, "params has type", lambda: gather(["a"], [0])),
    (TypeError, "masked", lambda: gather(np.ma.array([1]), [0])),
    (ValueError, "params is not an array", lambda: gather([[1], [2, 3]], [0])),
    (ValueError, "axis 0", lambda: gather(5, [0])),
    (ValueError, "axis -3", lambda: gather(E, [0], -3)),
    (ValueError, "batch_dims 2", lambda: gather(E, [0], 1, 2)),
    (ValueError, "comes before", lambda: gather(E, [[0]] * 3, 0, 1)),
    (ValueError, "differ", lambda: gather(E, [[0]], 1, 1)),
    (ValueError, "impl_mode", lambda: gather(E, [0], impl_mode="fast")),
    (IndexError, "index 3", lambda: gather(E, [3], impl_mode=None)),
    (ValueError, "out has shape", lambda: gather(E, [0], out=np.empty(3, int))),
    (TypeError, "out is written to", lambda: gather(E, 0, out=[0, 0, 0])),
    (ValueError, "out is read-only", lambda: gather(E, 0, out=np.frombuffer(bytes(24), int))),
    (ValueError, "data is read-only", lambda: index_fill_(np.broadcast_to(0, 3), 0, 0, 1)),
    (ValueError, "share memory", lambda: index_fill_(windows(), 0, 0, 1)),
    (TypeError, "data is written to", lambda: index_fill_(E, 0, 0, 1)),
    (ValueError, "dim 2", lambda: index_fill(E, 2, [0], 0)),
    (ValueError, "is outside", lambda: index_fill(E, 2**70, [0], 0)),
    (TypeError, "dim must be an integer", lambda: index_fill(E, True, [0], 0)),
    (ValueError, "rank 0 or 1", lambda: index_fill(E, 0, [[0]], 0)),
    (IndexError, "index -4", lambda: index_fill(E, 0, [-4], 0)),
    (IndexError, "index 0", lambda: index_fill(np.empty((0, 2)), 0, [0], 0)),
    (TypeError, "value must be a real number", lambda: index_fill(E, 0, [0], "1")),
    (TypeError, "value must be a real number", lambda: index_fill(E, 0, [0], 1j)),
    (ValueError, "source has shape", lambda: index_copy(E, 0, [0], [1, 2, 3])),
    (TypeError, "source has type", lambda: index_copy(E, 0, [0], np.ones((1, 3)))),
    (ValueError, "reduction", lambda: index_reduce([1], 0, [0], [1], "mean")),
    (TypeError, "bool", lambda: index_reduce([True], 0, [0], [True], "max")),
    (TypeError, "float16", lambda: index_reduce(np.float16([1]), 0, [0], [1])),
]


@pytest.mark.parametrize(("kind", "words", "attempt"), ERRORS, ids=[words for _, words, _ in ERRORS])
def test_errors_name_their_cause(kind, words, attempt):
    with pytest.raises(kind, match=words):
        attempt()


def test_interleaved_axes_that_share_nothing_are_writable():
    base = np.zeros(8, np.int8)
    index_fill_(np.lib.stride_tricks.as_strided(base, (2, 3), (3, 2)), 0, 1, 1)
    assert base.tolist() == [0, 0, 0, 1, 0, 1, 0, 1]


@pytest.mark.parametrize("step", [1, 2])
def test_a_failed_gather_has_written_nothing(step):
    base = np.full(2000 * step, 7)
    with pytest.raises(IndexError):
        gather([1, 2], [0] * 1999 + [2], impl_mode=None, out=base[::step])
    assert (base == 7).all()


@pytest.mark.parametrize("window", [np.s_[:16], np.s_[3:19], np.s_[15::-1], np.s_[::2]], ids=str)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda square, row, **out: one_hot(row, 4, square[1, 1:2], square[2, 2:3], **out),
        lambda square, row, **out: gather(square, row, 1, **out),
        lambda square, row, **out: index_fill(square, 0, row[:2], square[3, 3:], **out),
        lambda square, row, **out: index_copy(square, 0, row, square, **out),
        lambda square, row, **out: index_reduce(square.T, 1, row, square, **out),
    ],
    ids=CALLS,
)
def test_out_may_overlap_the_inputs(function, transposed, window):
    base = np.random.default_rng(1).integers(0, 4, 32)
    square, row, out = base[:16].reshape(4, 4), base[4:8], base[window].reshape(4, 4)
    expected = function(square.copy(), row.copy())
    assert_same_bits(function(square, row, out=out.T if transposed else out), expected)


def test_index_and_value_may_be_views_of_the_data():
    data = np.array([1, 2, 0, 9])
    assert index_fill_(data, 0, data[:3], data[3:]).tolist() == [9, 9, 9, 9]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_few_slices_of_a_long_view(dtype):
    params = np.arange(240).reshape(2, 40, 3).astype(dtype)[:, ::-2]
    for indices, batch_dims in [([3, -1, 20, -21], 0), ([[0, 25], [-20, 19]], 1), (4, 0)]:
        assert_same_bits(gather(params, indices, 1, batch_dims), gather(params.copy(), indices, 1, batch_dims))
    with pytest.raises(IndexError, match=r"index 20 is out of range \[-20, 20\)"):
        gather(params, [20], 1, impl_mode=None)


@pytest.mark.parametrize("view", [np.transpose, lambda x: x[::2], lambda x: np.broadcast_to(x[0], x.shape)])
def test_large_views_are_not_copied(view):
    data = view(np.ones((1000, 1000), np.float32))
    tracemalloc.start()
    try:
        gather(data, [1, 2])
        if data.flags.writeable:
            index_fill_(data, 1, [1, 2], 0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.nbytes / 10


class Foreign:
    """A tensor of some other library, which offers DLPack and nothing else."""

    def __init__(self, array, device=1):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: (device, 0)


def test_dlpack():
    array = np.array(E)
    assert gather(Foreign(array.T), Foreign(np.array([1]))).tolist() == [[2, 5, 8]]
    index_fill_(Foreign(array), 0, [0, 1], 0)
    assert array.tolist() == [[0, 0, 0], [0, 0, 0], [7, 8, 9]]
    with pytest.raises(ValueError, match="must be on the CPU"):
        gather(Foreign(array, device=2), [0])


def test_a_write_never_goes_to_a_copy():
    tensor = Foreign(array := np.array(E))

    def export_a_copy(copy=None, **options):
        if copy is False:
            raise BufferError("only a copy can be exported")
        return array.__dlpack__(copy=True, **options)

    tensor.__dlpack__ = export_a_copy
    assert gather(tensor, 0).tolist() == [1, 2, 3]
    with pytest.raises(TypeError, match="only a copy"):
        index_fill_(tensor, 0, [0], 0)


def test_threads_keep_their_own_errors():
    def message(index):
        with pytest.raises(IndexError) as caught:
            index_fill(E, 0, index, 0)
        return str(caught.value)

    with ThreadPoolExecutor(4) as pool:
        messages = list(pool.map(message, range(3, 200)))
    assert messages == [f"index {index} is out of range [-3, 3)" for index in range(3, 200)]


def test_array_calls_load_no_framework():
    script = (
        "import sys, ascend_onnx, ascend_onnx.aclnn\n"
        "print(ascend_onnx.gather([1, 2], [1]), sorted({'onnx', 'onnxruntime', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[2] []"


def test_a_rank_that_numpy_refuses_is_its_error():
    with pytest.raises(ValueError, match="dimension"):
        one_hot(np.zeros((1,) * 64, np.int64), 2)


def test_other_threads_run_during_a_long_call():
    data, index, source = np.zeros(1 << 20), np.zeros(1 << 22, np.int64), np.ones(1 << 22)
    go, seen = threading.Event(), []
    watcher = threading.Thread(target=lambda: go.wait() and seen.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the watcher runs only if a call lets go of the interpreter
    try:
        watcher.start()
        go.set()
        assert any(index_reduce(data, 0, index, source, out=data) is data and seen for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        watcher.join()
