"""InferenceSession on options that are shared, copied or prepared by the caller."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from model_tools import ints, operators_run, parse

import ascend_onnx

CPU = "CPUExecutionProvider"
DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# With no function body, only the kernel can run it.
PICK = parse("(int64[K] i) => (float[K] y) { y = ascend.GatherV2<axis=0>(w, i) }", imports=', "ascend": 1')


def stored(folder, weight):
    """A ModelProto whose weights lie in the folder."""
    model = onnx.ModelProto.FromString(PICK.SerializeToString())
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(999, weight, np.float32), "w"))
    folder.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="weights")
    return onnx.load(folder / "m.onnx", load_external_data=False)


def weight_of(session):
    return session.run(None, {"i": ints(0)})[0].item()


def test_sessions_that_share_options_keep_their_own_weights_after_set_providers(tmp_path):
    options, models = ort.SessionOptions(), [stored(tmp_path / str(each), each) for each in range(6)]

    def start(number):
        if number % 2:
            return ascend_onnx.InferenceSession(tmp_path / str(number) / "m.onnx", options)
        return ascend_onnx.InferenceSession(models[number], options, base_dir=tmp_path / str(number))

    with ThreadPoolExecutor(6) as pool:
        sessions = list(pool.map(start, range(6)))
        assert list(map(weight_of, sessions)) == list(range(6))
        list(pool.map(lambda session: session.set_providers([CPU]), sessions))
    assert list(map(weight_of, sessions)) == list(range(6))


@pytest.mark.parametrize("kind", [ascend_onnx.InferenceSession, ort.InferenceSession])
@pytest.mark.parametrize("way", ["given", "copied"])
def test_options_pass_on_with_the_kernels_and_without_the_weights(tmp_path, kind, way):
    options = ort.SessionOptions()
    first = ascend_onnx.InferenceSession(stored(tmp_path / "a", 1), options, base_dir=tmp_path / "a")
    stored(tmp_path / "b", 2)
    assert weight_of(kind(tmp_path / "b" / "m.onnx", options if way == "given" else first.get_session_options())) == 2


def test_options_copied_by_onnxruntimes_own_session_get_the_kernels(tmp_path):
    stored(tmp_path / "a", 1)
    options = ort.SessionOptions()
    options.register_custom_ops_library(ascend_onnx.library_path())
    copy = ort.InferenceSession(tmp_path / "a" / "m.onnx", options).get_session_options()
    copy.enable_profiling, copy.profile_file_prefix = True, str(tmp_path / "profile")
    session = ascend_onnx.InferenceSession(tmp_path / "a" / "m.onnx", copy)
    assert weight_of(session) == 1
    assert [session.end_profiling()] == [str(each) for each in tmp_path.glob("profile*")]


def test_a_proto_takes_the_data_folder_that_the_caller_set(tmp_path):
    options = ort.SessionOptions()
    options.add_session_config_entry(DATA_FOLDER, str(tmp_path / "a"))
    first, second = stored(tmp_path / "a", 1), stored(tmp_path / "b", 2)
    assert weight_of(ascend_onnx.InferenceSession(second, options, base_dir=tmp_path / "b")) == 2
    assert weight_of(ascend_onnx.InferenceSession(first, options)) == 1


@pytest.mark.parametrize("registered", [False, True])
def test_extensions_load_once_whoever_registers_them(registered):
    extensions, options = pytest.importorskip("onnxruntime_extensions"), ort.SessionOptions()
    if registered:
        options.register_custom_ops_library(extensions.get_library_path())
    model = parse(
        "(string[N] s) => (string[N] y) { y = ai.onnx.contrib.StringUpper(s) }", imports=', "ai.onnx.contrib": 1'
    )
    for _ in range(2):
        session = ascend_onnx.InferenceSession(model, options)
        session.set_providers([CPU])
        assert session.run(None, {"s": np.array(["a"], object)})[0].tolist() == ["A"]
        options = session.get_session_options()


def test_a_provider_is_warned_of_only_where_it_can_take_nodes_from_the_kernels(tmp_path, monkeypatch):
    stored(tmp_path / "a", 1)
    path, plain = tmp_path / "a" / "m.onnx", parse("(float x) => (float y) { y = Neg(x) }")
    with warnings.catch_warnings(action="error"):
        session = ascend_onnx.InferenceSession(path, providers=[*ort.get_available_providers()])
        monkeypatch.setattr(ort.InferenceSession, "get_providers", lambda self: ["CUDAExecutionProvider", CPU])
        ascend_onnx.InferenceSession(plain)
    for start in (lambda: ascend_onnx.InferenceSession(path), lambda: session.set_providers([CPU])):
        with pytest.warns(UserWarning, match="CUDAExecutionProvider comes before"):
            start()


def with_library(options):
    options.register_custom_ops_library(ascend_onnx.library_path())
    return options


def registered_too_late(source, options):
    session = ort.InferenceSession(source, options)
    with_library(options)
    return session


def on_copied_options(source, options):
    copy = ort.InferenceSession(source, with_library(options)).get_session_options()
    return ort.InferenceSession(source, with_library(copy))


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (ascend_onnx.InferenceSession, True),
        (lambda source, options: ort.InferenceSession(source, with_library(options)), True),
        (ort.InferenceSession, False),
        (registered_too_late, False),
        (on_copied_options, False),
    ],
)
def test_uses_kernels_says_what_the_profiler_sees(tmp_path, start, expected):
    model = parse("""(int64[K] i) => (float[K, 64] y) <int64 depth = {64}, float[2] values = {0, 1}> {
        y = OneHot(i, depth, values) }""")
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = start(ascend_onnx.convert(model).model.SerializeToString(), options)
    assert ascend_onnx.uses_kernels(session) == expected
    session.run(None, {"i": ints(1, 2)})
    assert (operators_run(session) == {"OneHot"}) == expected


def test_uses_kernels_takes_sessions_without_options_and_nothing_else():
    source = parse("(float[2] x) => (float[2] y) { y = Neg(x) }").SerializeToString()
    assert ascend_onnx.uses_kernels(ascend_onnx.InferenceSession(source))
    assert not ascend_onnx.uses_kernels(ort.InferenceSession(source))
    with pytest.raises(ValueError, match="takes an onnxruntime InferenceSession, not a bytes"):
        ascend_onnx.uses_kernels(source)
