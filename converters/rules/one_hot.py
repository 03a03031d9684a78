"""To OneHot: any one-hot tensor, with the Casts, Transposes and arithmetic that follow it."""

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.editor import Editor
from ascend_onnx.converters.engine.match import Match
from ascend_onnx.converters.rules.readings.hot import Hot
from ascend_onnx.graph.analysis.addressing import SCATTERS
from ascend_onnx.ops.domain.definition import Spelling


def match(context: Context, hot: Hot) -> Match:
    def inputs(editor: Editor) -> list[ir.Value]:
        classes = editor.value(hot.classes)
        return [hot.indices(editor), classes, editor.value(hot.on), editor.value(hot.off)]

    attributes = {"axis": -1 if hot.is_last else hot.axis, "wrap_negative": hot.wrap_negative, "strict": hot.strict}
    if hot.region.anchor.op_type in SCATTERS:
        attributes["spelling"] = int(Spelling.ELEMENTS)
    return Match(hot.region, "OneHot", context.facts[hot.value].type, inputs, attributes, checks=hot.checks)
