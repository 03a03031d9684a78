"""Indexing idioms in random spellings, ranks, types and opsets, and their near misses."""

import random
from dataclasses import dataclass
from itertools import count

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from op_cases import newest_opset, values
from random_bags import appending_loop, stacking_loop
from random_copies import COPIES


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(frozen=True)
class Port:
    dims: list  # names of sizes
    dtype: str
    indexes: str | None  # the size that its numbers index
    divides: str | None  # the size that its numbers divide into bags
    counts: bool  # whether its numbers are small counts


class Sketch:
    """Sizes are letters, or the number 1. Each is declared as static, by name, or not at all."""

    def __init__(self, seed, near_miss, links=0):
        """Up to `links` of the idiom's tensors come out of further idioms."""
        self.links, self.is_finite = links, False
        self.random = random.Random(seed)
        self.near_miss, self.missed = near_miss, False
        self.opset = self.pick(13, 14, 15, 16, 17, 18, 20, 21, min(23, newest_opset()))
        self.dtype = self.pick("float32", "float32", "float64", "float16", "int64", "int32", "uint8")
        self.sizes = {name: self.pick(1, 2, 2, 3, 3, 4, 5) for name in "ABCDEKL"} | {"N": self.pick(2, 3, 6), 1: 1}
        self.dynamic = {name for name in "ABCDEKLN" if self.chance(0.5)} if self.chance(0.6) else set()
        self.anonymous = {name for name in sorted(self.dynamic) if self.miss(0.1)}
        self.ports, self.nodes, self.initializers, self.outputs, self.types = {}, [], [], [], {}
        self._numbers = count()

    @property
    def element(self):
        return onnx_type(self.dtype)

    def name(self):
        return f"v{next(self._numbers)}"

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def miss(self, probability=0.15):
        """Whether to go wrong here."""
        chosen = self.near_miss and self.chance(probability)
        self.missed |= chosen
        return chosen

    def input(self, dims, dtype=None, indexes=None, divides=None, counts=False):
        name = f"x{len(self.ports)}"
        self.ports[name] = Port(list(dims), dtype or self.dtype, indexes, divides, counts)
        return name

    def index(self, dims, indexes="N"):
        dtype = self.pick("int64", "int32")
        index = self.input(dims, dtype, indexes)
        if dtype == "int64" and self.chance(0.15):
            index, dtype = self.op("Cast", index, to=TensorProto.INT32), "int32"
        return self.op("Cast", index, to=TensorProto.INT64) if dtype == "int32" else index

    def constant(self, value, dtype="int64"):
        tensor = numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.initializers)}")
        if self.chance(0.5):
            return self.op("Constant", value=tensor)
        self.initializers.append(tensor)
        return tensor.name

    def op(self, op_type, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op_type, names, [self.name()], **attributes))
        return self.nodes[-1].output[0]

    def shared(self, value, dtype=None):
        """Sometimes makes an intermediate an output too."""
        if self.miss(0.1):
            self.outputs.append(
                (self.op("Identity", value) if self.chance(0.5) or value in self.ports else value, dtype)
            )
        return value

    def size(self, dim):
        """A vector that holds the size, read from any input that has it."""
        holders = [
            (name, axis) for name, port in self.ports.items() for axis, each in enumerate(port.dims) if each == dim
        ]
        if dim not in self.dynamic and (not holders or self.chance(0.6)):
            return self.constant([self.sizes[dim]])
        name, axis = self.pick(*holders) if holders else (self.input([dim]), 0)
        if self.opset >= 15 and self.chance(0.4):
            return self.op("Shape", name, start=axis, end=axis + 1)
        shape = self.op("Shape", name)
        if self.chance(0.3):
            narrow = self.op("Slice", self.op("Cast", shape, to=TensorProto.INT32), [axis], [axis + 1])
            return self.op("Cast", narrow, to=TensorProto.INT64)
        return self.op("Unsqueeze", self.op("Gather", shape, axis), [0])

    def shape(self, dims):
        return self.op("Concat", *map(self.size, dims), axis=0) if dims else self.constant([])

    def static(self, dims):
        return None if self.dynamic & set(dims) else [self.sizes[each] for each in dims]

    def spread(self, value, own, dims):
        """The value, whose axes are `own` (1 where it repeats), at the full shape `dims`."""
        if self.chance(0.25):
            return self.op(
                "Tile", value, self.shape([dim if each == 1 else 1 for each, dim in zip(own, dims, strict=True)])
            )
        shape = self.shape([dim if each == 1 or self.chance(0.5) else 1 for each, dim in zip(own, dims, strict=True)])
        if self.chance(0.3):
            ones = self.op(
                "ConstantOfShape", self.op("Shape", shape), value=numpy_helper.from_array(np.ones(1, np.int64))
            )
            shape = self.op("Where", self.op("Equal", shape, self.op("Mul", ones, -1)), ones, shape)
        return self.op("Expand", value, shape)

    def place(self, value, axes, dims):
        """The value, whose own axes are `axes` of `dims`, at the full shape."""
        own = [dim if axis in axes else 1 for axis, dim in enumerate(dims)]
        if len(axes) == 1 and self.chance(0.4):
            value = self.op("Reshape", value, [-1 if axis in axes else 1 for axis in range(len(dims))])
        elif len(axes) < len(dims):
            value = self.op("Unsqueeze", value, [axis for axis in range(len(dims)) if axis not in axes])
        return value if own == list(dims) else self.shared(self.spread(value, own, dims), "int64")

    def iota(self, dim):
        size = self.sizes[dim]
        if dim not in self.dynamic and self.chance(0.5):
            return self.constant(
                self.pick(np.arange(size)[::-1], np.arange(size) - 1) if self.miss() else np.arange(size)
            )
        limit = self.op("Squeeze", self.size(dim), [0])
        return self.op("Range", self.op("Neg", limit), 0, 1) if self.miss(0.1) else self.op("Range", 0, limit, 1)

    def number(self):
        special = [-0.0, np.inf, np.nan, 0.3] if "float" in self.dtype else []
        return np.array(self.pick(0, 1, 2, 7, *special), self.dtype)

    def filled(self, dims):
        number = self.number()
        if (shape := self.static(dims)) is not None and self.chance(0.3):
            array = np.full(shape, number)
            if self.miss(0.4):
                array.flat[-1] = -0.0 if number == 0 and "float" in self.dtype else 3
            return self.constant(array, self.dtype)
        if self.chance(0.4):
            return self.op("ConstantOfShape", self.shape(dims), value=numpy_helper.from_array(number.reshape(1)))
        return self.op(
            "Expand", self.input([]) if self.chance(0.3) else self.constant(number, self.dtype), self.shape(dims)
        )

    def tensor(self, dims, perm=None):
        """A tensor of `dims`: an input, perhaps computed on, perhaps transposed by `perm`."""
        own = dims if perm is None else [dims[axis] for axis in np.argsort(perm)]
        if self.links and own and 1 not in own and self.chance(0.8):
            self.links -= 1
            value = _earlier_idiom(self, own)
        else:
            value = self.input(own)
        if "float" in self.dtype and self.chance(0.3):
            value = self.op("Mul", value, value)
        return value if perm is None else self.shared(self.op("Transpose", value, perm=perm))

    def permutation(self, rank):
        return self.random.sample(range(rank), rank)

    def dims_around(self, *middle):
        """Up to three other axes, with `middle` somewhere among them; and where."""
        others = list("ABC"[: self.pick(0, 1, 2, 2, 3)])
        axis = self.random.randint(0, len(others))
        return [*others[:axis], *middle, *others[axis:]], axis

    def model(self, result, dtype=None):
        if dtype is None and "float" in self.dtype and self.chance(0.4):
            result = self.op("Mul", result, self.constant(1.37, self.dtype))

        def declared(dim):
            return self.pick(None, "?") if dim in self.anonymous else dim if dim in self.dynamic else self.sizes[dim]

        inputs = [
            helper.make_tensor_value_info(name, onnx_type(port.dtype), [declared(dim) for dim in port.dims])
            for name, port in self.ports.items()
        ]
        outputs = {name: onnx_type(each or self.dtype) for name, each in [*self.outputs, (result, dtype)]}
        outputs = [helper.make_tensor_value_info(name, each, None) for name, each in outputs.items()]
        graph = helper.make_graph(self.nodes, "idiom", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def feeds(self, rng, *, resized=False, stray=False, unequal=False):
        """`stray` puts one index out of range. `unequal` breaks the promise that sizes of one name agree."""
        indexed = {"N", "E", *(port.indexes for port in self.ports.values())}
        sizes = self.sizes | (
            {dim: int(rng.choice([1, 2, 3, 7] + [0] * (dim not in indexed))) for dim in sorted(self.dynamic)}
            if resized
            else {}
        )
        feeds = {}
        for name, port in self.ports.items():
            free = self.dynamic if unequal else self.anonymous if resized else ()
            shape = [int(rng.choice([1, 2])) if dim in free and rng.random() < 0.3 else sizes[dim] for dim in port.dims]
            if port.divides:
                # Stray offsets are out of order, negative or too large. They are no error.
                length = sizes[port.divides]
                offsets = rng.integers(-length - 2, length + 3, shape)
                feeds[name] = offsets if stray or resized else np.sort(offsets % (length + 1))
                continue
            if port.counts:
                feeds[name] = rng.integers(-2 * stray, rng.choice([1, 4, 4]), shape)
                continue
            if port.dtype == "bool":
                feeds[name] = np.asarray(rng.random(shape) < rng.choice([0, 0.5, 0.5, 0.5, 1]))
                continue
            if port.indexes is None:
                feeds[name] = values(rng, shape, port.dtype)
                if self.is_finite:
                    feeds[name][~np.isfinite(feeds[name])] = 1
                continue
            length = sizes[port.indexes]
            feeds[name] = np.asarray(rng.integers(-length, length, shape, port.dtype))
            if stray and feeds[name].size and rng.random() < 0.7:
                edges = [length, -length - 1] + ([2**32 + 1, -(2**63)] if port.dtype == "int64" else [])
                feeds[name].flat[0] = edges[rng.integers(len(edges))]
        return feeds


def _coordinates(s, columns):
    return s.op("Concat", *(s.op("Unsqueeze", each, [-1]) for each in columns), axis=-1)


def _reduction(s, wanted):
    if not wanted:
        return {}
    s.opset = max(s.opset, 18)
    s.dtype = "float32" if s.dtype == "float16" and s.chance(0.7) else s.dtype
    return {"reduction": s.pick("add", "add", "mul", "max", "min")}


def _smaller(s, dims, axis):
    """Now and then, another size on an axis that should be whole."""
    return [dim if at == axis or not s.miss(0.08) else s.pick(1, "D") for at, dim in enumerate(dims)]


def _scatter(s, make_data, make_updates, reduction, around=None):
    dims, axis = around or s.dims_around("N")
    form, length = s.pick("elements", "transposed", "coordinates"), dims[axis]
    if form == "transposed":
        perm = [axis, *s.random.sample([at for at in range(len(dims)) if at != axis], len(dims) - 1)]
        moved, picks = [dims[at] for at in perm], s.pick(["K"], ["K"], ["K", "L"], [])
        data = make_data(moved, perm)
        index = s.op("Unsqueeze", s.index(picks, length), [-1])
        result = s.op("ScatterND", data, index, make_updates([*picks, *moved[1:]], 0), **reduction)
        back = s.permutation(len(dims)) if not around and s.miss() else np.argsort(perm).tolist()
        return s.op("Transpose", s.shared(result), perm=back)
    data, grid = make_data(dims, None), _smaller(s, [*dims[:axis], "K", *dims[axis + 1 :]], axis)
    count = len(dims) if form == "elements" else s.random.randint(axis + 1, len(dims))
    varying = sorted({axis, s.random.randrange(count)}) if s.miss() else [axis]
    if length not in s.dynamic and "K" not in s.dynamic and varying == [axis] and s.chance(0.3):
        listed = s.constant([s.random.randrange(-s.sizes[length], s.sizes[length]) for _ in range(s.sizes["K"])])
    else:
        listed = s.index([grid[at] for at in varying], length)
    index = s.place(listed, varying, grid[:count])
    if form == "elements":
        return s.op(
            "ScatterElements", data, index, make_updates(grid, axis), axis=axis - s.pick(0, len(dims)), **reduction
        )
    columns = [index if at == axis else s.place(s.iota(grid[at]), [at], grid[:count]) for at in range(count)]
    return s.op("ScatterND", data, _coordinates(s, columns), make_updates(grid, axis), **reduction)


def _earlier_idiom(s, dims):
    """A tensor of `dims` that a gather, a scatter or a one-hot gives."""
    axis, kind = s.random.randrange(len(dims)), s.pick("gather", "gather", "fill", "copy", "one_hot")
    if kind == "gather":
        table, index = s.tensor([*dims[:axis], "E", *dims[axis + 1 :]]), s.index([dims[axis]], "E")
        if s.chance(0.5):
            return s.op("Gather", table, index, axis=axis)
        return s.op("GatherElements", table, s.place(index, [axis], dims), axis=axis)
    if kind == "one_hot":
        index = s.index([*dims[:axis], *dims[axis + 1 :]], dims[axis])
        after = list(range(1, len(dims) - axis))
        classes = s.op("Unsqueeze", s.iota(dims[axis]), after) if after else s.iota(dims[axis])
        return s.op("Cast", s.op("Equal", s.op("Unsqueeze", index, [axis]), classes), to=onnx_type(s.dtype))
    make_updates = s.filled if kind == "fill" else s.tensor
    return _scatter(s, s.tensor, lambda grid, axis: make_updates(grid), {}, (dims, axis))


def fill(s):
    reduction = _reduction(s, s.miss())
    return s.model(_scatter(s, s.tensor, lambda dims, axis: s.filled(dims), reduction))


def copy_or_reduce(s):
    def updates(dims, axis):
        return s.tensor(dims, s.permutation(len(dims)) if dims and s.chance(0.3) else None)

    return s.model(_scatter(s, s.tensor, updates, _reduction(s, s.chance(0.5))))


def message_passing(s):
    def data(dims, perm):
        return s.filled(dims) if perm is None and s.chance(0.5) else s.tensor(dims, perm)

    def messages(dims, axis):
        if not dims or (axis == 0 and dims[0] != "K"):
            return s.tensor(dims)
        table = [*dims[:axis], "E", *dims[axis + 1 :]]
        picked = s.index(["L" if s.miss(0.05) else dims[axis]], "E")
        gathered = s.shared(s.op("Gather", s.tensor(_smaller(s, table, axis)), picked, axis=axis))
        if s.chance(0.6):
            factors = [gathered, s.tensor([s.pick(dim, 1) for dim in dims][s.pick(0, 0, 1) :])]
            gathered = s.shared(s.op("Mul", *s.random.sample(factors, 2)))
        return s.op("Slice", gathered, [0] * len(dims), s.shape(dims)) if s.chance(0.3) else gathered

    return s.model(_scatter(s, data, messages, _reduction(s, True)))


def gather(s):
    dims, axis = s.dims_around("N")
    dims, axis = ["E", *dims], axis + 1
    s.sizes["K"] += 1
    batch = [at for at in range(axis) if s.chance(0.5)] + ([len(dims) - 1] if axis < len(dims) - 1 and s.miss() else [])
    grid = [*dims[:axis], "K", *dims[axis + 1 :]]
    form = s.pick("plain", "elements", "coordinates", "batch_dims")
    if form == "plain":
        return s.model(
            s.op("Gather", s.tensor(dims), s.index(s.pick(["K"], ["K", "L"])), axis=axis - s.pick(0, len(dims)))
        )
    if form == "batch_dims":
        count = s.random.randint(1, axis)
        perm = [*range(count), axis, *range(count, axis), *range(axis + 1, len(dims))]
        index = s.op("Unsqueeze", s.index([*dims[:count], "K"]), [-1])
        result = s.op("GatherND", s.tensor([dims[at] for at in perm], perm), index, batch_dims=count)
        return s.model(s.op("Transpose", s.shared(result), perm=np.argsort(perm).tolist()))
    data, grid = s.tensor(dims), _smaller(s, grid, axis)
    count, varying = (
        len(dims) if form == "elements" or max(batch, default=0) > axis else axis + 1,
        sorted([*batch, axis]),
    )
    index = s.place(s.index([grid[at] for at in varying]), varying, grid[:count])
    if s.chance(0.2):
        index = s.op("Mod", index, s.op("Squeeze", s.size("N"), [0]))
    if form == "elements":
        return s.model(s.op("GatherElements", data, index, axis=axis))
    columns = [index if at == axis else s.place(s.iota(grid[at]), [at], grid[:count]) for at in range(count)]
    return s.model(s.op("GatherND", data, _coordinates(s, columns)))


def padded_lookup(s):
    s.dtype = "float32" if s.dtype == "float64" and s.chance(0.5) else s.dtype
    if not s.miss():
        s.dynamic.discard("D")
        s.anonymous.discard("D")
        s.sizes["D"] += 1
    s.sizes["K"] += 1
    table, raw = s.tensor(["N", "D"]), s.input(["K", "L"][: s.pick(1, 2)], "int64", "N")
    length = s.op("Squeeze", s.size("N"), [0]) if "N" not in s.dynamic else s.op("Gather", s.op("Shape", table), 0)
    last, low, high = s.op("Sub", length, 1), -1 if s.miss() else 0, s.op("Sub", length, 1) if s.miss() else length
    above = s.pick(
        lambda: s.op("GreaterOrEqual", raw, low),
        lambda: s.op("Less", low - 1, raw),
        lambda: s.op("Not", s.op("Less", raw, low)),
    )
    valid = s.op("Or" if s.miss(0.05) else "And", above(), s.op("Less", raw, high))
    safe = s.pick(
        lambda: s.op("Clip", raw, 0, length if s.miss() else last),
        lambda: s.op("Min", s.op("Max", raw, int(s.miss())), last),
        lambda: s.op("Where", valid, raw, length if s.miss() else 0),
        lambda: s.op("Mul", s.op("Cast", valid, to=TensorProto.INT64), raw),
    )()
    rows, mask = s.shared(s.op("Gather", table, safe)), s.op("Unsqueeze", valid, [-1])
    if s.miss():
        mask = s.op("Expand", mask, s.op("Shape", rows))
    zero = s.constant(s.number() if s.miss() else 0, s.dtype)
    return s.model(s.op("Where", mask, rows, zero) if s.chance(0.5) else s.op("Where", s.op("Not", mask), zero, rows))


def one_hot(s):
    dims, axis = s.dims_around("N")
    dims, axis = ["K", *dims], axis + 1
    others, form = [dim for dim in dims if dim != "N"], s.pick("standard", "equal", "scatter")
    s.dtype = s.pick("float32", "int64") if form == "standard" else s.dtype
    index = s.index(others)
    if form == "standard":
        levels = (
            s.constant([s.number(), s.number()], s.dtype)
            if s.chance(0.7)
            else s.op("Concat", s.input([1]), s.input([1]), axis=0)
        )
        hot = s.op("OneHot", index, s.size("N"), levels, axis=axis - s.pick(0, len(dims)))
    elif form == "equal":
        after = list(range(1, len(dims) - axis))
        classes = s.op("Unsqueeze", s.iota("N"), after) if after else s.iota("N")
        hits = s.op("Equal", *s.random.sample([s.op("Unsqueeze", index, [axis]), classes], 2))
        hot = s.op("Cast", s.shared(hits, "bool"), to=onnx_type(s.dtype))
    else:
        s.sizes["K"] += 1
        grid = _smaller(s, [1 if dim == "N" else dim for dim in dims], axis)
        index = s.op("Unsqueeze", s.index([dim for at, dim in enumerate(grid) if at != axis]), [axis])
        reduction = _reduction(s, s.miss())
        hot = s.op("ScatterElements", s.filled(dims), index, s.filled(grid), axis=axis, **reduction)
    for _ in range(s.pick(0, 1, 2, 3)):
        step, hot = s.pick("Transpose", "Cast", "Add", "Sub", "Mul", "Div"), s.shared(hot, s.dtype)
        if step == "Transpose":
            perm = s.permutation(len(dims))
            hot, dims = s.op("Transpose", hot, perm=perm), [dims[at] for at in perm]
        elif step == "Cast" and not s.ports.keys() - {name for name, port in s.ports.items() if port.indexes}:
            s.dtype = s.pick("float32", "float16", "float64")
            hot = s.op("Cast", hot, to=onnx_type(s.dtype))
        elif step != "Cast" and s.dtype != "uint8" and (step != "Div" or "float" in s.dtype):
            operand = (
                s.input([dims[-1]]) if s.miss() else s.input([]) if s.chance(0.3) else s.constant(s.number(), s.dtype)
            )
            hot = s.op(step, *s.random.sample([hot, operand], 2))
    if dims[-1] == "N" and "N" not in s.dynamic and "float" in s.dtype and s.chance(0.5):
        table = np.random.default_rng(0).standard_normal((s.sizes["N"], 3))
        table[0, 0] = s.pick(np.inf, np.nan) if s.miss(0.4) else -0.0
        hot = s.op("MatMul", hot, s.constant(table, s.dtype))
    return s.model(hot)


# For these idioms, one of these operators must result.
EXPECTED = {stacking_loop: {"EmbeddingBag"}, appending_loop: {"EmbeddingBag"}, **COPIES}
IDIOMS = {
    each.__name__: each for each in (one_hot, gather, padded_lookup, fill, copy_or_reduce, message_passing, *EXPECTED)
}
