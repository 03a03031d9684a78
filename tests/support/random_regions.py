"""Graphs of gathers, index maps, arithmetic and scatters, built at random: what the fusion engine takes."""

import math
import random
from typing import NamedTuple

import numpy as np
from model_tools import parse
from op_cases import values

_DTYPES = {"float": np.float32, "double": np.float64, "int32": np.int32, "int64": np.int64, "bool": np.bool_}
_CODES = {"float": 1, "int32": 6, "int64": 7, "bool": 9, "double": 11}
_FLOATS, _INTEGERS = ("float", "double"), ("int32", "int64")
_LENGTHS = (1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 8, 12, 15, 16, 33, 40)
_MOST_FIXED_ELEMENTS = 1500
_EACH_ROW = "each row once"


class Value(NamedTuple):
    name: str
    type: str
    shape: tuple  # "N" is the one free size

    @property
    def fixed_axes(self):
        return [axis for axis, size in enumerate(self.shape) if size != "N"]

    def resized(self, axis, *sizes):
        return (*self.shape[:axis], *sizes, *self.shape[axis + 1 :])


def _fixed_elements(shape):
    return math.prod(size for size in shape if size != "N")


class Region:
    """Each step method returns a new value, or None where it does not apply. Any value may be read again."""

    def __init__(self, seed, opset=20):
        self.random, self.rng, self.opset = random.Random(seed), np.random.default_rng(seed), max(opset, 18)
        self.lines, self.inputs, self.constants, self.bounds = [], [], {}, {}
        shape = [self.random.choice(_LENGTHS) for _ in range(self.random.choice([0, 1, 1, 2, 2, 3]))]
        shape.insert(self.random.choice([0, 0, self.random.randint(0, len(shape))]), "N")
        while _fixed_elements(shape) > _MOST_FIXED_ELEMENTS:
            shape.remove(max(size for size in shape if size != "N"))
        self.pool = [self.picked(self.input("int64", tuple(shape), bound=7), 7)]
        steps = [self.arithmetic] * 4 + [self.unary, self.chosen, self.cast, self.looked_up, self.reduced] * 2
        steps += [self.transposed, self.reshaped, self.sliced, self.split, self.joined, self.repeated, self.padded]
        steps += [self.gathered, self.shuffled, self.scattered]
        for _ in range(self.random.randint(2, 16)):
            value = self.random.choice(steps)(self.pool[-1] if self.random.random() < 0.8 else self.any_value())
            if value is not None and _fixed_elements(value.shape) <= _MOST_FIXED_ELEMENTS and len(value.shape) <= 6:
                self.pool.append(value)
        ends = [self.pool[-1], *(self.any_value() for _ in range(self.random.choice([0, 0, 1, 2])))]
        self.outputs = list(dict.fromkeys((self.random.random() < 0.3 and self.scattered(end)) or end for end in ends))

    def any_value(self):
        return self.random.choice(self.pool)

    def input(self, element, shape, bound=None):
        """With a `bound`, it holds indices into an axis of that length."""
        self.inputs.append(Value(f"in{len(self.inputs)}", element, shape))
        self.bounds[self.inputs[-1].name] = bound
        return self.inputs[-1]

    def constant(self, numbers, element="int64"):
        self.constants[name := f"c{len(self.constants)}"] = np.array(numbers, _DTYPES[element])
        return Value(name, element, np.shape(numbers))

    def write(self, op, inputs, count, attributes):
        names = [f"v{len(self.lines)}_{at}" for at in range(count)]
        given = ((each if isinstance(each, Value) else self.constant(each)).name for each in inputs)
        settings = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        self.lines.append(f"{', '.join(names)} = {op}{f' <{settings}>' * bool(settings)} ({', '.join(given)})")
        return names

    def node(self, op, *inputs, type=None, shape=None, **attributes):
        (name,) = self.write(op, inputs, 1, attributes)
        return Value(name, type or inputs[0].type, inputs[0].shape if shape is None else tuple(shape))

    def axis(self, value, axis):
        return axis - self.random.choice([0, len(value.shape)])

    def sizes(self, shape):
        """As a value, which reads the free size from an input."""
        first = self.inputs[0]
        at = first.shape.index("N")
        free = self.node("Shape", first, type="int64", shape=[1], start=at, end=at + 1)
        return self.node("Concat", *(free if size == "N" else self.constant([size]) for size in shape), axis=0)

    def picked(self, index, length):
        """From a new table, by indices into an axis of this length."""
        element = self.random.choice(["float"] * 4 + list(_DTYPES))
        kind, rank = self.random.choice(["Gather", "Gather", "GatherElements", "GatherND"]), len(index.shape)
        if kind == "GatherElements" and rank:
            axis = self.random.randrange(rank)
            table = self.input(element, index.resized(axis, length))
            return self.node(kind, table, index, shape=index.shape, axis=self.axis(table, axis))
        fits = _fixed_elements(index.shape) < 40 and rank < 4
        before, after = ([self.random.choice(_LENGTHS[:14])] * (fits and self.random.random() < p) for p in (0.2, 0.6))
        if kind == "GatherND" and rank:
            column = self.node("Unsqueeze", self.node("Cast", index, type="int64", to=7), [-1])
            batch = self.random.choice([0, 0, 1])
            width = self.random.choice([1, 2])
            table = self.input(element, (*index.shape[:batch], *[length] * width, *after))
            places = self.node("Concat", *[column] * width, axis=-1)
            return self.node(kind, table, places, shape=[*index.shape, *after], batch_dims=batch)
        table = self.input(element, (*before, length, *after))
        return self.node("Gather", table, index, shape=[*before, *index.shape, *after], axis=len(before))

    def looked_up(self, value):
        """By an index that is computed from the value."""
        length, element = self.random.choice([2, 7, 64, 100]), self.random.choice(_INTEGERS)
        whole = self.node("Cast", self.tamed(value), type=element, to=_CODES[element])
        if self.random.random() < 0.5:
            return self.picked(self.node("Mod", whole, self.constant(length, element)), length)
        bounds = self.constant(-length, element), self.constant(length - 1, element)
        return self.picked(self.node("Clip", whole, *bounds), length)

    def tamed(self, value):
        """Fit for a cast to an integer, which C++ defines only for numbers in its range."""
        if value.type not in _FLOATS:
            return value
        is_small = self.node("Less", self.node("Abs", value), self.constant(1000, value.type))
        return self.node("Where", is_small, value, self.constant(3, value.type), type=value.type)

    def gathered(self, value):
        if not value.fixed_axes:
            return None
        axis = self.random.choice(value.fixed_axes)
        length = value.shape[axis]
        if self.random.random() < 0.5:
            position = self.random.randrange(-length, length)
            return self.node("Gather", value, position, shape=value.resized(axis), axis=axis)
        index = self.input("int32", (3,), bound=length)
        return self.node("Gather", value, index, shape=value.resized(axis, 3), axis=self.axis(value, axis))

    def other(self, value, element=None):
        """Something that broadcasts to the value."""
        element = element or value.type
        alike = [each for each in self.pool if (each.type, each.shape) == (element, value.shape)]
        if alike and self.random.random() < 0.4:
            return self.random.choice(alike)
        shape = tuple(size if self.random.random() < 0.6 else 1 for size in value.shape)
        return self.input(element, shape[self.random.choice([0, 0, self.random.randint(0, len(shape))]) :])

    def arithmetic(self, value):
        ops = ["And", "Or", "Xor"] if value.type == "bool" else ["Add", "Sub", "Mul", "Add", "Sub", "Mul"]
        ops += ["Div"] * (value.type in _FLOATS)
        ops += ["Min", "Max", "BitwiseAnd", "BitwiseOr", "BitwiseXor"] * (value.type in _INTEGERS)
        operands = self.random.sample([value, self.other(value)], 2)
        return self.node(self.random.choice(ops), *operands, shape=value.shape)

    def unary(self, value):
        if value.type == "bool":
            return self.node("Not", value)
        number = self.constant(self.random.choice([-3, 2, 2, 5, 16]), value.type)
        steps = [("Neg",), ("Abs",), ("Min", number), ("Max", number), ("Clip", number), ("Div", number)]
        if value.type in _INTEGERS:
            steps += [("Mod", number), ("BitwiseNot",)]
        else:
            steps += [("Floor",), ("Relu",), ("Pow", self.constant(2, value.type))]
        if value.type == "float":
            steps += [(op,) for op in ("Ceil", "Exp", "Sigmoid", "Tanh", "Erf", "LeakyRelu", "Sqrt")]
        op, *more = self.random.choice(steps)
        return self.node(op, value, *more)

    def chosen(self, value):
        if value.type == "bool":
            choices = self.other(value, "float"), self.other(value, "float")
            return self.node("Where", value, *choices, type="float")
        op = self.random.choice(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", None])
        mask = self.node(op, value, self.other(value), type="bool") if op else self.other(value, "bool")
        choices = self.random.sample([value, self.other(value)], 2)
        return self.node("Where", mask, *choices, type=value.type, shape=value.shape)

    def cast(self, value):
        element = self.random.choice(["float", "float", *_DTYPES])
        source = self.tamed(value) if element in _INTEGERS else value
        return self.node("Cast", source, type=element, to=_CODES[element])

    def reduced(self, value):
        if value.type == "bool" or not value.fixed_axes:
            return None
        axis = value.fixed_axes[-1] if self.random.random() < 0.7 else self.random.choice(value.fixed_axes)
        op = self.random.choice(["ReduceSum", "ReduceMin", "ReduceMax"] if value.type in _INTEGERS else ["ReduceSum"])
        if value.type in _FLOATS and (axis < len(value.shape) - 1 or "N" not in value.shape):
            return None  # onnxruntime's own order then depends on its threads
        kept = self.random.randint(0, 1)
        return self.node(op, value, [self.axis(value, axis)], shape=value.resized(axis, *[1] * kept), keepdims=kept)

    def transposed(self, value):
        order = self.random.sample(range(len(value.shape)), len(value.shape))
        return self.node("Transpose", value, shape=[value.shape[at] for at in order], perm=order) if order else None

    def reshaped(self, value):
        """Neighbouring fixed axes become one, and that is divided anew."""
        if not value.fixed_axes:
            return self.node("Unsqueeze", value, [-1], shape=(*value.shape, 1))
        first = self.random.choice(value.fixed_axes)
        end = first + 1 + (first + 1 in value.fixed_axes)
        size = math.prod(value.shape[first:end])
        factor = self.random.choice([each for each in range(1, size + 1) if size % each == 0])
        shape = (*value.shape[:first], *self.random.choice([[size], [factor, size // factor]]), *value.shape[end:])
        return self.node("Reshape", value, [-1 if each == "N" else each for each in shape], shape=shape)

    def sliced(self, value):
        if not value.fixed_axes:
            return None
        axis = self.random.choice(value.fixed_axes)
        length, step = value.shape[axis], self.random.choice([1, 1, 1, 2, 3, -1, -2])
        start = self.random.randrange(length)
        end = self.random.randint(start + 1, length + 1) if step > 0 else -length - 1
        shape = value.resized(axis, len(range(length)[start:end:step]))
        return self.node("Slice", value, [start], [end], [self.axis(value, axis)], [step], shape=shape)

    def split(self, value):
        if not (axes := [axis for axis in value.fixed_axes if value.shape[axis] > 1]):
            return None
        axis = self.random.choice(axes)
        first = self.random.choice([value.shape[axis] // 2, self.random.randrange(1, value.shape[axis])])
        lengths = [first, value.shape[axis] - first]
        names = self.write("Split", [value, lengths], 2, {"axis": axis})
        parts = [Value(name, value.type, value.resized(axis, n)) for name, n in zip(names, lengths, strict=True)]
        self.pool.append(parts[0])
        return parts[1]

    def joined(self, value):
        if not value.fixed_axes:
            return None
        axis = self.random.choice(value.fixed_axes)
        parts = [value, self.input(value.type, value.resized(axis, self.random.choice(_LENGTHS[:10])))]
        parts += [
            each for each in self.pool[-3:] if (each.type, each.resized(axis)) == (value.type, value.resized(axis))
        ]
        parts = [each for each in parts if len(each.shape) == len(value.shape) and each.shape[axis] != "N"]
        self.random.shuffle(parts)
        shape = value.resized(axis, sum(each.shape[axis] for each in parts))
        return self.node("Concat", *parts, shape=shape, axis=self.axis(value, axis))

    def repeated(self, value):
        count = self.random.choice([2, 3, 8])
        if value.fixed_axes and self.random.random() < 0.5:
            axis = self.random.choice(value.fixed_axes)
            counts = [count if at == axis else 1 for at in range(len(value.shape))]
            return self.node("Tile", value, counts, shape=value.resized(axis, count * value.shape[axis]))
        axis = self.random.randint(0, len(value.shape))
        shape = (*value.shape[:axis], count, *value.shape[axis:])
        return self.node("Expand", self.node("Unsqueeze", value, [axis]), self.sizes(shape), shape=shape)

    def padded(self, value):
        if value.type == "bool" or not value.fixed_axes:
            return None
        pads = [self.random.choice([0, 0, 1, 2]) * (size != "N") for size in value.shape * 2]
        rank = len(value.shape)
        shape = [size if size == "N" else size + sum(pads[at::rank]) for at, size in enumerate(value.shape)]
        return self.node("Pad", value, pads, *[self.constant(4, value.type)] * self.random.randint(0, 1), shape=shape)

    def shuffled(self, value):
        if value.type not in _FLOATS or value.shape[:1] != ("N",) or _fixed_elements(value.shape) % 4:
            return None
        rest = _fixed_elements(value.shape) // 4
        height = self.random.choice([each for each in range(1, rest + 1) if rest % each == 0])
        channels = rest // height
        if self.random.random() < 0.5:
            image = self.node("Reshape", value, [-1, channels, 2, 2 * height])
            return self.node("SpaceToDepth", image, shape=("N", 4 * channels, 1, height), blocksize=2)
        image, mode = self.node("Reshape", value, [-1, 4 * channels, 1, height]), self.random.choice(["DCR", "CRD"])
        return self.node("DepthToSpace", image, shape=("N", channels, 2, 2 * height), blocksize=2, mode=f'"{mode}"')

    def scattered(self, value):
        if not value.shape:
            return None
        reductions = ["none"] if value.type == "bool" else ["none", "add", "add", "mul", "max", "min"]
        reduction, length = self.random.choice(reductions), self.random.choice([1, 5, 50])
        if self.random.random() < 0.3:  # with no row twice, for which onnxruntime's threads would race
            data, index = self.input(value.type, value.shape), self.input("int64", (value.shape[0], 1), _EACH_ROW)
            return self.node("ScatterND", data, index, value, reduction=f'"{reduction}"')
        axis = self.random.randrange(len(value.shape))
        data = self.input(value.type, value.resized(axis, length))
        if self.random.random() < 0.5:
            index = self.input(self.random.choice(_INTEGERS), value.shape, bound=length)
        else:
            shape = tuple(size if at <= axis else 1 for at, size in enumerate(value.shape))
            index = self.node("Expand", self.input("int64", shape, bound=length), self.sizes(value.shape))
        return self.node("ScatterElements", data, index, value, axis=axis, reduction=f'"{reduction}"')

    def model(self):
        def declared(each):
            return f"{each.type}[{', '.join(map(str, each.shape))}] {each.name}".replace("[]", "")

        inputs, outputs = (", ".join(map(declared, each)) for each in (self.inputs, self.outputs))
        return parse(f"({inputs}) => ({outputs}) {{ {' '.join(self.lines)} }}", self.opset, **self.constants)

    def feeds(self, length, *, stray=False):
        """With `stray`, the first input's last index is out of range."""
        feeds = {}
        for each in self.inputs:
            shape, bound = [length if size == "N" else size for size in each.shape], self.bounds[each.name]
            if bound == _EACH_ROW:
                drawn = self.rng.permutation(shape[0]).reshape(shape)
            else:
                drawn = (
                    self.rng.integers(-bound, bound, shape) if bound else values(self.rng, shape, _DTYPES[each.type])
                )
            feeds[each.name] = np.asarray(drawn, _DTYPES[each.type])
        if stray:
            feeds["in0"].flat[-1] = 7
        return feeds
