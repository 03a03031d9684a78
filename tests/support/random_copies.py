"""Boxes, masks, repeats and sorted prefixes, in both exporters' manners, and their near misses."""

import numpy as np
from old_faults import UNSORTED_NAN
from onnx import TensorProto, helper, numpy_helper
from random_bags import END, scalar, subgraph


def _dims(s, least=1):
    """The first axis is dynamic, so that no rule finds the call too small to pay."""
    s.dynamic.add("A")
    return list("ABCD"[: s.random.randint(least, 4)])


def _bound(s, usual):
    return s.input([1], "int64", divides="N") if s.chance(0.2) else [usual]


def _spans(s, dims):
    """A start, an end and a step for each of two or more axes."""
    spans = {}
    for axis in s.random.sample(range(len(dims)), s.random.randint(2, len(dims))):
        s.sizes[dims[axis]] += 4
        step = -1 if s.miss(0.05) else s.pick(1, 1, 2, 3)
        start, end = s.pick((1, END), (2, 4), (1, -1), (-3, END), (-4, -1), (0, 3))
        spans[axis] = (_bound(s, start), _bound(s, end), [step])
    return dict(sorted(spans.items()))


def _cut(s, value, axis, span):
    return s.op("Slice", value, span[0], span[1], [axis], span[2])


def _box_value(s, piece, dims, spans):
    """A tensor of the piece's shape: one number, a tensor that broadcasts, or another cut out in the same way."""
    if s.chance(0.6):
        own = [1 if axis in spans or s.chance(0.3) else dim for axis, dim in enumerate(dims)]
        value = s.pick(s.input(own), s.input([]), s.constant(s.number(), s.dtype))
        return s.op("Expand", value, s.op("Shape", piece))
    value = s.input(dims)
    for axis, span in spans.items():
        value = _cut(s, value, axis, (span[0], [1], span[2]) if s.miss(0.05) else span)
    return value


def _positions(s, dim, span):
    return s.iota(dim) if span is None else _cut(s, s.iota(dim), 0, span)


def box_by_coordinates(s):
    """As TorchScript's exporter writes it."""
    dims = _dims(s, 2)
    spans = _spans(s, dims)
    piece = data = s.tensor(dims)
    for axis, span in spans.items():
        piece = _cut(s, piece, axis, span)
    count = s.random.randint(max(spans) + 1, len(dims))
    lines = [_positions(s, dims[axis], spans.get(axis)) for axis in range(count)]
    if s.miss():
        lines[-1] = s.op(*s.pick(("Div", lines[-1], 2), ("Sub", lines[-1], 2), ("Add", lines[-1], 1)))
    lines = [s.op("Reshape", each, [-1] + [1] * (count - 1 - axis)) for axis, each in enumerate(lines)]
    total = lines[0]
    for each in lines[1:]:
        total = s.op("Add", total, each)
    grid = s.op("Shape", total)
    columns = [s.op("Unsqueeze", s.op("Expand", each, grid), [-1]) for each in lines]
    coordinates = s.shared(s.op("Concat", *(columns[::-1] if s.miss(0.1) else columns), axis=-1), "int64")
    updates = _box_value(s, piece, dims, spans)
    if s.chance(0.6):
        rest = s.op("Slice", s.op("Shape", data), [count], [END], [0])
        updates = s.op("Reshape", updates, s.op("Concat", grid, rest, axis=0))
    return s.model(s.op("ScatterND", data, coordinates, updates))


