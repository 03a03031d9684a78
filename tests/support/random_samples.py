"""Models that sample: GridSample, RoiAlign, and deformable attention in the ways that people write it."""

import random

import numpy as np
from model_tools import parse

PADDINGS = ("zeros", "border", "reflection")
ODD_NUMBERS = np.float32([np.nan, np.inf, -np.inf, 3e38, -1e19, 2e18, -4e17, 1e12, 8e6, -3e6, 5e5, -0.0, 1e-40])


def sampling_attributes(opset, mode="linear", padding="zeros", align=0):
    mode = "bilinear" if (mode, opset < 20) == ("linear", True) else mode
    return f'<mode="{mode}", padding_mode="{padding}", align_corners={align}>'


def spoilt(rng, array, share=0.03):
    return np.where(rng.random(array.shape) < share, rng.choice(ODD_NUMBERS, array.shape), array)


def points(rng, *shape):
    """In and around an image. Many are round, and so lie on a pixel or halfway between two."""
    places = rng.uniform(-1, 1, shape) * rng.choice([0.9, 1.2, 6], shape, p=[0.8, 0.15, 0.05])
    return np.where(rng.random(shape) < 0.2, np.round(4 * places) / 4, places).astype(np.float32)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def grid_sample(axes=2, opset=20, **settings):
    sizes = ", ".join("?" * axes)
    signature = f"(float[N, C, {sizes}] x, float[N, {sizes}, {axes}] grid) => (float[N, C, {sizes}] y)"
    return parse(f"{signature} {{ y = GridSample{sampling_attributes(opset, **settings)}(x, grid) }}", opset)


def roi_align(opset=16, **attributes):
    listed = ", ".join(f"{name}={value!r}".replace("'", '"') for name, value in attributes.items())
    signature = "(float[N, C, H, W] x, float[R, 4] rois, int64[R] images) => (float[R, C, ?, ?] y)"
    return parse(f"{signature} {{ y = RoiAlign<{listed}>(x, rois, images) }}", opset)


def box_feeds(rng, shape, count):
    """Some boxes reach past the image, and some are mere points."""
    reach = np.float32(shape[:1:-1])
    corners = rng.uniform(-0.3, 1.1, (count, 2)) * reach
    sides = rng.uniform(0, 1, (count, 2)) * reach * rng.choice([0, 0.2, 1, 3], (count, 1))
    rois = np.concatenate([corners, corners + sides], 1).astype(np.float32)
    return {"x": normal(rng, *shape), "rois": rois, "images": rng.integers(0, shape[0], count)}


def _each(template, levels):
    return " ".join(template.replace("#", str(level)) for level in range(levels))


def _names(stem, levels):
    return ", ".join(f"{stem}{level}" for level in range(levels))


_SUM = "p = Mul(t, w) y = ReduceSum<keepdims=0>(p, last)"
# The nodes from the samples s0, s1... and the weights w to y. `@u` stands for u0, u1...; `#` repeats for each level.
SPELLINGS = {
    "concatenated": ("", f"t = Concat<axis=-1>(@s) {_SUM}"),
    "weights first": ("", "t = Concat<axis=3>(@s) p = Mul(w, t) y = ReduceSum<keepdims=0>(p, last)"),
    "stacked": ("u# = Unsqueeze(s#, fourth)", f"c = Concat<axis=-2>(@u) t = Reshape(c, rows) {_SUM}"),
    "stacked, and flattened by its own shape": (
        "u# = Unsqueeze(s#, fourth)",
        f"c = Concat<axis=3>(@u) lead = Shape<end=3>(c) size = Concat<axis=0>(lead, last) t = Reshape(c, size) {_SUM}",
    ),
    "stacked, and summed over two axes": (
        "u# = Unsqueeze(s#, fourth)",
        "t = Concat<axis=3>(@u) v = Reshape(w, by_level) p = Mul(t, v) y = ReduceSum<keepdims=0>(p, last_two)",
    ),
    "weighted level by level": (
        "p# = Mul(s#, w#)",
        "t = Concat<axis=3>(@p) y = ReduceSum<keepdims=0>(t, last)",
    ),
    "summed level by level": ("p# = Mul(s#, w#) r# = ReduceSum<keepdims=0>(p#, last)", "y = Sum(@r)"),
    "with the axis kept": ("", "t = Concat<axis=3>(@s) p = Mul(t, w) k = ReduceSum(p, last) y = Squeeze(k, last)"),
}


