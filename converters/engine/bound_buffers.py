"""With IOBinding, a model's output may be the very buffer of one of its inputs.

The kernels allow that, and so does the general spelling of a function body. Standard operators do not, and an export
gets by only through the copies that a rewrite removes. So `convert` marks where the original had one, and `lower`
makes one there again.
"""

import onnx_ir as ir

from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import exact_quotient, is_static
from ascend_onnx.ops.domain.definition import SPELLING, Size, Spelling, conflict
from ascend_onnx.ops.domain.registry import runs_in_place

_MARK = "ascend.output_may_overlap_inputs"
_SHARE_THEIR_INPUTS_BUFFER = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


def _buffer_of(value: ir.Value | None) -> ir.Value | None:
    while value is not None and (node := value.producer()) and node.op_type in _SHARE_THEIR_INPUTS_BUFFER:
        value = next(iter(node.inputs), None)
    return value


def inputs_read_by(node: ir.Node) -> set[ir.Value]:
    """The inputs of a graph whose own buffers the node reads while it writes."""
    if node.op_type in _SHARE_THEIR_INPUTS_BUFFER:
        return set()
    copies_first = node.op_type in SCATTERS or runs_in_place(node.domain, node.op_type)
    buffers = map(_buffer_of, node.inputs[1:] if copies_first else node.inputs)
    return {each for each in buffers if each is not None and each.is_graph_input()}


def _never_equal(size: Size, other: Size) -> bool:
    """Whether the two sizes always differ. Both may be 0, which is harmless, since no buffer is written then."""
    factor = exact_quotient(other, size)
    return conflict(size, other) or (is_static(factor) and factor != 1)


def _could_be_one_buffer(facts: Facts, left: ir.Value, right: ir.Value) -> bool:
    shapes = facts[left].shape or (), facts[right].shape or ()
    differ = len(shapes[0]) == len(shapes[1]) and any(map(_never_equal, *shapes))
    return facts[left].type == facts[right].type and not differ


def mark_if_exposed(facts: Facts, node: ir.Node, read_before: set[ir.Value]) -> None:
    output = node.outputs[0]
    if not output.is_graph_output() or not (exposed := inputs_read_by(node) - read_before):
        return
    node.metadata_props[_MARK] = "\n".join(sorted(each.name or "" for each in exposed))
    if SPELLING.name in node.attributes and any(_could_be_one_buffer(facts, each, output) for each in exposed):
        node.attributes[SPELLING.name] = ir.AttrInt64(SPELLING.name, int(Spelling.GENERAL))


def copy_exposed_inputs(editor: Editor, node: ir.Node, result: ir.Value) -> ir.Value:
    """The lowered node's result, computed from copies of some of its inputs.

    A user may bind the output to an input's buffer. That was safe if the original had finished reading the input before
    it wrote, and a copy keeps it safe.
    """
    marked, last = node.metadata_props.pop(_MARK, "").split("\n"), result.producer()
    exposed = {each for each in inputs_read_by(last) if each.name in marked} if last else set()
    if last is None or not exposed:
        return result

    inputs = [editor.copied(each) if each is not None and _buffer_of(each) in exposed else each for each in last.inputs]
    return editor.node(last.op_type, inputs, last.attributes)
