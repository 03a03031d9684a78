"""PyTorch: its tensors in the array calls, its operators as a second opinion, and ascend_onnx.torch."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import examples
from op_cases import TYPES, assert_same_bits

import ascend_onnx
from ascend_onnx import aclnn
from ascend_onnx.ops.domain.registry import OPS
from ascend_onnx.ops.element_types import BFLOAT16

torch = pytest.importorskip("torch")
ascend = ascend_onnx.torch

E = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
EXPORTERS = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def test_without_torch_the_error_names_the_extra():
    script = "import sys; sys.modules['torch'] = None; import ascend_onnx.torch"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith("needs PyTorch: in ascend-onnx's clone, pip install '.[torch]'")


@examples(60)
@given(shape=st.lists(st.integers(1, 5), min_size=1, max_size=4), count=st.integers(1, 7), data=st.data())
def test_pytorchs_own_operators_agree(shape, count, data):
    torch.manual_seed(data.draw(st.integers(0, 999)))
    dim = data.draw(st.integers(0, len(shape) - 1))
    x = torch.randn(shape).permute(data.draw(st.permutations(range(len(shape)))))
    length = x.shape[dim]
    index, unique = torch.randint(length, (count,)), torch.randperm(length)[:count]
    source = torch.randn_like(x.index_select(dim, index))
    picks = torch.randint(x.shape[-1], (*x.shape[:-1], count))
    for calls in (ascend_onnx, ascend):
        assert_same_bits(calls.one_hot(picks, 5, dtype="int64"), torch.nn.functional.one_hot(picks, 5))
        assert_same_bits(calls.gather(x, index, dim), x.index_select(dim, index))
        assert_same_bits(calls.gather(x, picks, batch_dims=-1), x.gather(-1, picks))
        assert_same_bits(calls.index_fill(x, dim, index - length, 0.1), x.index_fill(dim, index - length, 0.1))
    rows = source.narrow(dim, 0, len(unique))
    assert_same_bits(ascend_onnx.index_copy(x, dim, unique, rows), x.index_copy(dim, unique, rows))
    # Whole numbers, so that PyTorch's order of summation does not matter.
    x, source = (x * 9).long(), (source * 9).long()
    assert_same_bits(ascend_onnx.index_reduce(x, dim, index, source), x.index_add(dim, index, source))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_array_calls_read_and_write_tensors(dtype):
    expected, tensor = np.array(E).astype(dtype), torch.tensor(E).to(getattr(torch, dtype.name))
    assert_same_bits(ascend_onnx.gather(tensor.T, torch.tensor([2, 0])), expected.T[[2, 0]])
    out = torch.zeros_like(tensor)
    assert ascend_onnx.gather(tensor, [2, 1, 0], out=out) is out
    assert out.tolist() == expected[::-1].tolist()
    view = tensor[:, ::2]
    assert ascend_onnx.index_fill_(view, 0, [1], 0) is view
    expected[1, ::2] = 0
    assert tensor.tolist() == expected.tolist()
    assert ascend.index_fill(tensor, 0, [], 1).tolist() == expected.tolist()
    assert ascend.one_hot([0], 2, dtype=tensor.dtype).dtype == tensor.dtype


def test_two_phase_calls_take_tensors():
    data = torch.tensor(E, dtype=torch.bfloat16)
    size, executor = aclnn.aclnnIndexFillTensorGetWorkspaceSize(data, 0, [0], 0, data.T)
    aclnn.aclnnIndexFillTensor(torch.empty(size, dtype=torch.uint8), size, executor, None)
    assert data.T.tolist() == [[0, 0, 0], *E[1:]]


def test_unusual_tensors():
    weight = torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16))
    assert_same_bits(ascend_onnx.gather(weight, [0]), np.ones(1, BFLOAT16))
    assert ascend_onnx.gather(torch.tensor([2j]).conj().imag, [0]).tolist() == [-2]
    for kind, words, tensor in [
        (ValueError, "requires grad", weight),
        (ValueError, "share memory", torch.ones(1).expand(2)),
        (ValueError, "must be on the CPU", torch.ones(2, device="meta")),
        (TypeError, "cannot be viewed", torch.ones(2).to_sparse()),
    ]:
        with pytest.raises(kind, match=words):
            ascend_onnx.index_fill_(tensor, 0, [0], 0)


def test_eager_rules():
    e = torch.tensor(E)
    assert ascend.gather(e, [2, 0]).tolist() == [[7, 8, 9], [1, 2, 3]]
    assert ascend.gather(e, [2, 0], 1).tolist() == [[3, 1], [6, 4], [9, 7]]
    assert ascend.gather(E, [[1], [2], [0]], 1, 1).tolist() == [[2], [6], [7]]
    assert ascend.gather(e[0], torch.tensor([2**64 - 1, 1], dtype=torch.uint64)).tolist() == [0, 2]
    assert ascend.index_fill(e, 0, [0, 2], 0).tolist() == [[0, 0, 0], [4, 5, 6], [0, 0, 0]]
    assert ascend.index_fill(e, 1, torch.tensor([0, 2], dtype=torch.uint8), 0, out=e) is e
    assert e.tolist() == [[0, 2, 0], [0, 5, 0], [0, 8, 0]]
    assert_same_bits(ascend.one_hot([1, -1, 2], 2), np.float32([[0, 1], [0, 0], [0, 0]]))
    assert_same_bits(ascend.one_hot(1, 2, torch.tensor([3], dtype=torch.int8), -1), np.int8([-1, 3]))


@pytest.mark.parametrize(
    ("kind", "words", "attempt"),
    [
        (IndexError, "index 3", lambda e: ascend.gather(e, [3], impl_mode=None)),
        (IndexError, "index -4", lambda e: ascend.index_fill(e, 0, [-4], 0)),
        (TypeError, "must hold integers", lambda e: ascend.gather(e, e.float())),
        (TypeError, "complex", lambda e: ascend.gather(e * 1j, [0])),
        (TypeError, "out has type", lambda e: ascend.gather(e, [0], out=torch.empty(1, 3))),
        (ValueError, "out has shape", lambda e: ascend.gather(e, [0], out=e)),
        (ValueError, "cannot hold", lambda e: ascend.index_fill(e, 0, [0], 0.5)),
        (ValueError, "cannot hold", lambda e: ascend.index_fill(e, 0, [0], torch.tensor(0.5))),
        (ValueError, "num_classes", lambda e: ascend.one_hot(e, -1)),
        (ValueError, "axis -2", lambda e: ascend.one_hot(e, 2, axis=-2)),
    ],
)
def test_eager_errors(kind, words, attempt):
    with pytest.raises(kind, match=words):
        attempt(torch.tensor(E))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: ascend.gather(x, [[2, -1, 7], [0, 0, -4]], 1, 1),
        lambda x, a, b: ascend.gather(x, [1, 1, 5], 2),
        lambda x, a, b: ascend.index_fill(x, 1, [0, -3, 2], a),
        lambda x, a, b: ascend.one_hot([[0, 2, 9]], 3, a, b, 1),
    ],
)
def test_gradients(function):
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 3, 2), (), (1,)]]
    assert torch.autograd.gradcheck(function, inputs)


class Tagger(torch.nn.Module):
    """All three calls, with standard operators before, between and after them."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(torch.arange(24.0).reshape(6, 4))

    def forward(self, tokens, scores):
        embedded = ascend.index_fill(ascend.gather(self.table, tokens + 1), -1, [0, -1], 0.1)
        first, *_ = embedded.unbind(2)  # needs the static size
        picked = ascend.gather(scores, tokens.to(torch.int16), batch_dims=1, impl_mode=None)
        hot = ascend.one_hot(tokens, scores.shape[1], 2, -1, axis=1, dtype=torch.int32)
        return embedded.flatten(1), first + picked, hot.transpose(1, -1), ascend.one_hot(tokens, 3)


