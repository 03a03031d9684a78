"""The chains of nodes that onnxruntime's optimiser makes into one node with other roundings, on the CPU.

Each errs on the wide side: it leaves out conditions that differ between releases, or that a rewrite could change.
docs/rewrites.md names onnxruntime's transformer for each, and those that keep the bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

import onnx_ir as ir

from ascend_onnx.graph.analysis.facts import Facts
from ascend_onnx.graph.analysis.sizes import is_static
from ascend_onnx.graph.analysis.transfers.elementwise import ELEMENTWISE
from ascend_onnx.ops.element_types import DTYPES, is_float

# A product with a constant matrix adds this many terms before it adds to its output. Up to that, it does not matter
# whether a bias is in the output beforehand.
_TERMS_IN_A_BLOCK = 256


@dataclass(frozen=True)
class Kind:
    """Nodes of these operators, if they pass the test."""

    op_types: tuple[str, ...]
    test: Callable[[Facts, ir.Node], bool] = lambda facts, node: True

    def has(self, facts: Facts, node: ir.Node) -> bool:
        return node.op_type in self.op_types and self.test(facts, node)


@dataclass(frozen=True)
class Fusion:
    name: str  # what the chain becomes, in a user's terms
    chain: tuple[Kind, ...]
    after_first: Kind = Kind(())  # any number of these may follow the first node
    after_last: Kind = Kind(())  # and these the last
    only: int | None = None  # the one place in the chain whose node must stay, if the others need not
    any_rank: bool = False  # whether it also reaches past a change of rank
    beside_first: Kind = Kind(())  # other readers of the first node, which decide whether the chain is fused


def _is_constant(facts: Facts, value: ir.Value | None) -> bool:
    """Also for a new value, of which the facts know nothing, and for one that a function's caller may fix."""
    pending = [value]
    while pending:
        if (each := pending.pop()) is None:
            return False
        fact, node = facts.known.get(each), each.producer()
        if fact is None and node is not None:
            pending += node.inputs
        elif fact is None or not (fact.fixed or fact.stored is not None or each in facts.parameters):
            return False
    return True


def _is_number(facts: Facts, value: ir.Value | None) -> bool:
    return (facts[value].shape is None or facts[value].static_size == 1) and _is_constant(facts, value)


def _may_be(facts: Facts, value: ir.Value | None, number: int) -> bool:
    if not _is_number(facts, value):
        return False
    known = facts.scalar(value)
    return known is None or bool(known == number)


def _is_float(facts: Facts, node: ir.Node) -> bool:
    """And computed in each run. What is constant is folded before anything is fused."""
    fact = facts[node.outputs[0]]
    return not fact.fixed and (fact.type not in DTYPES or is_float(DTYPES[fact.type]))


def _scales(facts: Facts, node: ir.Node) -> bool:
    factors = node.inputs[node.op_type == "Div" :]
    return _is_float(facts, node) and any(_is_number(facts, each) for each in factors)


def _scales_by_one(facts: Facts, node: ir.Node) -> bool:
    return any(_may_be(facts, each, 1) for each in node.inputs[node.op_type == "Div" :])


def _adds_zero(facts: Facts, node: ir.Node) -> bool:
    terms = node.inputs[node.op_type == "Sub" :]
    return _is_float(facts, node) and any(_may_be(facts, each, 0) for each in terms)


def _inverts(facts: Facts, node: ir.Node) -> bool:
    return not facts[node.outputs[0]].fixed and _may_be(facts, next(iter(node.inputs), None), 1)


def _inverts_for_one_reader(facts: Facts, node: ir.Node) -> bool:
    readers = (use.node for use in node.outputs[0].uses() if not facts.is_a(use.node, "Shape", "Size"))
    return _inverts(facts, node) and len(set(readers)) <= 1


def _has_weights(facts: Facts, node: ir.Node) -> bool:
    """An operand that is the same for every row."""
    return any(_is_constant(facts, each) or len(facts[each].shape or ()) == 1 for each in node.inputs)


