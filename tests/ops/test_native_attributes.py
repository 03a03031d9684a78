"""Attributes of every kind, optional inputs and the host's kernels, on their way from a session to C++."""

import shutil
import subprocess
from pathlib import Path

import onnxruntime as ort
import pytest
from model_tools import floats, parse
from onnxruntime.capi.onnxruntime_pybind11_state import RuntimeException

ROOT = Path(__file__).parents[2]
SOURCES = [f"ops/native/{each}.cc" for each in ("core/operator", "core/system", "bindings/ort_adapter")]
SOURCES += ["tests/native/echo_operator.cc"]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")]


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    library = tmp_path_factory.mktemp("echo") / "libecho.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-Iops/native"]
    subprocess.run(["c++", *flags, *SOURCES, "-o", library], cwd=ROOT, check=True)

    def run(node, op="Echo"):
        options = ort.SessionOptions()
        options.register_custom_ops_library(str(library))
        model = parse(f"(float[3] x) => (float[N] y) {{ y = ascend.{op}{node} }}", imports=', "ascend": 1')
        return ort.InferenceSession(model.SerializeToString(), options).run(None, {"x": floats(3)})[0].tolist()

    return run


def test_attributes_arrive_by_name_and_type(echo):
    node = '<text="ab", weights=[1.5, -2.5], axes=[4, -5], scale=0.5, count=7>(x, x)'
    assert echo(node) == [7, 0.5, 4, -5, 1.5, -2.5, *b"ab", 3]


@pytest.mark.parametrize("inputs", ["x", 'x, ""'])
def test_what_is_left_out_takes_its_default(echo, inputs):
    assert echo(f"<count=7>({inputs})") == [7, 1, 0.25, -1]


@pytest.mark.parametrize(
    ("attributes", "cause"), [("scale=0.5", "count is required"), ("count=7, scale=2", "scale is malformed")]
)
def test_a_wrong_attribute_is_named(echo, attributes, cause):
    with pytest.raises(RuntimeException, match=cause):
        echo(f"<{attributes}>(x)")


def test_an_operator_can_borrow_a_kernel_of_the_host(echo):
    assert echo('<text="Neg">(x)', "Borrow") == (-floats(3)).tolist()


def test_a_kernel_that_the_host_lacks_is_named_when_the_session_starts(echo):
    with pytest.raises(RuntimeException, match=r"initialization.*need onnxruntime's own Nothing .* does not lend"):
        echo('<text="Nothing">(x)', "Borrow")
