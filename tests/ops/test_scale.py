"""Outputs past 32-bit offsets, memory use over many runs, and models past the limits."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import parse
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from op_cases import Case

import ascend_onnx

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads memory figures from /proc")]

# The last rows lie wholly past element 2**31. Odd sizes keep a wrapped offset from landing on the same column.
ROWS, COLUMNS = 32_771, 65_539
ELEMENTS = ROWS * COLUMNS
assert ELEMENTS - 2 * COLUMNS > 2**31

RUNS, WARM_UP_RUNS = 100_000, 5_000
# A leak of one smallest heap block, 32 bytes, in every failing run would be 1.6 MB.
ALLOWED_GROWTH = 512 << 10


def memory_figure(file, name):
    line = next(line for line in Path(file).read_text().splitlines() if line.startswith(f"{name}:"))
    return int(line.split()[1]) * 1024


@pytest.fixture
def _plenty_of_memory():
    available = memory_figure("/proc/meminfo", "MemAvailable")
    with suppress(OSError, ValueError):  # a container's limit
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if available < 6 * ELEMENTS:
        pytest.skip("needs 12 GiB of free memory")


needs_memory = pytest.mark.usefixtures("_plenty_of_memory")


def in_session(case):
    return ascend_onnx.InferenceSession(case.model(function=False)).run(None, case.feeds)[0]


def assert_rows(actual, shape, expected_row):
    """Row by row, so that no second copy is needed."""
    assert (actual.shape, actual.dtype) == (shape, np.uint8)
    for number, row in enumerate(actual):
        assert np.array_equal(row, expected_row(number)), f"row {number}"


def random_bytes(*shape):
    return np.random.default_rng(0).integers(1, 255, shape, np.uint8)


@needs_memory
@pytest.mark.parametrize("axis", [0, 1])
def test_one_hot_of_more_than_2_to_the_31_elements(axis):
    classes, count = (COLUMNS, ROWS) if axis else (ROWS, COLUMNS)
    labels = np.random.default_rng(0).integers(0, classes, count)
    labels[-1] = classes - 1
    inputs = [labels, np.array(classes), np.array(7, np.uint8), np.array(2, np.uint8)]
    columns = np.arange(COLUMNS)

    def expected_row(row):
        return (columns == labels[row] if axis else labels == row).view(np.uint8) * 5 + 2

    assert_rows(in_session(Case("OneHot", inputs, {"axis": axis})), (ROWS, COLUMNS), expected_row)


@needs_memory
def test_gather_into_and_out_of_more_than_2_to_the_31_elements():
    table, picks = random_bytes(251, COLUMNS), np.arange(ROWS, dtype=np.int32) % 251
    large = in_session(Case("GatherV2", [table, picks], {"axis": 0}))
    assert_rows(large, (ROWS, COLUMNS), lambda row: table[picks[row]])

    ends = np.array([-1, 0, 5], np.int32)
    np.testing.assert_array_equal(ascend_onnx.gather(large, ends, axis=0), large[ends])
    np.testing.assert_array_equal(ascend_onnx.gather(large, ends, axis=1), large[:, ends])
    np.testing.assert_array_equal(ascend_onnx.gather(large.ravel(), [2**31 + 1]), large.ravel()[[2**31 + 1]])


@needs_memory
@pytest.mark.parametrize("dim", [0, 1])
def test_fill_of_more_than_2_to_the_31_elements(dim):
    table = random_bytes(251, COLUMNS)
    data, index = table[np.arange(ROWS) % 251], np.array([-1, 3], np.int32)

    def expected_row(row):
        expected = table[row % 251].copy()
        if dim == 1 or row in (3, ROWS - 1):
            expected[index if dim == 1 else slice(None)] = 255
        return expected

    filled = in_session(Case("IndexFill", [data, index, np.array(255, np.uint8)], {"dim": dim}))
    assert_rows(filled, data.shape, expected_row)
    del filled
    assert_rows(ascend_onnx.index_fill_(data, dim, index, 255), data.shape, expected_row)


def growth_over_many_runs():
    """Bytes of resident memory gained, where every second run fails."""

    data, good, bad = np.ones((4, 8), np.float32), np.array([1, -1], np.int32), np.array([1, 4], np.int32)
    one, reducing = np.array(1, np.float32), {"dim": 0, "reduction": "add"}
    makers = [
        lambda index: Case("OneHot", [index, np.array(4), one, one], {"strict": 1, "wrap_negative": 1}),
        lambda index: Case("GatherV2", [data, index], {"axis": 0, "strict": 1}),
        lambda index: Case("GatherReduce", [data, index, data, good, data[:2]], reducing),
    ]
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    work = [
        (ascend_onnx.InferenceSession(make(good).model(function=False), options), make(good).feeds, make(bad).feeds)
        for make in makers
    ]

    def resident_after(runs):
        for turn in range(runs // 2):
            session, accepted, rejected = work[turn % len(work)]
            session.run(None, accepted)
            with pytest.raises(InvalidArgument, match="out of range"):
                session.run(None, rejected)
        return memory_figure("/proc/self/status", "VmRSS")

    before = resident_after(WARM_UP_RUNS)
    return resident_after(RUNS) - before


def test_memory_is_flat_over_many_runs():
    # In a new process, whose heap has no freed space to hide a leak in.
    code = "import test_scale; print(test_scale.growth_over_many_runs())"
    # onnxruntime's telemetry queues an event for each error, which moves the figure by megabytes.
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < ALLOWED_GROWTH


BAGS_UNDER_A_MEMORY_CAP = """
import resource, numpy as np
from op_cases import Case, run_model

resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
count, bounds = 1 << 21, np.array([0, 1 << 20, 1 << 21])
inputs = [np.ones((3, 1024), "float32"), np.arange(count) % 3, bounds[:-1], bounds[1:], np.ones(count, "float32")]
case = Case("EmbeddingBag", inputs, {"weighted": 1})
print(*np.unique(run_model(case.model(function=False), case.feeds, kernels=True)[0]).astype(int))
"""


def printed_by(code):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_bags_whose_rows_would_take_8_gb_are_pooled_without_them():
    assert printed_by(BAGS_UNDER_A_MEMORY_CAP) == [str(1 << 20)]


EDGES_UNDER_A_MEMORY_CAP = """
import resource, numpy as np, ascend_onnx
from model_tools import parse, session

resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
text = '''(float[N, 1024] x, int64[E] i, int64[E] j) => (float[N, 1024] y, float[E] scores) {
    a = Gather(x, i) b = Gather(x, j) s = Add(a, b) m = Relu(s) column = Unsqueeze(j, one) shape = Shape(m)
    targets = Expand(column, shape) y = ScatterElements<reduction="add">(x, targets, m)
    p = Mul(a, b) scores = ReduceSum<keepdims=0>(p, one) }'''
model, ends = ascend_onnx.convert(parse(text, one=[1]), reorder_sums=True).model, np.arange(1_000_000) % 2
results = session(model, kernels=True).run(None, {"x": np.ones((2, 1024), "float32"), "i": ends, "j": ends})
print(*(int(number) for each in results for number in np.unique(each)))
"""


def test_a_million_edges_whose_rows_would_take_4_gb_are_fused_without_them():
    assert printed_by(EDGES_UNDER_A_MEMORY_CAP) == ["1000001", "1024"]


# Each would take 40 GB or more.
PAST_THE_LIMITS = {
    "input": parse("(float[100000, 100000] x, int64[3] i) => (float[] y) { y = Gather<axis=1>(x, i) }"),
    "filled": parse("(int64[3] i) => (float[] y) { w = ConstantOfShape(s) y = Gather<axis=1>(w, i) }", s=[10**5] * 2),
    "range": parse(
        "(int64[3, 1] i) => (float[] y) { r = Range(zero, n, one) e = Equal(i, r) y = Cast<to=1>(e) }",
        zero=0,
        n=10**11,
        one=1,
    ),
    "expanded": parse(
        "(float[N, N] x) => (float[] y) { i = Expand(row, s) y = GatherElements(x, i) }", row=[[1]], s=[10**5] * 2
    ),
}
UNDER_A_MEMORY_CAP = """
import resource, ascend_onnx

resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
converted = ascend_onnx.convert("m.onnx").model
ascend_onnx.lower(converted)
ascend_onnx.infer_shapes(converted)
print(ascend_onnx.verify("m.onnx", converted).status)
print(ascend_onnx.validate_zoo("m.onnx", "report").models[0].status)
"""


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_a_model_past_the_limits_gets_an_answer_in_little_memory(tmp_path, name):
    onnx.save(PAST_THE_LIMITS[name], tmp_path / "m.onnx")
    done = subprocess.run([sys.executable, "-c", UNDER_A_MEMORY_CAP], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["not-verified", "baseline-failed"]), done.stderr
