"""Before 1.23, onnxruntime rounds float16 in other places once any library of custom operators is loaded.

It computes most float16 operators in float32. A node that does have a float16 kernel joins them if it stands alone
between two such operators, so that nothing is rounded there. With a library loaded, it never does.
"""

import warnings

import onnx
import onnxruntime as ort

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError
from ascend_onnx.graph.runtime import session_options
from ascend_onnx.ops.domain.definition import DOMAIN

_MENDED_IN = (1, 23)
_FLOAT16 = onnx.TensorProto.FLOAT16
# These have a float16 kernel, or give no float, so they never work in float32 by their own need.
_ONLY_MOVE = frozenset(
    {
        *("Constant", "ConstantOfShape", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Shape"),
        *("Size", "Transpose", "Slice", "Split", "Concat", "Gather", "GatherElements", "GatherND"),
        *("ScatterElements", "ScatterND", "Cast", "CastLike", "If", "Loop", "Scan"),
    }
)


def _declared_as_float16(body: walk.Body) -> set[str]:
    ports = (*body.input, *body.output) if isinstance(body, onnx.GraphProto) else ()
    # As text, the type shows its elements at any depth of sequences.
    names = {each.name for each in (*ports, *body.value_info) if f"elem_type: {_FLOAT16}\n" in str(each.type)}
    weights = body.initializer if isinstance(body, onnx.GraphProto) else ()
    return names | {each.name for each in weights if each.data_type == _FLOAT16}


def _makes_float16(node: onnx.NodeProto) -> bool:
    types = (each.i if each.name in ("to", "dtype", "output_dtype") else each.t.data_type for each in node.attribute)
    return _FLOAT16 in types


def _computes_in_float16(model: onnx.ModelProto) -> bool:
    """Whether float16 may reach an operator that works in float32. In doubt, it does."""
    halves = set().union(*map(_declared_as_float16, walk.bodies(model)))
    nodes = list(walk.own_nodes(model))
    halves.update(name for node in nodes if _makes_float16(node) for name in node.output)
    moving = [node for node in nodes if node.domain == DOMAIN or node.op_type in _ONLY_MOVE]
    computing = [node for node in nodes if node.domain != DOMAIN and node.op_type not in _ONLY_MOVE]
    # Names are not followed into bodies.
    if halves and computing and any(any(walk.graphs_in(node.attribute)) for node in moving):
        return True
    known = -1
    while known < len(halves):  # once more, for nodes that are out of order
        known = len(halves)
        for node in (each for each in moving if each.op_type not in ("Cast", "Shape", "Size")):
            if not halves.isdisjoint(node.input):
                halves.update(node.output)
    return any(not halves.isdisjoint([*node.input, *node.output]) for node in computing)


def allows_library(model: onnx.ModelProto, options: ort.SessionOptions | None = None) -> bool:
    """False, with a warning, for a model that must run on its function bodies. Raises if it cannot."""
    if session_options.RELEASE >= _MENDED_IN or not _computes_in_float16(model):
        return True
    fault = f"onnxruntime {ort.__version__} changes float16 results once the kernel library is loaded"
    remedy = "install onnxruntime 1.23 or later"
    ours = {node.op_type for node in walk.own_nodes(model) if node.domain == DOMAIN}
    if not ours <= {each.name for each in model.functions if each.domain == DOMAIN}:
        raise InputError(f"{fault}, and this model needs the library: {remedy}")
    if options is not None and session_options.has_kernels(options):
        raise InputError(f"{fault}, and these session options have it: pass others, or {remedy}")
    if ours:
        warnings.warn(f"{fault}, so this model runs without it, and gains no speed: {remedy}", stacklevel=3)
    return False
