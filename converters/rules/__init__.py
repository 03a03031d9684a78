"""The rewrite rules, one file per idiom. Private.

A rule is tried at the node that does the work. It returns a plan, raises `Declined` with a reason, or returns None
where the node is no indexing at all.
"""

import onnx_ir as ir

from ascend_onnx.converters.engine.emit import Rule
from ascend_onnx.converters.rules import gather, index_write, npu_one_hot, one_hot
from ascend_onnx.graph.analysis.addressing import GATHERS, SCATTERS

# Gathers come last, because a scatter may absorb the gather that feeds it.
SWEEPS: tuple[dict[tuple[str, str], Rule], ...] = (
    {
        (npu_one_hot.NPU_DOMAIN, "NPUOneHot"): npu_one_hot.rewrite,
        ("", "OneHot"): one_hot.from_standard_op,
        ("", "Equal"): one_hot.from_comparison,
        **{("", op_type): index_write.rewrite for op_type in SCATTERS},
    },
    {("", op_type): gather.rewrite for op_type in GATHERS},
)


def is_indexing(node: ir.Node) -> bool:
    """Whether a user expects to hear why this node was left alone."""
    indexes = node.op_type == "OneHot" or node.op_type.startswith("Gather") or "Scatter" in node.op_type
    return indexes and node.domain in ("", "com.microsoft")