def box_axis_by_axis(s):
    """As the dynamo exporter writes it."""
    dims = _dims(s, 2)
    spans = _spans(s, dims)
    pieces = [s.tensor(dims)]
    for axis, span in spans.items():
        pieces.append(_cut(s, s.input(dims) if s.miss(0.08) else pieces[-1], axis, span))
    result = _box_value(s, pieces.pop(), dims, spans)
    for axis, span in reversed(spans.items()):
        perm = [axis, *range(axis), *range(axis + 1, len(dims))]
        span = ([0], *span[1:]) if s.miss(0.08) else span
        # Near misses become IndexCopy, whose body checks no index into an empty piece, so theirs are all in range.
        own = s.op("Range", 0, s.op("Gather", s.op("Shape", pieces[-1]), axis), 1)
        positions = _cut(s, own, 0, span) if s.near_miss or s.chance(0.5) else _positions(s, dims[axis], span)
        index = s.op("Unsqueeze", positions, [-1])
        data, updates = (s.op("Transpose", each, perm=perm) if axis else each for each in (pieces.pop(), result))
        result = s.op("ScatterND", data, index, updates)
        result = s.shared(s.op("Transpose", result, perm=np.argsort(perm).tolist()) if axis else result)
    return s.model(result)


def _mask(s, dims):
    dims = [s.pick("E", 1) if s.miss(0.08) else dim for dim in dims]
    if s.chance(0.7):
        return s.input(dims, "bool")
    return s.op("Greater", s.input(dims, "float32"), s.constant(0, "float32"))


def _listed(s, mask):
    return s.op("Transpose", s.shared(s.op("NonZero", mask), "int64"), perm=[1, 0])


def mask_select(s):
    dims = _dims(s)
    if s.chance(0.5):
        places = _listed(s, _mask(s, dims[: s.random.randint(1, len(dims))]))
        places = s.op("Slice", places, [-1], [-END], [s.pick(0, 1)], [-1]) if s.miss() else places
        return s.model(s.op("GatherND", s.tensor(dims), places))
    s.random.shuffle(dims)
    listing = s.shared(s.op("NonZero", _mask(s, ["A"])), "int64")
    index = s.op(*s.pick(("Squeeze", listing, [0]), ("Reshape", listing, [-1])))
    index = s.op("Sub", index, 1) if s.miss() else index
    return s.model(s.op("Gather", s.tensor(dims), index, axis=dims.index("A")))


def _count_of(s, mask, places):
    if s.chance(0.5):
        return s.op("Slice", s.op("Shape", places), [0], [1])
    return s.op("ReduceSum", s.op("Cast", s.op("Reshape", mask, [-1]), to=TensorProto.INT64), keepdims=1)


def mask_write(s):
    dims, form = _dims(s), s.pick("fill", "row", "copy", "prefix")
    rank, data = s.random.randint(1, len(dims)), s.tensor(dims)
    mask, rest = _mask(s, dims[:rank]), dims[rank:]
    own = _listed(s, mask)
    is_spread = bool(rest) and (rank == 1 or s.chance(0.5))
    spread = s.op("Expand", s.op("Unsqueeze", mask, list(range(rank, len(dims)))), s.shape(dims)) if is_spread else None
    places = _listed(s, spread) if is_spread else own
    count = _count_of(s, _mask(s, dims[:rank]) if s.miss(0.1) else mask, own)
    shape = s.op("Concat", count, s.shape(rest), axis=0) if rest else count
    if form == "copy":
        updates = s.op("GatherND", s.tensor(dims), _listed(s, _mask(s, dims[:rank])) if s.miss() else own)
    elif form == "prefix":
        end = s.op("ReduceProd", shape, keepdims=1)
        updates = s.op("Slice", s.op("Reshape", s.input(dims), [-1]), [int(s.miss())], end)
        updates = updates if is_spread else s.op("Reshape", updates, shape)
    else:
        value = s.input(rest) if form == "row" else s.pick(s.input([]), s.constant(s.number(), s.dtype))
        updates = s.op("Expand", value, shape)
    updates = s.op("Reshape", updates, [-1]) if is_spread else updates
    adds = s.opset >= 16 and s.dtype != "float16" and s.miss(0.1)
    return s.model(s.op("ScatterND", data, places, s.shared(updates), **({"reduction": "add"} if adds else {})))


