"""Products with matrices that an index picks, in the forms that exporters write."""

import random

import numpy as np
from model_tools import parse

# The weights' shape, the indices', and the nodes from `picked` to the operand `w`, whose matrices are H x W.
FORMS = {
    "as stored": ("EHW", "T", "w = Identity(picked)"),
    "transposed": ("EWH", "T", "w = Transpose<perm=[0, 2, 1]>(picked)"),
    "rows of an embedding": (("E", "H*W"), "T", "w = Reshape(picked, stack)"),
    "rows, transposed": (("E", "H*W"), "T", "v = Reshape(picked, turned) w = Transpose<perm=[0, 2, 1]>(v)"),
    "two experts for each token": ("EHW", "T2", "w = Reshape(picked, stack)"),
    "experts first": ("EHW", "T2", "v = Transpose<perm=[1, 0, 2, 3]>(picked) w = Reshape(v, stack)"),
    "blocks": ("E2HW", "T", "w = Reshape(picked, stack)"),
    "transposed, then flattened": ("EWH", "T2", "v = Transpose<perm=[0, 1, 3, 2]>(picked) w = Reshape(v, stack)"),
}


def indexed_product(form, *, on_left, sizes, opset=18, by_nd=False, is_constant=True, scale=None, dtype="float32"):
    """The model, and a function from a number of tokens to inputs. `sizes` has E, H, W, and X for x's free side."""
    weight_axes, index_axes, between = FORMS[form]
    rng, (height, width, side) = np.random.default_rng(0), (sizes[name] for name in "HWX")
    lengths = sizes | {"2": 2, "H*W": height * width}
    weights = rng.standard_normal([lengths[name] for name in weight_axes]).astype(dtype)
    each_token = 2 if "2" in (*weight_axes, *index_axes) else 1
    x_matrix, element = (width, side) if on_left else (side, height), {"float32": "float", "float64": "double"}[dtype]
    inputs = f"int64[{', '.join(index_axes)}] i, {element}[P, {x_matrix[0]}, {x_matrix[1]}] x"
    gather = (
        "column = Unsqueeze(i, last) picked = GatherND(weights, column)" if by_nd else "picked = Gather(weights, i)"
    )
    product = "MatMul(w, x)" if on_left else "MatMul(x, w)"
    ending = f"y = {product}" if scale is None else f"p = {product} y = Mul(p, scale)"
    constants = {"stack": [-1, height, width], "turned": [-1, width, height], "last": [-1]}
    constants |= {"scale": np.array(scale or 1, dtype)} | ({"weights": weights} if is_constant else {})
    inputs += "" if is_constant else f", {element}{list(weights.shape)} weights"
    text = f"({inputs}) => ({element}[P, ?, ?] y) {{ {gather} {between} {ending} }}"

    def feeds(tokens):
        index = rng.integers(-sizes["E"], sizes["E"], (tokens, 2)[: len(index_axes)])
        x = rng.standard_normal((tokens * each_token, *x_matrix)).astype(dtype)
        return {"i": index, "x": x} | ({} if is_constant else {"weights": weights})

    return parse(text, opset, **{name: each for name, each in constants.items() if name in text}), feeds


def picked_matrices(seed, opset):
    choose = random.Random(seed).choice
    sizes = {"E": choose([1, 3, 8]), "H": choose([16, 17, 96]), "W": choose([16, 33, 300]), "X": choose([1, 1, 2, 5])}
    options = {name: choose([False, True]) for name in ("on_left", "by_nd", "is_constant")}
    options |= {"scale": choose([None, None, 0.3]), "dtype": choose(["float32", "float32", "float64"])}
    model, feeds = indexed_product(choose(list(FORMS)), sizes=sizes, opset=opset, **options)
    stray = feeds(3)
    stray["i"].flat[1] = sizes["E"]
    return model, [feeds(20), feeds(1), stray]
