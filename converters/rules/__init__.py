"""The rewrite rules, one file per idiom. Private.

A rule returns a match, raises `Declined` with a reason, or returns None to let the next rule try.
"""

from typing import Any

import onnx_ir as ir

from ascend_onnx.converters.engine.context import Context
from ascend_onnx.converters.engine.match import Idiom
from ascend_onnx.converters.rules import (
    box_write,
    embedding_bag,
    gather,
    index_write,
    indexed_product,
    masked_select,
    masked_write,
    message_passing,
    npu_one_hot,
    one_hot,
    one_hot_columns,
    padded_lookup,
    padded_pooling,
    repeat,
    sampling,
    sorted_prefix,
    table_product,
)
from ascend_onnx.converters.rules.embedding_bag.bags import bags_of
from ascend_onnx.converters.rules.moves import distances, earlier, later, picks, repeated_heads
from ascend_onnx.converters.rules.readings.hot import hot_of
from ascend_onnx.converters.rules.readings.masks import whole_masking_of
from ascend_onnx.converters.rules.readings.slicing import slicing_of
from ascend_onnx.converters.rules.readings.writes import overwriting_of, reducing_of
from ascend_onnx.converters.rules.repeat.repeats import pieces_of_concat, pieces_of_loop
from ascend_onnx.converters.rules.sampling.samples import sample_of
from ascend_onnx.converters.rules.sampling.sums import weighted_sum_of
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS
from ascend_onnx.graph.analysis.transfers.contrib import ML

Sweep = tuple[Idiom[Any], ...]


def _itself(context: Context, node: ir.Node) -> ir.Node:
    return node


_SELECTIONS: Sweep = (
    Idiom(("GatherND",), _itself, (repeat.match_runs,)),
    Idiom(("Gather", "GatherND"), whole_masking_of, (masked_select.match,)),
)

# These come before all others. They leave less to compute, and the other rules would take the gathers that they move.
MOVES: tuple[Sweep, ...] = (
    (Idiom((*GATHERS, "Slice"), picks.pick_of, (earlier.match, later.match_layers)),),
    (
        Idiom(("Gemm", "MatMul"), _itself, (later.match_joined,)),
        Idiom(("MatMul",), _itself, (repeated_heads.match,)),
        Idiom(("Einsum",), _itself, (distances.match,)),
    ),
)

# Each sweep visits the whole model before the next one starts. Where two rules could take the same node, the one that
# saves more comes first, because a rewritten node is no longer there for the other.
SWEEPS: tuple[Sweep, ...] = (
    # Idioms that hold other idioms: whole Loops, a box with the gather that reads it back, one-hots under a product.
    (
        Idiom(("Loop",), pieces_of_loop, (repeat.match_pieces,)),
        Idiom(("Concat",), pieces_of_concat, (repeat.match_pieces,)),
        Idiom(("Gather",), _itself, (repeat.match_runs,)),
        Idiom(SCATTERS, _itself, (box_write.match_read_back,)),
        Idiom(("Loop",), bags_of, (embedding_bag.match,)),
        Idiom(("ReduceSum",), padded_pooling.summation_of, (padded_pooling.match_total_weight,)),
        Idiom(("MatMul",), one_hot_columns.linear_of, (one_hot_columns.match,)),
        Idiom(("LinearClassifier", "LinearRegressor"), one_hot_columns.linear_of, (one_hot_columns.match,), ML),
    ),
    # Sums, which absorb the gather that feeds them, and scatters, whose special kinds come before the general one.
    (
        Idiom(("ReduceSum",), weighted_sum_of, (sampling.match_sum,)),
        Idiom(("ReduceSum", "ReduceMean"), padded_pooling.summation_of, (padded_pooling.match,)),
        Idiom(("NPUOneHot",), _itself, (npu_one_hot.match,), npu_one_hot.NPU_DOMAIN),
        Idiom(
            ("ScatterND",),
            masked_write.masked_write_of,
            (masked_write.match_fill, masked_write.match_copy, masked_write.match_in_order),
        ),
        Idiom(SCATTERS, box_write.reading_of, (box_write.match,)),
        Idiom(("OneHot", "Equal", *SCATTERS), hot_of, (table_product.match, one_hot.match)),
        Idiom(SCATTERS, overwriting_of, (index_write.match_fill, index_write.match_slices)),
    ),
    # Matrices that are picked for a product. The rule that reorders sums is only noted, unless the user allows that.
    (Idiom(("Gather", "GatherND"), indexed_product.products_of, (indexed_product.match_joined,)),),
    (Idiom(("Gather", "GatherND"), indexed_product.products_of, (indexed_product.match,)),),
    # A gather by a mask or by repeats needs no index at all, and a padded look-up no mask. That saves more than fusing.
    (*_SELECTIONS, Idiom(GATHERS, slicing_of, (padded_lookup.match,))),
    (Idiom(SCATTERS, reducing_of, (message_passing.match_wide_rows,)),),
)

# Each of the lists below runs only when those before it have found nothing more.

# A sort gives way to any idiom that holds it. It comes before fusion, which would take the Slice that shortens it.
SORTS: tuple[Sweep, ...] = ((Idiom(("TopK",), sorted_prefix.sort_of, (sorted_prefix.match,)),),)

# Regions are fused between SORTS and these, which take the scatters, gathers and samples that nothing has absorbed.
LONE_NODES: tuple[Sweep, ...] = (
    (Idiom(SCATTERS, reducing_of, (message_passing.match, index_write.match_slices)),),
    # The selections are tried again so that, if one of them declines a node, the general rule leaves it too.
    (*_SELECTIONS, Idiom(GATHERS, slicing_of, (padded_lookup.match, gather.match))),
    (
        Idiom(("GridSample",), sample_of, (sampling.match_sample,)),
        Idiom(("RoiAlign",), _itself, (sampling.match_boxes,)),
    ),
)

# These nodes are often part of a larger idiom: a NonZero, for one, usually feeds a scatter. Rewriting one early would
# hide that idiom.
LAST_SWEEPS: tuple[Sweep, ...] = (
    (
        Idiom(("NonZero",), _itself, (masked_select.match_positions,)),
        Idiom(("Expand", "Tile"), _itself, (repeat.match_number,)),
    ),
)
