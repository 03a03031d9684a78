"""The rewrite rules, one file per idiom. Private.

A rule returns a match, raises `Declined` with a reason, or returns None to let the next rule try.
"""

from typing import Any

from ascend_onnx.converters.engine.match import Idiom
from ascend_onnx.converters.rules import (
    gather,
    index_write,
    message_passing,
    npu_one_hot,
    one_hot,
    padded_lookup,
    table_product,
)
from ascend_onnx.converters.rules.readings.hot import hot_of
from ascend_onnx.converters.rules.readings.slicing import slicing_of
from ascend_onnx.converters.rules.readings.writes import write_of
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS

# Each sweep visits the whole model. Gathers come last, because a scatter may absorb the gather that feeds it.
SWEEPS: tuple[tuple[Idiom[Any], ...], ...] = (
    (
        Idiom(("NPUOneHot",), lambda context, node: node, (npu_one_hot.match,), npu_one_hot.NPU_DOMAIN),
        Idiom(("OneHot", "Equal", *SCATTERS), hot_of, (table_product.match, one_hot.match)),
        Idiom(SCATTERS, write_of, (message_passing.match, index_write.match_fill, index_write.match_slices)),
    ),
    (Idiom(GATHERS, slicing_of, (padded_lookup.match, gather.match)),),
)