def _has_one_variable(facts: Facts, node: ir.Node) -> bool:
    return len({each for each in node.inputs if not _is_constant(facts, each)}) <= 1


def _has_varying_matrix(facts: Facts, node: ir.Node) -> bool:
    return len(node.inputs) > 1 and not facts[node.inputs[1]].fixed


def _moves_the_last_axis(facts: Facts, node: ir.Node) -> bool:
    perm = node.attributes["perm"].value if "perm" in node.attributes else None
    return _is_float(facts, node) and not (isinstance(perm, Sequence) and perm and perm[-1] == len(perm) - 1)


def _adds_in_blocks(facts: Facts, node: ir.Node) -> bool:
    shape = facts[node.inputs[-1]].shape if node.inputs else None
    is_short = shape is not None and len(shape) == 2 and is_static(shape[0]) and shape[0] <= _TERMS_IN_A_BLOCK
    return _is_float(facts, node) and (_has_varying_matrix(facts, node) or not is_short)


def _gates_itself(facts: Facts, node: ir.Node) -> bool:
    """`x * sigmoid(x)`, or `x * sigmoid(c * x)`."""

    def origin(value: ir.Value | None) -> ir.Value | None:
        return facts[value].alias or value

    gates = filter(None, (facts.maker(origin(each), "Sigmoid") for each in node.inputs))
    gated = [origin(gate.inputs[0]) for gate in gates]
    products = filter(None, (facts.maker(each, "Mul") for each in gated))
    unscaled = [origin(each) for product in products if _scales(facts, product) for each in product.inputs]
    return not set(map(origin, node.inputs)).isdisjoint((*gated, *unscaled))


def _treats_its_choices_unequally(facts: Facts, node: ir.Node) -> bool:
    """A Where that copies whole rows of one choice keeps their zeros' signs, whichever choice that is."""
    shapes = (facts[each].shape for each in node.inputs)
    flags, *choices = (None if shape is None else (1, *shape)[-1] for shape in shapes)
    copies_rows = flags == 1 and 1 in choices and any(is_static(size) and size != 1 for size in choices)
    return _is_float(facts, node) and not copies_rows


def _has_three_axes(facts: Facts, node: ir.Node) -> bool:
    return len(facts[node.outputs[0]].shape or ()) == 3


def _embeds_tokens(facts: Facts, node: ir.Node) -> bool:
    return _has_three_axes(facts, node) and facts[next(iter(node.inputs), None)].fixed


def _kind(*op_types: str) -> Kind:
    return Kind(op_types)


_ADD, _MUL, _DIV, _MEAN = _kind("Add"), _kind("Mul"), _kind("Div"), _kind("ReduceMean")
_PRODUCT = _kind("MatMul", "FusedMatMul")
_WEIGHTING = Kind(("Mul", "Add"), _has_weights)
_TRANSPOSE = Kind(("Transpose",), _is_float)
_MATRIX_TRANSPOSE = Kind(("Transpose",), _moves_the_last_axis)
_VARYING_PRODUCT = Kind(("Gemm", *_PRODUCT.op_types), _has_varying_matrix)
_SUM = _kind("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp")
_ACTIVATIONS = ("Relu", "LeakyRelu", "Clip")
_CONVOLUTION = _kind("Conv", "FusedConv", "BatchNormalization")
_ROOT_OF_VARIANCE = (_kind("Pow", "Mul"), _MEAN, _ADD, _kind("Sqrt"), _DIV)
_LAYER_NORMS = ((_kind("LayerNormalization"),), (_MEAN, _kind("Sub"), *_ROOT_OF_VARIANCE))
_QUANTIZED = _kind("Add", "Mul", "Concat", "Where", "Gather", "MatMul", "Gemm", *_ACTIVATIONS)
_DEQUANTIZE, _QUANTIZE = _kind("DequantizeLinear"), _kind("QuantizeLinear")
_ON_INTEGERS = "one node with the quantization around it"
_MASKING, _CONNECTING = Kind(("Where",), _is_float), _kind(*ELEMENTWISE, "Tile")
_ATTENTION = ("Attention", "MultiHeadAttention", "GroupQueryAttention")
_MASKED = _kind("Softmax", "LogSoftmax", *_ATTENTION, "QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear")
_SWAPPED = Kind(("Where",), _treats_its_choices_unequally)
_GATE = Kind(("Mul",), _gates_itself)

