"""The rewrite rules, one file per idiom. Private.

A rule returns a match, raises `Declined` with a reason, or returns None to let the next rule try.
"""

from typing import Any

from ascend_onnx.converters.engine.match import Idiom
from ascend_onnx.converters.rules import (
    embedding_bag,
    gather,
    index_write,
    message_passing,
    npu_one_hot,
    one_hot,
    one_hot_columns,
    padded_lookup,
    padded_pooling,
    table_product,
)
from ascend_onnx.converters.rules.readings.bags import bags_of
from ascend_onnx.converters.rules.readings.hot import hot_of
from ascend_onnx.converters.rules.readings.slicing import slicing_of
from ascend_onnx.converters.rules.readings.writes import write_of
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS
from ascend_onnx.graph.analysis.transfers.contrib import ML

# Each sweep visits the whole model. Gathers come last, because a scatter or a bag may absorb the one that feeds it.
SWEEPS: tuple[tuple[Idiom[Any], ...], ...] = (
    (
        Idiom(("Loop",), bags_of, (embedding_bag.match,)),
        Idiom(("ReduceSum",), padded_pooling.summation_of, (padded_pooling.match_total_weight,)),
        Idiom(("MatMul",), one_hot_columns.linear_of, (one_hot_columns.match,)),
        Idiom(("LinearClassifier", "LinearRegressor"), one_hot_columns.linear_of, (one_hot_columns.match,), ML),
    ),
    (
        Idiom(("ReduceSum", "ReduceMean"), padded_pooling.summation_of, (padded_pooling.match,)),
        Idiom(("NPUOneHot",), lambda context, node: node, (npu_one_hot.match,), npu_one_hot.NPU_DOMAIN),
        Idiom(("OneHot", "Equal", *SCATTERS), hot_of, (table_product.match, one_hot.match)),
        Idiom(SCATTERS, write_of, (message_passing.match, index_write.match_fill, index_write.match_slices)),
    ),
    (Idiom(GATHERS, slicing_of, (padded_lookup.match, gather.match)),),
)
