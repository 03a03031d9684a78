"""Shape inference through `ascend` nodes."""

import onnx

from ascend_onnx.graph import walk
from ascend_onnx.graph.errors import InputError, brief
from ascend_onnx.graph.io.files import ModelLike, PathLike, load
from ascend_onnx.ops.domain.definition import DOMAIN
from ascend_onnx.ops.domain.registry import definition_of, register_schemas


def check_ascend_nodes(model: onnx.ModelProto) -> None:
    """What can be checked without types. `onnx.checker` passes a misspelt operator in a custom domain."""
    for node in (each for each in walk.nodes(model) if each.domain == DOMAIN):
        try:
            op = definition_of(node.op_type)
            own = {
                each.name: onnx.helper.get_attribute_value(each) for each in node.attribute if not each.ref_attr_name
            }
            op.check_outputs(own, len(node.output))
            op.fitted(own).all_inputs([name or None for name in node.input])
            if len(own) == len(node.attribute):
                op.complete(own)
        except ValueError as error:
            raise InputError(f"node {walk.label(node)!r} ({DOMAIN}.{node.op_type}): {error}") from None


def infer_shapes(model: ModelLike, *, base_dir: PathLike | None = None) -> onnx.ModelProto:
    """The model with types and shapes inferred through `ascend` nodes. A malformed one is a ValueError."""
    stored = load(model, base_dir)
    check_ascend_nodes(stored.proto)
    register_schemas()
    try:
        inferred = onnx.shape_inference.infer_shapes(stored.proto, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise InputError(brief(error)) from None
    return stored.with_proto(inferred).for_caller()
