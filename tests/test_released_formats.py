"""What earlier commits wrote still opens. The files in formats/ are their own, and must never be written again."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from model_tools import ascend_ops, ints, session
from op_cases import assert_same_bits

import ascend_onnx

FORMATS = Path(__file__).parent / "formats"
FEEDS = {"x": np.float32([[0, 1, 2], [3, 4, 5]]), "i": ints(1), "j": ints(0), "v": np.float32([[2, 3, 4]])}
ANSWERS = {
    "OneHot": [[-1, 5, -1]],
    "GatherV2": [[1], [4]],
    "IndexFill": [[0, 1, 2], [9, 9, 9]],
    "IndexCopy": [[0, 1, 2], [2, 3, 4]],
    "IndexReduce": [[0, 1, 2], [6, 12, 20]],
    "GatherReduce": [[0, 1, 2], [3, 7, 13]],
}


@pytest.mark.parametrize("op", ANSWERS)
def test_a_released_conversion_still_runs_converts_and_lowers(op):
    model = onnx.load(FORMATS / "released" / f"{op}.onnx")
    again, lowered = ascend_onnx.convert(model).model, ascend_onnx.lower(model)
    assert (ascend_ops(model), ascend_ops(again), ascend_ops(lowered)) == ([op], [op], [])
    assert not ascend_onnx.convert(again).changed
    feeds = {each.name: FEEDS[each.name] for each in model.graph.input}
    for opened in (*(session(each, kernels) for each in (model, again) for kernels in (True, False)), session(lowered)):
        assert opened.run(None, feeds)[0].tolist() == ANSWERS[op]


def test_a_stored_model_of_domain_version_1_still_runs():
    model = onnx.load(FORMATS / "converted-v1.onnx")
    assert len(set(ascend_ops(model))) == 6
    x, index = np.arange(6, dtype=np.float32).reshape(2, 3), ints(2, 0)
    expected = [
        [[0, 0, 1], [1, 0, 0]],
        [[2, 0], [5, 3]],
        [[9, 1, 9], [9, 4, 9]],
        [[-1, 1, -1], [-1, 4, -1]],
        [[0, 1, 4], [6, 4, 10]],
        [[0, 1, 20], [30, 4, 50]],
    ]
    reconverted = ascend_onnx.convert(model).model
    for opened in (
        session(model, kernels=True),
        session(model),
        session(ascend_onnx.lower(model)),
        session(reconverted),
    ):
        assert [each.tolist() for each in opened.run(None, {"x": x, "i": index})] == expected


@pytest.mark.parametrize("stored", sorted(FORMATS.glob("*/*.npz")), ids=lambda path: path.stem)
def test_each_later_operator_still_gives_its_stored_answer(stored):
    model, feeds = onnx.load(stored.with_suffix(".onnx")), dict(np.load(stored))
    answer, again = feeds.pop("answer"), ascend_onnx.convert(model).model
    assert stored.stem in ascend_ops(model)
    sessions = [session(each, kernels) for each in (model, again) for kernels in (True, False)]
    for opened in (*sessions, session(ascend_onnx.lower(model))):
        assert_same_bits(opened.run(None, feeds)[-1], answer)
