"""The native short cut of the array calls: it must do just what the Python route does."""

import sys
import threading
import warnings

import numpy as np
import pytest
from op_cases import TYPES, assert_same_bits

from ascend_onnx import gather, index_copy, index_fill, index_fill_, index_reduce, one_hot
from ascend_onnx.ops.arrays import binding, shortcut

DATA, INDEX, SOURCE = np.arange(12.0).reshape(3, 4), np.array([2, 0]), np.ones((3, 2))
PLAIN_CALLS = {
    "one_hot": lambda **out: one_hot(np.array([1, 0, 3]), 4, 2.5, dtype=np.float64, **out),
    "gather": lambda **out: gather(DATA, np.array([2, 0, -1]), **out),
    "index_fill": lambda **out: index_fill(DATA, 1, INDEX, -1, **out),
    "index_copy": lambda **out: index_copy(DATA, 1, INDEX, SOURCE, **out),
    "index_reduce": lambda **out: index_reduce(DATA, -1, INDEX, SOURCE, "min", **out),
}
EDGES = [
    sign * 2**bits + step
    for bits in (0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]
NUMBERS = [
    *EDGES,
    2**60 + 2**36 + 1,
    True,
    0.1,
    -0.0,
    2.0,
    1e-46,
    3.4028235e38,
    3.5e38,
    float("inf"),
    float("nan"),
    None,
]


def outcome(call):
    try:
        return call()
    except (IndexError, TypeError, ValueError) as error:
        return repr(error)


def assert_both_routes_agree(call, monkeypatch):
    quick = outcome(call)
    with monkeypatch.context() as patch:
        for name in ("run", "fill_in_place"):
            patch.setattr(shortcut, name, lambda *_: None)
        slow = outcome(call)
    if isinstance(slow, str) or isinstance(quick, str):
        assert quick == slow
    else:
        assert_same_bits(quick, slow)


@pytest.mark.parametrize("name", PLAIN_CALLS)
def test_plain_calls_take_it(name, monkeypatch):
    assert_both_routes_agree(PLAIN_CALLS[name], monkeypatch)
    monkeypatch.delattr(binding, "run")
    result, out = PLAIN_CALLS[name](), np.zeros((3, 4))
    assert result.flags.owndata and result.flags.writeable
    assert PLAIN_CALLS[name](out=out) is out
    assert_same_bits(out, result)


def test_a_plain_fill_in_place_takes_it(monkeypatch):
    monkeypatch.delattr(binding, "fill_in_place")
    data = np.zeros(3, np.int8)
    assert index_fill_(data, 0, INDEX, -7) is data
    assert data.tolist() == [-7, 0, -7]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_numbers_convert_alike(dtype, monkeypatch):
    for number in NUMBERS:
        assert_both_routes_agree(lambda n=number: index_fill(np.ones(3, dtype), 0, INDEX, n), monkeypatch)
        assert_both_routes_agree(lambda n=number: index_fill_(np.ones(3, dtype), 0, INDEX, n), monkeypatch)
        assert_both_routes_agree(lambda n=number: index_copy(np.ones(3, dtype), 0, 1, n), monkeypatch)
        assert_both_routes_agree(lambda n=number: one_hot(INDEX, 3, n, 0, dtype=dtype), monkeypatch)


@pytest.mark.parametrize(
    "odd", [-3, -2, -1, 0, 1, 2, 3, 2**63, -(2**63), True, 1.0, None, np.int64(1), np.array(1), np.array([1])], ids=repr
)
def test_odd_arguments_fare_alike(odd, monkeypatch):
    pairs = np.array([[1], [0], [2]])
    for call in (
        lambda: one_hot(INDEX, odd),
        lambda: one_hot(INDEX, 3, odd),
        lambda: one_hot(INDEX, 3, axis=odd),
        lambda: one_hot(INDEX, 3, out=odd if np.ndim(odd) else None),
        lambda: gather(DATA, odd),
        lambda: gather(DATA, odd, impl_mode=None),
        lambda: gather(DATA, pairs, odd),
        lambda: gather(DATA, pairs, batch_dims=odd),
        lambda: index_fill(DATA, odd, INDEX, 1),
        lambda: index_fill(DATA, 0, odd, 1),
        lambda: index_fill_(DATA.copy(), odd, INDEX, 1),
        lambda: index_reduce(DATA, odd, INDEX, SOURCE),
    ):
        assert_both_routes_agree(call, monkeypatch)


def test_a_rank_that_numpy_refuses_is_its_error():
    with pytest.raises(ValueError, match="dimension"):
        one_hot(np.zeros((1,) * 64, np.int64), 2)


def test_numpy_still_warns_of_writing_to_a_broadcast_result():
    out, _ = np.broadcast_arrays(np.zeros(3), np.zeros((1, 3)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        index_fill_(out, 1, INDEX, 1)
    assert caught


def test_no_reference_is_lost_or_kept():
    out, stray = np.zeros((3, 4)), np.array([9, 9, 9])

    def counts():
        return [sys.getrefcount(each) for each in (DATA, DATA.dtype, INDEX, out, stray)]

    before = counts()
    for _ in range(50):
        for call in PLAIN_CALLS.values():
            call(), call(out=out)
        index_fill_(out, 0, INDEX, 0)
        assert shortcut.fill_in_place(out, 0, stray, 0) is None
        for target in (None, out):
            assert shortcut.run(int(binding.Kernel.GATHER), None, target, 0, 0, 0, 1, 1, DATA, stray) is None
    del target
    assert counts() == before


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
