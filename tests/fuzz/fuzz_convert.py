"""Mutates models and converts them: `python tests/fuzz/fuzz_convert.py COUNT [FIRST_SEED]`.

Any outcome is fine but a crash, an error other than a clear one, or a changed result. A finding prints its seed;
`try_seed(seed)` repeats it.
"""

import faulthandler
import os
import random
import sys
import traceback

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from model_tools import session
from onnx import helper, numpy_helper
from op_cases import assert_same_bits
from random_bodies import nested
from random_edges import Layer
from random_idioms import IDIOMS, Sketch

import ascend_onnx
from ascend_onnx.graph.errors import InputError

SMALL = [0, 1, -1, 2, -2, 3, 5, -7]
HUGE = [64, 2**31 - 1, 2**32 + 1, 2**62, 2**63 - 1, -(2**63)]
OPS = [
    *("Gather", "GatherND", "GatherElements", "ScatterND", "ScatterElements", "OneHot", "Equal", "Where", "Range"),
    *("Reshape", "Expand", "Tile", "Slice", "Concat", "Squeeze", "Unsqueeze", "Transpose", "Flatten", "Shape", "Size"),
    *("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Clip", "Neg", "Not", "Identity", "MatMul", "Pad", "If", "Loop"),
    *("NonZero", "TopK", "CumSum", "ReduceSum", "Split", "SplitToSequence", "SequenceAt"),
]


def mutate(model, rng, numbers):
    graph = model.graph
    node, kind = rng.choice(graph.node), rng.randrange(10)
    names = [each.name for each in (*graph.input, *graph.initializer)] + [
        out for each in graph.node for out in each.output
    ]
    tensors = [*graph.initializer, *(a.t for each in graph.node for a in each.attribute if a.HasField("t"))]
    if kind == 0:
        node.op_type = rng.choice(OPS)
    elif kind in (1, 2) and node.input:
        node.input[rng.randrange(len(node.input))] = rng.choice([*names, "", "undefined"])
    elif kind == 3:
        del rng.choice([node.input, node.input, node.output, node.attribute])[-1:]
    elif kind == 4:
        name = rng.choice([each.name for each in node.attribute] or ["axis", "batch_dims", "perm", "reduction"])
        value = rng.choice([rng.choice(numbers)] * 4 + [rng.choices(numbers, k=rng.randint(1, 3)), 0.5, "max"])
        kept = [each for each in node.attribute if each.name != name]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute(name, value)])
    elif kind in (5, 6, 7) and tensors:
        tensor = rng.choice(tensors)
        shape = tuple(tensor.dims) if kind < 7 else rng.choice([(), (0,), (1,), (2,), (1, 1), (2, 2)])
        array = np.array(rng.choices(numbers, k=int(np.prod(shape)))).reshape(shape)
        dtype = (
            helper.tensor_dtype_to_np_dtype(tensor.data_type) if kind < 7 else rng.choice(["int64", "float32", "bool"])
        )
        with np.errstate(all="ignore"):
            tensor.CopyFrom(numpy_helper.from_array(array.astype(dtype), tensor.name))
    elif kind == 8:
        sizes = rng.choice(graph.input).type.tensor_type.shape.dim
        (rng.choice(sizes) if sizes and rng.random() < 0.7 else sizes.add()).dim_value = rng.choice(numbers)
    else:
        model.opset_import[0].version = rng.choice([1, 7, 9, 11, 13, 18, 999, -1])


def flip_bytes(model, rng):
    content = bytearray(model.SerializeToString())
    for _ in range(rng.randint(1, 3)):
        content[rng.randrange(len(content))] = rng.randrange(256)
    try:
        return onnx.load_model_from_string(bytes(content))
    except DecodeError:
        return model


def draw_model(seed, rng):
    if rng.random() < 0.15:
        layer = Layer(seed)
        return layer.model(), layer.feeds(5, 9)
    sketch = Sketch(seed, near_miss=False, links=rng.choice([0, 1, 3]))
    return rng.choice(list(IDIOMS.values()))(sketch), sketch.feeds(np.random.default_rng(seed))


def runs(model, feeds):
    """Tried in a child: a mutant may be wrong in any way, and can crash onnxruntime."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    faulthandler.disable()
    try:
        session(model).run(None, feeds)
        os._exit(0)
    finally:
        os._exit(1)


def try_seed(seed):
    rng = random.Random(seed)
    model, feeds = draw_model(seed, rng)
    already_converted = rng.random() < 0.2
    model = ascend_onnx.convert(model).model if already_converted else model
    # Only models with small numbers are run: onnxruntime itself would try to allocate the others.
    runnable = rng.random() < 0.5 and not already_converted
    for _ in range(rng.randint(1, 3)):
        mutate(model, rng, SMALL if runnable else SMALL + HUGE)
    if rng.random() < 0.4 and all(node.output for node in model.graph.node):
        model, feeds["trips"] = nested(model, rng), np.array(rng.choice([0, 2]))
    if not runnable and rng.random() < 0.4:
        model = flip_bytes(model, rng)
    try:
        converted = ascend_onnx.convert(model, require_library=rng.random() < 0.3)
        lowered = ascend_onnx.lower(converted.model)
    except InputError:
        return
    if not runnable or not converted.rewrites or not runs(model, feeds):
        return
    expected = session(model).run(None, feeds)
    for opened in (session(converted.model, kernels=True), session(lowered)):
        for pair in zip(opened.run(None, feeds), expected, strict=True):
            assert_same_bits(*pair)


def main():
    faulthandler.enable()
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    findings = {}
    for seed in range(first, first + count):
        faulthandler.dump_traceback_later(60, exit=True)
        if sys.stderr.isatty():
            print(f"seed {seed}", end="\r", file=sys.stderr)  # the last one shown is the one that crashed
        try:
            try_seed(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            findings.setdefault(
                f"{place.filename}:{place.lineno}", f"seed {seed}: {type(error).__name__}: {error}"[:200]
            )
    for place, finding in findings.items():
        print(place, finding)
    print(f"{count} models, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