def where_fill(s):
    s.dtype = "float32" if s.dtype == "float16" else s.dtype
    dims = _dims(s)
    s.sizes[dims[-1]] += 1
    data = s.tensor(["A", *(1 if s.miss() else dim for dim in dims[1:])])
    value = s.input(s.pick([], dims[-1:])) if s.miss() else s.constant(-0.0 if s.miss() else s.pick(0, 7), s.dtype)
    mask = _mask(s, [*(1 if s.chance(0.2) else dim for dim in dims[:-1]), dims[-1]])
    return s.model(s.op("Where", mask, value, data))


def repeat_by_number(s):
    dims = _dims(s)
    axis = len(dims) - 1 if s.chance(0.7) else max(len(dims) - 2, 0)
    s.dynamic -= set(dims[axis + 1 :])
    s.sizes["K"] += 1
    data = s.op("Unsqueeze", s.tensor(dims), [axis + (not s.miss())])
    count = s.input([1], "int64", divides="N") if s.miss() else s.size("K")
    factors = s.op("Concat", [1] * (axis + 1), count, *([[1]] * (len(dims) - axis - 1)), axis=0)
    repeated = s.shared(s.op(s.pick("Tile", "Expand"), data, factors))
    merged = s.op("Concat", s.shape(dims[:axis]), [-1], s.shape(dims[axis + 1 :]), axis=0)
    return s.model(s.op("Reshape", repeated, [-1] if s.chance(0.2) else merged))


def _counted(s):
    dims = _dims(s)
    s.random.shuffle(dims)
    return dims, dims.index("A"), s.input(["E" if s.miss(0.1) else "A"], "int64", counts=True)


def repeat_by_sums(s):
    """As the dynamo exporter writes it."""
    dims, axis, counts = _counted(s)
    length, ends = s.op("Shape", counts), s.shared(s.op("CumSum", counts, [0], exclusive=int(s.miss(0.1))), "int64")
    total = s.op("Squeeze", s.op("Gather", ends, [0 if s.miss(0.1) else -1]), [0])
    test = s.op("LessOrEqual" if s.miss(0.1) else "Less", s.op("Range", 0, total, 1), s.op("Unsqueeze", ends, [-1]))
    later = s.op("ReduceSum", s.op("Cast", test, to=TensorProto.INT64), [0], keepdims=s.pick(0, 1))
    index = s.op("Reshape", s.op("Sub", s.op("Sub", length, 1) if s.miss(0.1) else length, later), [-1])
    if s.chance(0.7):
        table = s.op("Range", 0, s.op("Squeeze", length, [0]), 2 if s.miss(0.1) else 1)
        index = s.op("GatherND", s.op("Reshape", table, [-1, 1]), s.op("Unsqueeze", index, [-1]))
        index = s.op("Reshape", index, [-1])
    return s.model(s.op("Gather", s.tensor(dims), s.shared(index, "int64"), axis=axis))


def _ones_like(s, shape):
    return s.op("ConstantOfShape", shape, value=numpy_helper.from_array(np.ones(1, np.int64)))


def _expanded_piece(s, piece, count, dims, axis):
    sizes = [s.sizes[dim] for dim in dims]
    target = s.op("Concat", [*sizes[:axis], 1], count, *([each] for each in sizes[axis + 1 :]), axis=0)
    ones = _ones_like(s, s.op("Shape", target))
    target = s.op("Where", s.op("Equal", target, s.op("Mul", ones, -2 if s.miss(0.05) else -1)), ones, target)
    piece = s.op("Neg", piece) if "float" in s.dtype and s.miss(0.05) else piece
    expanded = s.op("Expand", s.op("Unsqueeze", piece, [axis + 1]), target)
    return s.op("Reshape", expanded, [*sizes[:axis], -1, *sizes[axis + 1 :]])


