"""GridSample, deformable attention and RoiAlign keep the bits of onnxruntime's own operators."""

import os
import platform
import subprocess
import sys
from itertools import product

import numpy as np
import onnx
import pytest
from model_tools import Trial, ascend_ops, op_types, pairs, parse, session
from old_faults import EMPTY_SUM, UNCHECKED_BOXES, UNGUARDED_REFLECTION
from op_cases import NODE_ERRORS, InvalidArgument, assert_same_bits, run_model
from random_samples import (
    PADDINGS,
    SPELLINGS,
    attention,
    box_feeds,
    grid_sample,
    normal,
    points,
    roi_align,
    spoilt,
)

import ascend_onnx
from ascend_onnx.ops.arrays import binding

# Elsewhere onnxruntime may fuse multiplications and additions, and its kernel is then borrowed.
HAS_OUR_FORMULAS = platform.machine() == "x86_64" and sys.platform == "linux"
SETTINGS = [
    {"mode": mode, "padding": padding, "align": align}
    for mode, padding, align in product(("linear", "nearest"), PADDINGS, (0, 1))
]


@pytest.fixture(params=["packed", "planes", "host"])
def strategy(request):
    binding.prefer_strategy(request.param)
    yield request.param
    binding.prefer_strategy(None)


def assert_taken(strategy):
    assert binding.last_strategy() in ((strategy,) if HAS_OUR_FORMULAS else (strategy, "host"))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(("axes", "opset"), [(2, 16), (2, 20), (3, 20)])
def test_a_grid_sample_keeps_its_bits_at_any_coordinate(axes, opset, settings, strategy):
    trial, rng = Trial(grid_sample(axes, opset, **settings)), np.random.default_rng(0)
    assert trial.ops == ["GridSampler"]
    is_fragile = settings["padding"] == "reflection" and UNGUARDED_REFLECTION.is_present
    for images, channels, sizes, count in ((5, 1, (4, 9, 2), 7), (1, 3, (1, 6, 1), 1), (2, 43, (6, 5, 3), 100)):
        x = normal(rng, images, channels, *np.maximum(sizes[:axes], 1 + is_fragile))
        grid = points(rng, images, *(count, 3, 1)[:axes], axes)
        trial.agrees(x=x, grid=grid).agrees(x=spoilt(rng, x), grid=grid if is_fragile else spoilt(rng, grid))
        trial.agrees(x=np.full_like(x, -0.0), grid=grid)
    assert_taken(strategy)
    trial.agrees(x=x, grid=grid[:, :0]).agrees(x=x[:, :0], grid=grid)


@pytest.mark.parametrize("align", [0, 1])
def test_reflection_reads_inside_the_image_on_every_release(align):
    converted = ascend_onnx.convert(grid_sample(mode="nearest", padding="reflection", align=align)).model
    rng = np.random.default_rng(0)
    feeds = {"x": normal(rng, 1, 1, 1, 5), "grid": spoilt(rng, points(rng, 1, 9, 50, 2), 0.5)}
    assert np.isin(run_model(converted, feeds, kernels=True)[0], feeds["x"]).all()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("shape", "count"), [((1, 3, 700, 500), 600), ((3, 40, 200, 190), 90), ((900, 1, 40, 30), 7)])
def test_large_samples_keep_their_bits_on_any_threads(shape, count, threads):
    model, rng = grid_sample(), np.random.default_rng(0)
    feeds = {"x": normal(rng, *shape), "grid": points(rng, shape[0], count, count, 2)}
    actual = run_model(ascend_onnx.convert(model).model, feeds, kernels=True, optimize=True, threads=threads)[0]
    assert_same_bits(actual, run_model(model, feeds, kernels=False, optimize=True)[0])


@pytest.mark.parametrize("static", [None, (2, 21)])
@pytest.mark.parametrize(("spelling", "opset"), pairs(SPELLINGS, [16, 20]))
def test_each_spelling_of_attention_becomes_one_pass(spelling, opset, static):
    model, feeds = attention(spelling, opset=opset, static=static)
    trial = Trial(model).agrees(**feeds(2, 21))
    assert set(trial.unfused_ops) == {"DeformableAttention"}
    assert not {"GridSample", "ReduceSum", "Mul"} & set(op_types(trial.model))
    assert_taken("packed")
    for sizes in () if static else ((1, 1), (3, 70)):
        trial.agrees(**feeds(*sizes))


