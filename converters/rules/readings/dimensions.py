"""Tells users which dimensions a rule needs to be equal, in the terms of their model."""

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.ops.domain.definition import Size


def _input_dimension(context: Context, size: Size) -> str | None:
    """The named dimension of the model's inputs that the size equals, if inputs have their declared shapes."""
    facts = context.facts
    for value in context.model.graph.inputs:
        for axis, own in enumerate(facts[value].shape or ()):
            if facts.symbols.agree(own, size):
                name = facts.symbols.names.get(own)
                return f"axis {axis} of the input {value.name!r}" + (f" (now {name!r})" if name else "")
    return None


def how_to_equate(context: Context, left: Size, right: Size) -> str:
    """Advice where the model's inputs can settle that two sizes are equal, and otherwise why they cannot."""
    open_sizes = [size for size in (left, right) if not is_static(size)]
    dimensions = [each for size in open_sizes if (each := _input_dimension(context, size))]
    if len(dimensions) < len(open_sizes) or not dimensions:
        return "the model computes one of the two sizes, and nothing shows that it equals the other"
    if len(dimensions) == 2:
        return f"if they are always equal, give {dimensions[0]} and {dimensions[1]} one name"
    return f"if it is always {left if is_static(left) else right}, declare that size for {dimensions[0]}"