def repeat_piece_by_piece(s):
    """As TorchScript's exporter writes it: a Loop, which it unrolls for a static length."""
    dims, axis, counts = _counted(s)
    s.dynamic -= set("BCD")
    data = s.tensor(dims)
    if s.chance(0.3):
        s.dynamic -= {"A"}
        lengths, pieces = s.constant([1] * s.sizes["A"]), []
        for value, along in ((data, axis), (counts, 0)):
            pieces.append([s.name() for _ in range(s.sizes["A"])])
            s.nodes.append(helper.make_node("Split", [value, lengths], pieces[-1], axis=along))
        pairs = zip(pieces[0], pieces[1][::-1] if s.miss() else pieces[1], strict=True)
        return s.model(s.op("Concat", *(_expanded_piece(s, *pair, dims, axis) for pair in pairs), axis=axis))
    lengths, (counter, going, listed) = _ones_like(s, s.op("Shape", counts)), (s.name() for _ in range(3))
    sequences = [s.op("SplitToSequence", data, lengths, axis=axis), s.op("SplitToSequence", counts, lengths, axis=0)]
    always = s.constant(True, "bool")

    def body():
        piece, count = (s.op("SequenceAt", each, 0 if s.miss(0.05) else counter) for each in sequences)
        in_front = [0] if s.miss(0.1) else []
        longer = s.op("SequenceInsert", listed, _expanded_piece(s, piece, count, dims, axis), *in_front)
        return [s.op("Less", counter, 1) if s.miss(0.1) else s.op("Cast", always, to=TensorProto.BOOL), longer]

    inputs = [scalar(counter, TensorProto.INT64), scalar(going, TensorProto.BOOL)]
    graph = subgraph(s, [*inputs, helper.make_empty_tensor_value_info(listed)], body)
    trips = s.op("Sub", s.size("A"), 1) if s.miss(0.1) else s.size("A")
    pieces = s.op("Loop", trips, always, s.op("SequenceEmpty", dtype=s.element), body=graph)
    return s.model(s.op("ConcatFromSequence", pieces, axis=axis))


def sorted_prefix(s):
    s.is_finite = UNSORTED_NAN.is_present
    s.dtype = "float32" if s.dtype == "uint8" else s.dtype
    dims = _dims(s)
    axis, outputs = s.random.randrange(len(dims)), [s.name(), s.name()]
    s.sizes[dims[axis]] += 6
    data, k = s.tensor(dims), s.size(dims[axis]) if s.chance(0.7) else s.constant([6])
    attributes = {"axis": axis - s.pick(0, len(dims)), "largest": s.pick(0, 1)}
    s.nodes.append(helper.make_node("TopK", [data, k], outputs, **attributes))

    def prefix(value):
        if s.chance(0.2):
            return s.op("Gather", value, [-1 if s.miss() else 1, 0], axis=axis)
        start, end = ([-3], [END]) if s.miss() else ([s.pick(0, 1)], [-1 if s.miss() else s.pick(2, 3, 5)])
        return s.op("Slice", value, start, end, [0 if s.miss(0.1) else axis], [s.pick(1, 2)])

    if s.chance(0.4):
        s.outputs.append((s.op("Shape", s.pick(*outputs)), "int64"))
    if s.chance(0.5):
        s.outputs.append((prefix(s.shared(outputs[0])), None))
    return s.model(prefix(s.shared(outputs[1], "int64")), "int64")


# With the operators that each may become.
COPIES = {
    box_by_coordinates: {"StridedSliceAssign"},
    box_axis_by_axis: {"StridedSliceAssign"},
    mask_select: {"MaskedSelect"},
    mask_write: {"MaskedFill", "MaskedScatter"},
    where_fill: {"Fused"},
    repeat_by_number: {"RepeatInterleave"},
    repeat_by_sums: {"RepeatInterleave"},
    repeat_piece_by_piece: {"RepeatInterleave"},
    sorted_prefix: {"ArgTopK"},
}