def tagger_inputs(batch, length, classes):
    return torch.randint(-2, classes, (batch, length)), torch.randn(batch, classes)


def export(module, inputs, path, dynamo, axes=None):
    options = {}
    if axes and dynamo:
        options["dynamic_shapes"] = [dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values()]
    elif axes:
        options["dynamic_axes"] = axes
    torch.onnx.export(module.eval(), inputs, path, dynamo=dynamo, input_names=axes and list(axes), **options)
    return onnx.load(path)


def planned_fill(tensor):
    size, executor = aclnn.aclnnInplaceIndexFillTensorGetWorkspaceSize(tensor, 0, [0], 7)
    return lambda: aclnn.aclnnInplaceIndexFillTensor(None, size, executor, None)


WRITES = [
    lambda x: ascend_onnx.index_fill_(x, 0, [0], 7),
    lambda x: ascend_onnx.index_fill_(x[:1], 0, [0], 7),
    lambda x: ascend_onnx.index_fill(x, 0, [0], 7, out=x),
    lambda x: ascend_onnx.index_copy(x, 0, [0], [7], out=x),
    lambda x: ascend_onnx.index_reduce(x, 0, [0], [7], out=x),
    lambda x: ascend_onnx.gather(x, [0, 0, 0], out=x),
    lambda x: ascend_onnx.one_hot(0, 3, out=x),
    lambda x: planned_fill(x)(),
]


