"""Models whose weights stay in their file give the bytes that a model in memory does."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from model_tools import floats, parse
from onnx import helper, numpy_helper

import ascend_onnx
from ascend_onnx.converters.convert import stored_result
from ascend_onnx.graph.io import lazy_weights
from ascend_onnx.graph.io.lazy_weights import LazyModel, load_lazily

WEIGHTS = floats(200, 100)


def with_weights_everywhere():
    model = parse(
        """(float[B, 100] x, int64[K] i, bool c) => (float[B, K] y, float[200, 100] z) {
            y = Gather<axis=1>(x, i)
            k = Constant<value_float=1.0>()
            chosen = If(c) <then_branch = t () => (float[200, 100] a) { a = Neg(inner) },
                            else_branch = e () => (float[200, 100] b) { b = own.Weights() }>
            z = Sum(raw, marked, listed, k, chosen, small) }
        <domain: "own", opset_import: ["": 20]> Weights () => (w) { w = Constant<value_float=1.0>() }""",
        imports=', "own": 1',
        raw=WEIGHTS,
        marked=WEIGHTS + 1,
        small=floats(100),
    )
    marked = model.graph.initializer[1]
    marked.data_location, marked.doc_string = onnx.TensorProto.DEFAULT, "after the data"
    model.graph.initializer.append(
        onnx.TensorProto(name="listed", data_type=1, dims=[200, 100], float_data=WEIGHTS.flat)
    )
    model.graph.node[2].attribute[0].g.initializer.append(numpy_helper.from_array(WEIGHTS + 2, "inner"))
    for offset, constant in enumerate((model.graph.node[1], model.functions[0].node[0]), 3):
        constant.attribute[0].CopyFrom(helper.make_attribute("value", numpy_helper.from_array(WEIGHTS + offset)))
    return model


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_weights, "_LEAST_FILE_BYTES", 0)
    onnx.save(with_weights_everywhere(), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_large_tensors_stay_in_the_file_and_come_back_byte_for_byte(path):
    lazy = load_lazily(path)
    assert (len(lazy.spans), lazy.proto.ByteSize() < 3000) == (6, True)
    lazy.save(copy := path.with_name("copy.onnx"))
    assert copy.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["out.onnx", "m.onnx", "out.textproto"])
def test_converting_gives_the_same_file(path, name):
    ascend_onnx.convert(path).save(expected := path.with_name(f"expected.{name}"))
    result = ascend_onnx.convert(load_lazily(path))
    assert result.changed and isinstance(stored_result(result), LazyModel)
    assert ascend_onnx.verify(path, stored_result(result)).status == "same"
    assert result.save(path.with_name(name)) == [path.with_name(name)]
    assert path.with_name(name).read_bytes() == expected.read_bytes()


def test_a_source_that_changes_meanwhile_is_not_copied(path):
    lazy = load_lazily(path)
    os.utime(path, ns=(1, 1))
    with pytest.raises(ValueError, match="has changed since it was read"):
        lazy.save(path.with_name("out.onnx"))
    assert [each.name for each in path.parent.iterdir()] == ["m.onnx"]


def test_a_model_with_external_data_is_read_as_usual(path):
    onnx.save(with_weights_everywhere(), path, save_as_external_data=True)
    assert not isinstance(load_lazily(path), LazyModel)


@pytest.mark.parametrize("length", [1, 50, 100_000, -3])
def test_a_truncated_file_is_named(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"m\.onnx is truncated"):
        load_lazily(path)


def test_a_forged_reference_reads_nothing(path):
    model = onnx.load(path)
    tensor = model.graph.initializer[2]
    tensor.CopyFrom(load_lazily(path).proto.graph.initializer[0])
    onnx.save(model, path)
    with pytest.raises(ValueError, match="malformed location"):
        load_lazily(path)


# Prints the peak memory, in KB, of a command and of the processes that it waits for.
PEAK = """import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="counts memory as Linux does")
def test_verifying_takes_about_one_sessions_memory(tmp_path):
    layers = {f"w{at}": np.full((2000, 2000), at, np.float32) for at in range(12)}
    products = " ".join(f"s{at + 1} = MatMul(s{at}, w{at})" for at in range(12))
    text = f"(float[9, 2000] s0, int64[3] i) => (float[9, 3] y) {{ {products} y = Gather<axis=1>(s12, i) }}"
    onnx.save(parse(text, **layers), tmp_path / "m.onnx")

    def peak(*arguments):
        return int(subprocess.check_output([sys.executable, "-c", PEAK, *arguments], cwd=tmp_path))

    run = "s.run(None, {'s0': numpy.ones((9, 2000), 'f'), 'i': numpy.arange(3)})"
    session = peak("-c", f"import numpy, onnxruntime; s = onnxruntime.InferenceSession('m.onnx'); {run}")
    assert peak("-m", "ascend_onnx", "convert", "m.onnx", "-o", "out.onnx", "--no-timing") < 1.5 * session
