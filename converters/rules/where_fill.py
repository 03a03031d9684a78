"""To MaskedFill: a Where that puts one value into a tensor, which is how the old exporter writes `x[mask] = c`."""

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match, Region
from ascend_onnx.converters.rules.readings.levels import fits_where, level_of
from ascend_onnx.converters.rules.readings.masks import Mask
from ascend_onnx.graph.analysis.sizes import is_static, product
from ascend_onnx.ops.domain.definition import Spelling

# onnxruntime's Where is as fast on fewer elements, and where each flag holds for a longer run of them.
_LEAST_ELEMENTS, _LONGEST_RUN = 4096, 16


def match(context: Context, node: ir.Node) -> Match | None:
    facts, (condition, chosen, data) = context.facts, node.inputs
    result, level, mask = facts[node.outputs[0]], level_of(facts, chosen), Mask.of(facts, condition)
    shape, view = facts[data].shape, facts.view(data)
    if level is None or mask is None or shape is None or view is None or result.shape is None or result.fixed:
        return None
    if not fits_where(level, result.type) or len(shape) != len(result.shape) or view.uniform or mask.view.uniform:
        return None
    mask = Mask(mask.view.broadcast(result.shape), mask.element)
    must_equal = (*zip(shape, result.shape, strict=True), *mask.must_equal)
    run, size = product(shape[mask.least_rank :]), result.static_size
    pays = is_static(run) and run <= _LONGEST_RUN and (size is None or size >= _LEAST_ELEMENTS)
    if not pays or not all(facts.symbols.agree(*pair) for pair in must_equal):
        return None

    def inputs(editor: Editor) -> list[ir.Value | None]:
        editor.require_equal(*must_equal)
        value = editor.value(level)
        return [data, mask.flags(editor, mask.least_rank), value]

    return Match(Region(node), "MaskedFill", result.type, inputs, {"spelling": int(Spelling.ELEMENTS)})