SCALE = Kind(("Mul", "Div"), _scales)
ZERO_ADDED = Kind(("Add", "Sub"), _adds_zero)
TIMES_ONE = Kind(("Mul", "Div"), _scales_by_one)

FUSIONS = (
    Fusion("a scaled matrix product", (SCALE, _PRODUCT), after_first=SCALE),
    # A product that picks rows of a table may go, where all that follows is one Mul: that rounds once either way.
    Fusion("a scaled matrix product", (_PRODUCT, SCALE), after_last=SCALE, only=1),
    Fusion("a scaled matrix product", (_PRODUCT, Kind(("Div",), _scales))),
    Fusion("a scaled matrix product", (_PRODUCT, SCALE, SCALE)),
    Fusion("a scaled matrix product", (_PRODUCT, SCALE, _PRODUCT)),
    Fusion("a matrix product with a bias", (Kind(("MatMul",), _adds_in_blocks), _ADD), only=1),
    Fusion("a matrix product with a bias", (_kind("MatMulNBits"), _WEIGHTING)),
    Fusion("a transposed matrix product", (_MATRIX_TRANSPOSE, _VARYING_PRODUCT)),
    Fusion("a sum along other axes", (_TRANSPOSE, _SUM), beside_first=_CONNECTING),
    Fusion("a Where with swapped choices, which keeps other zeros' signs", (_kind("Not"), _SWAPPED), any_rank=True),
    Fusion("one division", (Kind(("Div",), _inverts_for_one_reader), _MUL)),
    Fusion("one division", (Kind(("Div",), _inverts), _MUL), only=0),  # a copy for each reader would be fused
    Fusion("nothing, which keeps a -0.0", (ZERO_ADDED,)),
    Fusion("a convolution", (_CONVOLUTION, _kind("Add", *_ACTIVATIONS)), _WEIGHTING, _kind(*_ACTIVATIONS)),
    Fusion("a convolution", (_CONVOLUTION, _WEIGHTING), after_last=_WEIGHTING),
    Fusion(
        "a Gelu",
        (Kind(("Mul", "Div", "Pow"), _has_one_variable), _kind("Erf", "Tanh"), _WEIGHTING, _MUL),
        after_first=_kind("Add", "Mul", "Pow"),
        after_last=SCALE,
    ),
    Fusion("a QuickGelu", (SCALE, _kind("Sigmoid"), _GATE)),
    Fusion("a QuickGelu", (_kind("Sigmoid"), _GATE)),
    Fusion("a normalisation", _ROOT_OF_VARIANCE, after_last=_WEIGHTING),
    Fusion("a normalisation", (*_ROOT_OF_VARIANCE[:-1], Kind(("Div",), _inverts), _MUL), after_last=_WEIGHTING),
    Fusion("a normalisation", (_MEAN, _kind("Sub"), _kind("Pow", "Mul", "Div"))),
    *(Fusion("a normalisation", (Kind(("Add",), _has_three_axes), *each), after_first=_ADD) for each in _LAYER_NORMS),
    *(Fusion("an embedding layer", (Kind(("Gather",), _embeds_tokens), _ADD, *each), _ADD) for each in _LAYER_NORMS),
    *(
        Fusion("the attention or quantization near it", pair, _CONNECTING, only=pair.index(_MASKING), any_rank=True)
        for pair in permutations((_MASKING, _MASKED))
    ),
    Fusion(_ON_INTEGERS, (_DEQUANTIZE, _QUANTIZED, _QUANTIZE), any_rank=True),
    Fusion(_ON_INTEGERS, (_DEQUANTIZE, _QUANTIZED, _kind("Relu", "Clip"), _QUANTIZE), any_rank=True),
    Fusion("a product of quantized matrices", (_kind("MatMulInteger"), _MUL), after_last=_WEIGHTING),
)