@pytest.mark.parametrize(
    ("per_level", "settings"),
    pairs([(1,), (1, 1), (2, 1), (4,), (4, 4), (3, 6, 3), (4, 4, 4, 4), (4,) * 5, (1, 35), (128, 128)], SETTINGS[::5]),
    ids=str,
)
def test_attention_adds_in_the_order_of_onnxruntime(per_level, settings, strategy):
    model, feeds = attention("concatenated", per_level, 12, **settings)
    given, rng = feeds(2, 37), np.random.default_rng(0)
    odd = {name: spoilt(rng, array, 0.002) for name, array in given.items()}
    trial = Trial(model).agrees(**given).agrees(**given | {"w": 0 * given["w"]})
    trial.agrees(**given if settings["padding"] == "reflection" and UNGUARDED_REFLECTION.is_present else odd)
    assert trial.ops == ["DeformableAttention"]
    assert_taken(strategy)


def test_attention_keeps_its_bits_on_threads_and_with_optimisations():
    model, feeds = attention("stacked", channels=32)
    converted, given = ascend_onnx.convert(model).model, feeds(8, 900)
    for kernels, threads in product((True, False), (1, 3)):
        actual = run_model(converted, given, kernels=kernels, optimize=True, threads=threads)[0]
        assert_same_bits(actual, run_model(model, given, kernels=False, optimize=True, threads=threads)[0])


def test_a_sum_whose_order_varies_needs_reordered_sums():
    model, feeds = attention("concatenated", (3, 3, 3))
    exact, given = Trial(model).agrees(**feeds(2, 21)), feeds(2, 21)
    assert exact.unfused_ops == ["GridSampler"] * 3
    assert [each.op for each in exact.result.reorderable] == ["DeformableAttention"]
    reordered = ascend_onnx.convert(model, reorder_sums=True)
    assert [each.op for each in reordered.reordered] == ascend_ops(reordered.model) == ["DeformableAttention"]
    actual = run_model(reordered.model, given, kernels=True)[0]
    assert_taken("packed")
    np.testing.assert_allclose(actual, exact.original.run(None, given)[0], atol=1e-5)


_SUM = "p = Mul(t, w) y = ReduceSum<keepdims=0>(p, last)"
NEAR_MISSES = {
    "points interleaved": ("u# = Unsqueeze(s#, last)", f"c = Concat<axis=-1>(@u) t = Reshape(c, rows) {_SUM}"),
    "a weight for each channel": (
        "",
        "t = Concat<axis=3>(@s) v = Neg(t) p = Mul(t, v) y = ReduceSum<keepdims=0>(p, last)",
    ),
    "no weights": ("", "t = Concat<axis=3>(@s) y = ReduceSum<keepdims=0>(t, last)"),
    "two weights": ("", f"c = Concat<axis=3>(@s) t = Mul(c, w) {_SUM}"),
    "summed over the queries": (
        "",
        "t = Concat<axis=3>(@s) p = Mul(t, w) two = Constant<value_ints=[2]>() y = ReduceSum<keepdims=0>(p, two)",
    ),
    "summed over a level's points": (
        "u# = Unsqueeze(s#, fourth)",
        "t = Concat<axis=3>(@u) v = Reshape(w, by_level) p = Mul(t, v) k = ReduceSum<keepdims=0>(p, last) "
        "y = ReduceSum<keepdims=0>(k, last)",
    ),
    "queries and channels swapped": ("", f"c = Concat<axis=3>(@s) t = Transpose<perm=[0, 2, 1, 3]>(c) {_SUM}"),
    "a level twice": ("", f"t = Concat<axis=3>(s0, s1, s0) {_SUM}"),
    "samples read elsewhere": (
        "",
        "t = Concat<axis=3>(@s) p = Mul(t, w) a = ReduceSum<keepdims=0>(p, last) b = ReduceSum<keepdims=0>(s1, last) "
        "y = Add(a, b)",
    ),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_the_samples_of_any_other_sum_are_taken_one_by_one(name):
    model, feeds = attention(NEAR_MISSES[name], static=(2, 16))
    assert set(Trial(model).agrees(**feeds(2, 16)).unfused_ops) == {"GridSampler"}


def test_levels_with_other_paddings_are_not_joined():
    model, feeds = attention("concatenated")
    next(each for each in model.graph.node[1].attribute if each.name == "padding_mode").s = b"border"
    assert Trial(model).agrees(**feeds(2, 9)).unfused_ops == ["GridSampler", "GridSampler", "GridSampler2"]


def test_heads_may_have_an_axis_of_their_own():
    nodes = """t = Concat<axis=3>(@s) apart = Constant<value_ints=[2, 3, 16, 7, 12]>() h = Reshape(t, apart)
        spread = Constant<value_ints=[2, 3, 1, 7, 12]>() v = Reshape(w, spread) p = Mul(h, v)
        k = ReduceSum<keepdims=0>(p, last) joined = Constant<value_ints=[2, 48, 7]>() y = Reshape(k, joined)"""
    model, feeds = attention(("", nodes), static=(6, 7))
    assert Trial(model).agrees(**feeds(6, 7)).ops == ["DeformableAttention"]


def test_samples_that_are_measured_are_not_taken_twice():
    nodes = """t = Concat<axis=3>(@s) n = Shape<end=1>(t) q = Shape<start=2, end=3>(t) one = Constant<value_ints=[1]>()
        width = Constant<value_ints=[16]>() terms = Constant<value_ints=[12]>()
        apart = Concat<axis=0>(n, one, width, q, terms) h = Reshape<allowzero=1>(t, apart)
        spread = Concat<axis=0>(n, one, one, q, terms) v = Reshape<allowzero=1>(w, spread)
        p = Mul(h, v) k = ReduceSum<keepdims=0>(p, last) y = Squeeze(k, one)"""
    model, feeds = attention(("", nodes))
    trial = Trial(model).agrees(**feeds(3, 7)).agrees(**feeds(1, 30))
    assert trial.ops == ["DeformableAttention"]
    if not EMPTY_SUM.is_present:
        trial.agrees(**feeds(2, 0))


@pytest.mark.parametrize("shape", [(1, 1, 9, 12), (3, 1, 1, 12), (9, 1), (12,), (3, 1, 9, 12)])
def test_weights_may_be_shared_and_sizes_may_have_other_names(shape):
    model, feeds = attention("stacked")
    for number, port in enumerate(model.graph.input[:-1]):
        port.type.tensor_type.shape.dim[0].dim_param = f"images{number}"
    declared = [size if size in (1, 12) else f"own{size}" for size in shape]
    model.graph.input[-1].CopyFrom(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, declared))
    trial = Trial(model).agrees(**feeds(3, 9) | {"w": normal(np.random.default_rng(0), *shape)})
    assert trial.ops == ["DeformableAttention"]
    assert_taken("packed")


