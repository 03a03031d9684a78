"""Graph layers built at random from standard nodes, with steps that fuse and near misses."""

import math
import random

import numpy as np
from model_tools import parse
from op_cases import indices, values


class Layer:
    """Values are (name, row). Any of them may be read again, so a layer is a graph and not a chain."""

    def __init__(self, seed, near_miss=False):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.near_miss, self.lines, self.inputs, self.constants, self.outputs = near_miss, [], {}, {}, []
        self.index_type = self.random.choice(["int64", "int64", "int32"])
        self.lists = [self.input(self.index_type, "E") for _ in range(3)]
        row = self.random.choice([(8,), (16,), (33,), (72,), (4, 6), (3, 16), (1, 24), (2, 3, 4)])
        self.pool = [self.gathered(row)]
        for _ in range(self.random.randint(1, 7)):
            value = self.pool[-1] if self.random.random() < 0.8 else self.random.choice(self.pool)
            step = self.random.choice([self.arithmetic] * 3 + [self.activation, self.cut, self.joined, self.regrouped])
            self.pool.append(step(*value))
        for value in [self.pool[-1], *self.random.sample(self.pool, self.random.choice([0, 0, 1, 2]))]:
            self.random.choice([self.scattered, self.scattered, self.returned])(*value)

    def input(self, dtype, *shape):
        self.inputs[name := f"in{len(self.inputs)}"] = (dtype, shape)
        return name

    def constant(self, array):
        self.constants[name := f"c{len(self.constants)}"] = np.array(array)
        return name

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.lines)}_{at}" for at in range(outputs)]
        given = (each if isinstance(each, str) else self.constant(each) for each in inputs)
        settings = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        self.lines.append(f"{', '.join(names)} = {op}{f' <{settings}>' * bool(settings)} ({', '.join(given)})")
        return names[0] if outputs == 1 else names

    def column(self):
        return self.node("Unsqueeze", self.node("Cast", self.random.choice(self.lists), to=7), [1])

    def spread(self, index, row):
        shape = self.node("Concat", self.node("Shape", index), list(row), axis=0)
        return self.node("Expand", self.node("Reshape", index, [-1, *[1] * len(row)]), shape)

    def gathered(self, row):
        table, index = self.input("float", "N", *row), self.random.choice(self.lists)
        if row[0] > 1 and self.random.random() < 0.15:
            del self.inputs[table]
            table = self.node("Tile", self.input("float", "N", 1, *row[1:]), [1, row[0], *[1] * len(row[1:])])
        spelling = self.random.choice(["Gather", "Gather", "GatherND", "GatherElements"])
        if spelling == "GatherND":
            return self.node(spelling, table, self.column()), row
        return self.node(spelling, table, index if spelling == "Gather" else self.spread(index, row)), row

    def other(self, row):
        narrow = tuple(self.random.choice([size, size, 1]) for size in row)
        kind = self.random.choice(["gathered", "gathered", "edges", "weights", "constant", "shared", "earlier"])
        if kind == "gathered":
            return self.gathered(self.random.choice([row, row, narrow]))[0]
        if kind == "edges":
            return self.input("float", "E", *narrow)
        if kind == "weights":
            return self.spread(self.input("float", "E"), narrow)
        if kind == "earlier":
            return self.random.choice([name for name, own in self.pool if own == row])
        shape = (1, *narrow)[self.random.randint(0, len(row) + 1) :]
        return self.constant(values(self.rng, shape, "float32")) if kind == "constant" else self.input("float", *shape)

    def arithmetic(self, name, row):
        pair = self.random.sample([name, self.other(row)], 2)
        return self.node(self.random.choice(["Add", "Sub", "Mul", "Div"] + ["Max"] * self.near_miss), *pair), row

    def activation(self, name, row):
        odd = ["Exp", "Sigmoid", "Sign"] if self.near_miss else []
        op = self.random.choice(["Neg", "Abs", "Relu", "LeakyRelu", "Clip", "Min", "Max", "Pow", *odd])
        numbers = [-0.5, 0.25, np.inf] + [0.0, -0.0] * (op == "Clip" or self.near_miss) + [np.nan] * self.near_miss
        low, high = (np.float32(self.random.choice(numbers)) for _ in range(2))
        exponent = np.float32(3 if self.near_miss else 2)
        others = {"Clip": [low, high][: 2 - self.near_miss], "Min": [low], "Max": [low], "Pow": [exponent]}.get(op, [])
        slope = {"alpha": self.random.choice([0.2, -1.5, 0.01, 0.0])} if op == "LeakyRelu" else {}
        return self.node(op, name, *others, **slope), row

    def cut(self, name, row):
        at = self.random.randrange(len(row))
        axis, length = self.random.choice([at + 1, at - len(row)]), row[at]
        start = self.random.randrange(length)
        end = self.random.randint(start + 1, length)
        kind = self.random.choice(["Slice"] + ["Split"] * (start > 0) + ["Gather"] * (len(row) > 1))

        def sized(size):
            return (*row[:at], size, *row[at + 1 :])

        if kind == "Gather":
            position = self.random.choice([start, start - length])
            return self.node(kind, name, position, axis=axis), row[:at] + row[at + 1 :]
        if kind == "Split":
            first, second = self.node(kind, name, [start, length - start], outputs=2, axis=axis)
            self.random.choice([self.scattered, self.scattered, self.returned])(first, sized(start))
            return second, sized(length - start)
        step = 1 + self.near_miss
        bounds = [start - length], [2**63 - 1 if end == length else end], [axis], [step]
        return self.node(kind, name, *bounds), sized(len(range(start, end, step)))

    def joined(self, name, row):
        at = self.random.randrange(len(row))
        parts = self.random.sample([name, self.gathered(row)[0], self.input("float", "E", *row)], 3)
        return self.node("Concat", *parts, axis=at - len(row)), (*row[:at], 3 * row[at], *row[at + 1 :])

    def regrouped(self, name, row):
        size = math.prod(row)
        if self.near_miss and len(row) > 1:
            return self.node("Transpose", name, perm=[0, *range(len(row), 0, -1)]), row[::-1]
        if self.random.random() < 0.3 and len(row) < 3:
            return self.node("Expand", self.node("Unsqueeze", name, [1]), [1, 2, *row]), (2, *row)
        heads = self.random.choice([each for each in (1, 2, 3, 4) if size % each == 0])
        return self.node("Reshape", name, [-1, heads, size // heads]), (heads, size // heads)

    def returned(self, name, row):
        self.outputs.append((self.node("Identity", name) if self.random.random() < 0.5 else name, ("E", *row)))

    def scattered(self, name, row):
        data, reduction = self.input("float", "N", *row), self.random.choice(["add", "add", "mul", "max", "min"])
        targets = self.spread(self.random.choice(self.lists), row)
        result = self.node("ScatterElements", data, targets, name, reduction=f'"{reduction}"')
        self.outputs.append((result, ("N", *row)))

    def model(self):
        def declared(dtype, shape, name):
            return f"{dtype}{str(list(shape)).replace(chr(39), '') if shape else ''} {name}"

        inputs = ", ".join(declared(*each, name) for name, each in self.inputs.items())
        outputs = ", ".join(declared("float", shape, name) for name, shape in dict(self.outputs).items())
        return parse(f"({inputs}) => ({outputs}) {{ {' '.join(self.lines)} }}", **self.constants)

    def feeds(self, nodes, edges, strays=False):
        sizes = {"N": nodes, "E": edges}
        return {
            name: values(self.rng, [sizes.get(each, each) for each in shape], "float32")
            if dtype == "float"
            else indices(self.rng, edges, nodes, dtype, strays and self.random.random() < 0.4)
            for name, (dtype, shape) in self.inputs.items()
        }