@pytest.mark.parametrize("write", WRITES)
def test_autograd_learns_of_a_write(write):
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    loss = (x * weight).sum()
    write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_learns_of_a_planned_write_when_it_runs():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    fill = planned_fill(x)
    (x * weight).sum().backward()
    loss = (x * weight).sum()
    fill()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_write_that_would_vanish_is_refused():
    def fill(x):
        return ascend_onnx.index_fill_(x + 1, 0, [0], 7)

    with pytest.raises(TypeError, match="no plain memory"):
        torch.func.functionalize(fill)(torch.ones(3))
    with pytest.raises(ValueError, match="trace would not see"):
        torch.jit.trace(fill, torch.ones(3))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(ValueError, match="autograd would not see"):
        fill(torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(3)))
    planned = planned_fill(x := torch.ones(3))
    x.resize_(1 << 20)
    with pytest.raises(aclnn.AclnnError, match="has been resized"):
        planned()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("call", [ascend_onnx.gather, ascend.gather])
def test_a_tensor_that_was_read_is_as_it_was(call, dtype):
    x, index = torch.ones(3, dtype=getattr(torch, dtype)), torch.tensor([1])
    call(x, index)
    assert x._version == 0
    assert (x.resize_(99).shape, index.resize_(99).shape) == ((99,), (99,))


def feeds_for(session, inputs):
    return {spec.name: tensor.numpy() for spec, tensor in zip(session.get_inputs(), inputs, strict=True)}


@pytest.fixture(scope="module", params=[True, False], ids=["dynamo", "torchscript"])
def exported(request, tmp_path_factory):
    axes = {"tokens": {0: "batch", 1: "length"}, "scores": {0: "batch", 1: "classes"}}
    path = tmp_path_factory.mktemp("export") / "tagger.onnx"
    return export(Tagger(), tagger_inputs(2, 3, 7), path, request.param, axes)


def test_each_call_is_one_complete_node(exported):
    nodes = [node for node in exported.graph.node if node.domain == "ascend"]
    assert sorted(node.op_type for node in nodes) == ["GatherV2", "GatherV2", "IndexFill", "OneHot", "OneHot"]
    for node in nodes:
        assert {each.name for each in node.attribute} == {each.name for each in OPS[node.op_type].attributes}
    assert {each.domain: each.version for each in exported.opset_import}["ascend"] == 1


@pytest.mark.parametrize("way", ["kernels", "convert", "lower"])
def test_the_export_runs_at_other_sizes(exported, way):
    if way == "kernels":
        session = ascend_onnx.InferenceSession(exported)
    else:
        model = ascend_onnx.convert(exported).model if way == "convert" else ascend_onnx.lower(exported)
        session = onnxruntime.InferenceSession(model.SerializeToString())
    for sizes in [(2, 3, 7), (5, 4, 9), (1, 1, 2)]:
        inputs = tagger_inputs(*sizes)
        for actual, expected in zip(session.run(None, feeds_for(session, inputs)), Tagger()(*inputs), strict=True):
            assert_same_bits(actual, expected.detach())


@EXPORTERS
def test_values_export_exactly(dynamo, tmp_path):
    class Values(torch.nn.Module):
        def forward(self, x, index, value):
            return (
                ascend.index_fill(x, 0, index, 0.1),
                ascend.index_fill(x, 0, index, value),
                ascend.index_fill(x, 1, 0, -0.0, out=torch.empty_like(x)),
                ascend.one_hot(index, 3, 2**62 + 1, dtype=torch.int64),
                ascend.one_hot(index, 3, dtype=torch.bool),
                ascend.one_hot(index, 3, 0.1, float("-inf"), dtype=torch.float16),
            )

    example = torch.ones(3, 2, dtype=torch.float64), torch.tensor([1]), torch.tensor([4.0])
    session = ascend_onnx.InferenceSession(export(Values(), example, tmp_path / "values.onnx", dynamo))
    inputs = example[0] * 2, torch.tensor([2]), torch.tensor([5.0])
    for actual, expected in zip(session.run(None, feeds_for(session, inputs)), Values()(*inputs), strict=True):
        assert_same_bits(actual, expected)


def test_torch_export_keeps_the_kernels():
    inputs = tagger_inputs(2, 3, 7)
    program = torch.export.export(Tagger(), tagger_inputs(2, 3, 7))
    for actual, expected in zip(program.module()(*inputs), Tagger()(*inputs), strict=True):
        assert_same_bits(actual.detach(), expected.detach())