def test_generated_boxes_belong_to_an_image():
    model = roi_align(output_height=9, output_width=9, sampling_ratio=2)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    assert ascend_onnx.verify(model, ascend_onnx.convert(model).model).status == "same"


@pytest.mark.parametrize("sampling_ratio", [0, 1, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("opset", "coordinates"), [(13, None), (16, None), (16, "output_half_pixel"), (20, "half_pixel")]
)
def test_a_roi_align_keeps_its_bits_for_any_box(opset, coordinates, mode, sampling_ratio, strategy):
    attributes = {"mode": mode, "sampling_ratio": sampling_ratio, "spatial_scale": 0.7}
    attributes |= {"coordinate_transformation_mode": coordinates} if coordinates else {}
    trial, rng = Trial(roi_align(opset, output_height=3, output_width=5, **attributes)), np.random.default_rng(0)
    assert (trial.ops, trial.result.needs_library) == (["RoiSampler"], False)
    for shape, count in (((1, 3, 1, 6), 9), ((2, 5, 7, 7), 0), ((3, 43, 9, 14), 40)):
        feeds = box_feeds(rng, shape, count)
        trial.agrees(**feeds).agrees(**feeds | {"x": spoilt(rng, feeds["x"], 0.1)})
    assert_taken(strategy)
    for corner, odd in product(range(4), (np.nan, np.inf, -np.inf, 1e30, -900, 900) if sampling_ratio else (-900, 900)):
        rois = feeds["rois"][:2].copy()
        rois[1, corner] = odd
        trial.check(feeds | {"rois": rois, "images": feeds["images"][:2]})


@pytest.mark.parametrize("image", [2, -1, 2**32])
def test_a_box_of_no_image_is_rejected(image):
    trial, feeds = Trial(roi_align(output_height=2)), box_feeds(np.random.default_rng(0), (2, 8, 4, 4), 3)
    feeds["images"][1] = image
    for way, opened in trial.ways.items():
        if way == "kernels" or not UNCHECKED_BOXES.is_present:
            with pytest.raises(NODE_ERRORS, match=r"out of range \[0, 2\)"):
                opened.run(None, feeds)


def test_a_huge_box_takes_only_the_samples_inside_the_image():
    opened = session(ascend_onnx.convert(roi_align(mode="max", output_width=1)).model, kernels=True)
    feeds = {"x": np.full((1, 512, 3, 3), 2, np.float32), "images": np.zeros(50, np.int64)}
    # Taken one by one, these would be 6 * 10^12 samples.
    rois = np.tile(np.float32([-8000, -8000, 8000, 8000]), (50, 1))
    assert (opened.run(None, feeds | {"rois": rois})[0] == 2).all()
    with pytest.raises(InvalidArgument, match=r"over 2\^28 samples"):
        opened.run(None, feeds | {"rois": 1e9 * rois})


def test_boxes_keep_their_bits_on_threads():
    model = roi_align(output_height=7, output_width=7, sampling_ratio=2)
    feeds = box_feeds(np.random.default_rng(0), (2, 70, 200, 180), 300)
    actual = run_model(ascend_onnx.convert(model).model, feeds, kernels=True, optimize=True, threads=3)[0]
    assert_same_bits(actual, run_model(model, feeds, kernels=False, optimize=True)[0])


def test_below_opset_13_a_roi_align_needs_the_library():
    model = roi_align(11, output_height=4)
    assert "--require-library" in Trial(model).reasons
    feeds = box_feeds(np.random.default_rng(0), (2, 8, 9, 9), 30)
    assert Trial(model, require_library=True).agrees(**feeds).ops == ["RoiSampler"]


@pytest.mark.parametrize(
    ("element", "side", "node", "reason"),
    [
        ("float", 40, 'GridSample<mode="cubic">(x, g)', "cubically"),
        ("float", 40, 'GridSample<mode="bilinear">(x, g)', "opset 20 has no mode 'bilinear'"),
        ("float", 40, 'GridSample<padding_mode="wrap">(x, g)', "padding_mode is 'wrap'"),
        ("double", 40, "GridSample(x, g)", "samples in double"),
        ("float16", 40, "GridSample(x, g)", "samples in float16"),
        ("float", 2, "GridSample(x, g)", "so few samples"),
        ("float", 40, "com.microsoft.GridSample(x, g)", "the work of com.microsoft.GridSample"),
        ("float", 40, "DeformConv(x, x, g)", "the work of DeformConv"),
        ("float", 40, "MaxRoiPool<pooled_shape=[2, 2]>(x, g)", "the work of MaxRoiPool"),
    ],
)
def test_a_sampling_node_that_stays_gets_a_reason(element, side, node, reason):
    text = f"({element}[1, 3, 9, 9] x, {element}[1, {side}, {side}, 2] g) => ({element}[?, ?, ?, ?] y) {{ y = {node} }}"
    result = ascend_onnx.convert(parse(text, imports=', "com.microsoft": 1'))
    assert not result.changed
    assert [reason in each.reason for each in result.skipped] == [True], result.skipped


def test_a_lowered_model_has_the_nodes_that_were_replaced():
    for model in (grid_sample(opset=16), roi_align(13, output_height=2), attention("concatenated")[0]):
        lowered = ascend_onnx.lower(ascend_onnx.convert(model).model)
        onnx.checker.check_model(lowered, full_check=True)
        assert op_types(lowered) == op_types(model)


# Prints the bytes by which one run raises the peak, and those of its output.
PEAK_OF_A_RUN = """
import re, numpy, ascend_onnx
def held(field): return 1024 * int(re.findall(field + r":\\s*(\\d+)", open("/proc/self/status").read())[0])
session, feeds = ascend_onnx.InferenceSession("model.onnx"), dict(numpy.load("feeds.npz"))
open("/proc/self/clear_refs", "w").write("5")
before = held("VmRSS")
(y,) = session.run(None, feeds)
print(held("VmHWM") - before, y.nbytes)"""


def large_case(kind, rng):
    """A model, and inputs whose images take 20 MB."""
    if kind == "attention":
        text = """(float[N, C, H, W] x, float[N, Q, 16, 2] grid, float[N, 1, Q, 16] w) => (float[N, C, Q] y)
            <int64[1] last = {3}> { s = GridSample(x, grid) p = Mul(s, w) y = ReduceSum<keepdims=0>(p, last) }"""
        feeds = {"grid": points(rng, 1, 40_000, 16, 2), "w": normal(rng, 1, 1, 40_000, 16)}
        return parse(text, 20), feeds | {"x": normal(rng, 1, 32, 400, 400)}
    if kind == "boxes":
        return roi_align(output_height=7, output_width=7), box_feeds(rng, (1, 32, 400, 400), 200)
    return grid_sample(), {"x": normal(rng, 1, 32, 400, 400), "grid": points(rng, 1, 400, 400, 2)}


@pytest.mark.skipif(not HAS_OUR_FORMULAS, reason="reads the peak memory of our kernels from /proc")
@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer takes memory of its own")
@pytest.mark.parametrize("kind", ["grid", "attention", "boxes"])
def test_a_run_needs_its_output_and_at_most_one_copy_of_the_images(kind, tmp_path):
    model, feeds = large_case(kind, np.random.default_rng(0))
    ascend_onnx.convert(model).save(tmp_path / "model.onnx")
    np.savez(tmp_path / "feeds.npz", **feeds)
    needed, output = map(int, subprocess.check_output([sys.executable, "-c", PEAK_OF_A_RUN], cwd=tmp_path).split())
    code_and_stacks = 6 << 20
    assert output <= needed < output + feeds["x"].nbytes + code_and_stacks