def attention(spelling, per_level=(4, 4, 4), channels=16, opset=20, static=None, **settings):
    """The model, and a function from numbers of images and queries to inputs. `static` fixes those two."""
    levels, terms = len(per_level), sum(per_level)
    for_each, rest = SPELLINGS.get(spelling, spelling)
    for stem in "supr":
        rest = rest.replace(f"@{stem}", _names(stem, levels))
    images, queries = static or "NQ"
    inputs = "".join(
        f"float[{images}, {channels}, ?, ?] x{level}, float[{images}, {queries}, {count}, 2] g{level}, "
        for level, count in enumerate(per_level)
    )
    nodes = _each(f"s# = GridSample{sampling_attributes(opset, **settings)}(x#, g#)", levels)
    nodes += f" {_names('w', levels)} = Split<axis=3>(w, parts)" * ("w#" in for_each)
    nodes += f" {_each(for_each, levels)} {rest}"
    constants = {"last": [-1], "fourth": [3], "last_two": [-2, -1], "parts": per_level, "rows": [0, 0, 0, terms]}
    constants["by_level"] = [0, 0, 0, levels, terms // levels]
    signature = f"({inputs}float[{images}, 1, {queries}, {terms}] w) => (float[?, ?, ?] y)"
    read = {name: each for name, each in constants.items() if f"{name})" in nodes}
    rng = np.random.default_rng(0)

    def feeds(images, queries):
        given = {f"x{level}": normal(rng, images, channels, 3 + 2 * level, 9 - level) for level in range(levels)}
        given |= {f"g{level}": points(rng, images, queries, count, 2) for level, count in enumerate(per_level)}
        return given | {"w": normal(rng, images, 1, queries, terms)}

    return parse(f"{signature} {{ {nodes} }}", opset, **read), feeds


def _settings(choose):
    return {"mode": choose(["linear", "linear", "nearest"]), "padding": choose(PADDINGS), "align": choose([0, 1])}


def warped_image(seed, opset):
    choose, rng, opset = random.Random(seed).choice, np.random.default_rng(seed), max(opset, 16)
    axes, channels = choose([2, 3]) if opset >= 20 else 2, choose([1, 3, 12])
    feeds = [
        {"x": normal(rng, 2, channels, *[5, 7, 4][:axes]), "grid": points(rng, 2, *[count, 6, 2][:axes], axes)}
        for count in (30, 1)
    ]
    return grid_sample(axes, opset, **_settings(choose)), feeds


def attended_levels(seed, opset):
    choose = random.Random(seed).choice
    per_level, channels = choose([(4, 4, 4), (2, 2), (4,), (3, 3)]), choose([2, 16])
    model, feeds = attention(choose(list(SPELLINGS)), per_level, channels, max(opset, 16), **_settings(choose))
    return model, [feeds(2, 20), feeds(1, 1)]


def pooled_boxes(seed, opset):
    choose, rng = random.Random(seed).choice, np.random.default_rng(seed)
    attributes = {"mode": choose(["avg", "max"]), "sampling_ratio": choose([0, 2]), "output_width": 3}
    if opset >= 16:
        attributes["coordinate_transformation_mode"] = choose(["half_pixel", "output_half_pixel"])
    return roi_align(opset, **attributes), [box_feeds(rng, (2, choose([3, 12]), 6, 9), count) for count in (20, 1)]
