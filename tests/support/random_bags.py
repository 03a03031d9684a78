"""Loops that pool bags of rows, in both exporters' manners and many spellings, and their near misses."""

import numpy as np
from onnx import TensorProto, helper

END = 2**63 - 1


def subgraph(s, inputs, build):
    """The nodes that `build` adds to the sketch, as a graph. It returns the outputs, as names or declarations."""
    outer, s.nodes = s.nodes, []
    results = build()
    outputs = [helper.make_empty_tensor_value_info(each) if isinstance(each, str) else each for each in results]
    graph = helper.make_graph(s.nodes, s.name(), inputs, outputs)
    s.nodes = outer
    return graph


def branch(s, condition, then, otherwise):
    if s.chance(0.3):
        condition, then, otherwise = s.op("Not", condition), otherwise, then
    then, otherwise = (subgraph(s, [], lambda each=each: [s.op("Identity", each())]) for each in (then, otherwise))
    return s.op("If", condition, then_branch=then, else_branch=otherwise)


def reduced(s, op_type, value, axis, keepdims):
    if op_type != "ReduceSum" and s.opset < 18:
        return s.op(op_type, value, axes=[axis], keepdims=keepdims)
    return s.op(op_type, value, s.op("Constant", value_ints=[axis]), keepdims=keepdims)


def scalar(name, element):
    return helper.make_tensor_value_info(name, element, [])


class Bags:
    """The table is [N, D], the ids and weights [L], and the offsets [B]."""

    def __init__(self, s):
        self.s = s
        s.dtype = s.pick("float32", "float32", "float64", "float16")
        s.sizes |= {"L": s.pick(3, 8, 13), "B": s.pick(2, 3, 5)}
        s.dynamic -= set() if s.miss(0.1) else {"D"}
        self.reduction = s.pick("ReduceSum", "ReduceMean", "ReduceMax")
        self.table, self.ids = s.input(["N", "D"]), s.index(["L"])
        self.weights = s.input(["K" if s.miss(0.1) else "L"]) if s.chance(0.4) else None
        s.sizes["K"] = s.sizes["L"] + s.pick(0, 1)
        self.length, given = s.op("Shape", self.ids), s.input(["B"], "int64", divides="L")
        includes_last = s.chance(0.4)
        self.offsets = given if includes_last else s.op("Concat", given, self.length, axis=0)
        self.count = s.op("Sub", s.op("Size", given), 1) if includes_last else s.op("Size", given)

    def looked_up(self, part):
        s = self.s
        rows = s.op("Gather", self.table, part(self.ids))
        if self.weights is None:
            return rows
        return s.op("Mul", *s.random.sample([rows, s.op("Unsqueeze", part(self.weights), [1])], 2))

    def spoilt(self, rows):
        s = self.s
        if s.miss(0.1):
            s.op("Gather", self.table, self.ids)  # rejects ids that no bag has
        return s.op("Neg", rows) if s.miss(0.1) else rows


def stacking_loop(s):
    """As TorchScript's exporter writes it."""
    bags, counter, going = Bags(s), s.name(), s.name()
    ends = s.op("Slice", bags.offsets, [1], [END])
    has_more = s.miss(0.15)

    def body():
        start = s.op("Gather", bags.offsets, counter)
        end = s.op("Gather", ends, counter) if s.chance(0.5) else s.op("Gather", bags.offsets, s.op("Add", counter, 1))
        start, end = (s.op(*s.pick(("Unsqueeze", each, [0]), ("Reshape", each, [1]))) for each in (start, end))
        rest = ([0], [2]) if s.miss(0.1) else s.pick((), ([0],), ([0], [1]))
        rows = bags.spoilt(bags.looked_up(lambda whole: s.op("Slice", whole, start, end, *rest)))
        keeps = s.pick(0, 0, 1)
        shape = [*[1] * keeps, None if "D" in s.dynamic else s.sizes["D"]]
        pooled = helper.make_tensor_value_info(reduced(s, bags.reduction, rows, 0, keeps), s.element, shape)
        again = s.op("Less", counter, 1) if s.miss(0.1) else s.op("Identity", going)
        more = [scalar(s.op("Identity", counter), TensorProto.INT64)] if has_more else []
        return [scalar(again, TensorProto.BOOL), pooled, *more]

    graph = subgraph(s, [scalar(counter, TensorProto.INT64), scalar(going, TensorProto.BOOL)], body)
    outputs = [s.name() for _ in range(1 + has_more)]
    count = s.op("Size", ends) if s.chance(0.5) else bags.count
    s.nodes.append(helper.make_node("Loop", [count, s.constant(True, "bool")], outputs, body=graph))
    s.outputs += [(each, "int64") for each in outputs[1:]]
    return s.model(outputs[0])


def _last_bag(s, bags, rows, start):
    """The exporter takes the last bag's length from the ids, whatever the last offset says."""
    if bags.reduction == "ReduceMax":
        return reduced(s, "ReduceMax", rows(start, bags.length), 0, 1)
    total, length = reduced(s, "ReduceSum", rows(start, None), 0, 1), s.op("Sub", bags.length, start)
    divided = lambda: s.op("Div", total, s.op("Cast", length, to=s.element))  # noqa: E731
    return branch(s, s.op("Greater", length, 0), divided, lambda: total)


def appending_loop(s):
    """As the dynamo exporter writes it."""
    bags, (number, going, counter, listed) = Bags(s), (s.name() for _ in range(4))
    s.dynamic -= {"D"}
    every_row = s.shared(bags.looked_up(lambda whole: whole), s.dtype)
    if s.dtype != "float32":
        s.dtype = "float32"
        every_row = s.op("Cast", every_row, to=s.element)
    is_odd = bags.reduction != "ReduceSum" and s.chance(0.7)

    def body():
        at = s.op("Reshape", counter, [-1])
        start, end = (s.op("Slice", bags.offsets, s.op("Add", at, k), s.op("Add", at, k + 1)) for k in (0, 1))
        rows = lambda first, last: bags.spoilt(s.op("Slice", every_row, first, last or end))  # noqa: E731
        usual = lambda: reduced(s, bags.reduction, rows(start, end), 0, 1)  # noqa: E731

        def filled():
            is_last = s.op("Equal", counter, s.op("Sub", bags.count, 1))
            return branch(s, is_last, lambda: _last_bag(s, bags, rows, start), usual) if is_odd else usual()

        empty = np.full((1, s.sizes["D"]), s.pick(1, -0.0) if s.miss(0.1) else 0)
        test = s.op(s.pick("Equal", "Equal", "GreaterOrEqual"), start, end)
        row = branch(s, test, lambda: s.constant(empty, "float32"), filled) if s.chance(0.8) else usual()
        following = s.op("Add", counter, 2 if s.miss(0.1) else 1)
        in_front = [0] if s.miss(0.1) else []
        return [s.op("Less", following, bags.count), following, s.op("SequenceInsert", listed, row, *in_front)]

    inputs = [scalar(number, TensorProto.INT64), scalar(going, TensorProto.BOOL)]
    graph = subgraph(s, [*inputs, *map(helper.make_empty_tensor_value_info, (counter, listed))], body)
    starts, outputs = ["", s.op("Less", 0, bags.count), s.constant(0), s.op("SequenceEmpty")], [s.name(), s.name()]
    s.nodes.append(helper.make_node("Loop", starts, outputs, body=graph))
    s.shared(outputs[0], "int64")
    return s.model(s.op("ConcatFromSequence", outputs[1], axis=0, new_axis=int(s.chance(0.2))))
