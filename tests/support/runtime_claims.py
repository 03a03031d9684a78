"""Holds what the analysis claims of each value against what onnxruntime computes."""

import faulthandler
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from onnx import helper, numpy_helper

from ascend_onnx.graph.analysis.forward import analyse
from ascend_onnx.graph.analysis.sizes import Recipe, is_static, symbols_in
from ascend_onnx.graph.analysis.views import Constant, Iota, Tensor

_SECONDS_PER_RUN = 5
_CHOICES = {"auto_pad": ["SAME_UPPER", "SAME_LOWER", "VALID"]}


def model_of(nodes, feeds, opsets, constant=(), symbolic=False, rankless=None):
    """The model and its feeds. Every value is an output, of no declared type."""
    fed = {name: array for name, array in feeds.items() if name not in constant}
    shapes = {name: [None] * array.ndim if symbolic else array.shape for name, array in fed.items()} | {rankless: None}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shapes[name])
        for name, array in fed.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output if name]
    stored = [numpy_helper.from_array(feeds[name], name) for name in constant]
    graph = helper.make_graph(nodes, "g", inputs, outputs, stored)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), fed


def _resized(feeds, small, rng):
    """One size changed wherever it occurs, or one input's axis changed, added or dropped."""
    name = rng.choice(list(feeds))
    shape, size, kind = list(feeds[name].shape), rng.choice([0, 1, 1, 2, 3, 5, 7]), rng.random()
    if shape and kind < 0.45:
        old = rng.choice(shape)
        shapes = {key: [size if n == old else n for n in feeds[key].shape] for key in feeds if key not in small}
    elif shape and kind < 0.8:
        shape[rng.randrange(len(shape))] = size
        shapes = {name: shape}
    else:
        shapes = {name: rng.choice([shape[1:], [], [1, *shape]])}
    return feeds | {key: np.resize(feeds[key], shape) for key, shape in shapes.items()}


def _renumbered(feeds, small, rng):
    name = rng.choice(small)
    array = feeds[name].copy()
    if array.size:
        array.flat[rng.randrange(array.size)] = np.array(rng.choice([-2, -1, 0, 0.7, 1, 2, 3, 7])).astype(array.dtype)
    return feeds | {name: array}


@cache
def _onnxruntimes_attributes():
    schemas = onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    return defaultdict(dict, {(each.domain, each.name): each.attributes for each in schemas})


def _with_other_attribute(node, opsets, rng):
    version = next(each.version for each in opsets if each.domain == node.domain)
    if onnx.defs.has(node.op_type, version, node.domain):
        declared = onnx.defs.get_schema(node.op_type, version, node.domain).attributes
    else:
        declared = _onnxruntimes_attributes()[node.domain, node.op_type]
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if not declared:
        return node
    name = rng.choice(sorted(declared))
    kind, lists = declared[name].type.name, [each for each in given.values() if isinstance(each, list)]
    if name in given and rng.random() < 0.25:
        del given[name]
    elif name in _CHOICES:
        given[name] = rng.choice(_CHOICES[name])
    elif kind == "INT":
        given[name] = rng.choice([-2, -1, 0, 0, 1, 1, 2, 3])
    elif kind == "INTS":
        length = len(given[name]) if name in given else len(lists[0]) * (1 + (name == "pads")) if lists else 1
        given[name] = [rng.choice([-1, 0, 1, 1, 1, 2, 2, 3]) for _ in range(length)]
    changed = helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
    changed.attribute.extend(helper.make_attribute(key, each) for key, each in given.items() if each != [])
    return changed


def variants(nodes, feeds, opsets, rng, count):
    """The case and `count` perturbed ones, each as it is, with constants, and with symbolic sizes too."""
    small = [name for name, array in feeds.items() if array.ndim <= 1 and array.size <= 8 and array.dtype.kind in "if"]
    for attempt in range(count + 1):
        changed, arrays = nodes, feeds
        for _ in range(rng.randint(1, 3) if attempt else 0):
            kind = rng.random()
            if kind < 0.4 and len(nodes) == 1 and nodes[0].attribute:
                changed = [_with_other_attribute(changed[0], opsets, rng)]
            elif kind < 0.6 and small:
                arrays = _renumbered(arrays, small, rng)
            elif arrays:
                arrays = _resized(arrays, small, rng)
        forms = [((), False), (small, False), (small, True), ((), True)]
        for constant, symbolic in [rng.choice(forms[:3] + forms[1:])] if attempt else forms:
            rankless = rng.choice(list(arrays)) if attempt and arrays and rng.random() < 0.15 else None
            yield model_of(changed, arrays, opsets, constant, symbolic, rankless)


def _computed(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds), strict=True))
    except Exception:
        return None


@cache
def _slice_length(size, start, end, step):
    feeds = dict(zip("xseat", map(np.array, (np.arange(size), [start], [end], [0], [step])), strict=True))
    node = helper.make_node("Slice", feeds, ["y"])
    return len(_computed(*model_of([node], feeds, [helper.make_opsetid("", 13)]))["y"])


_RECIPES = {"min": min, "broadcast": lambda *sizes: min(set(sizes) - {1} or {1}), "slice": _slice_length}


class _Run:
    """One run's values. A symbol stands for the size at which it is first seen."""

    def __init__(self, facts, arrays):
        self.facts, self.arrays, self.numbers = facts, arrays, {}

    def number(self, size):
        if size is None or is_static(size):
            return size
        for symbol in symbols_in(size) - self.numbers.keys():
            origin = self.facts.symbols.origins.get(symbol)
            if isinstance(origin, Recipe) and None not in (operands := list(map(self.number, origin.operands))):
                self.numbers[symbol] = _RECIPES[origin.kind](*operands)
        return int(size.xreplace(self.numbers)) if symbols_in(size) <= self.numbers.keys() else None

    def holds(self, claimed, actual):
        for size, real in zip(claimed, actual, strict=True):
            if (number := self.number(size)) is None and size is not None and size.is_Symbol:
                self.numbers[size] = int(real)
            elif number not in (None, real):
                return False
        return True

    def shows(self, view, array):
        source = view.source
        if isinstance(source, Tensor) and source.value.name in self.arrays:
            elements = self.arrays[source.value.name]
        elif isinstance(source, Iota) and None not in (self.number(source.length), self.number(source.start)):
            elements = self.number(source.start) + source.step * np.arange(self.number(source.length))
        elif isinstance(source, Constant):
            elements = source.array
        else:
            return True
        if any(self.number(left) != self.number(right) for left, right in view.assumes):
            return True
        try:
            seen = np.broadcast_to(type(view)(Constant(elements), view.axes, view.shape).array(), array.shape)
        except ValueError:
            return False
        return np.array_equal(seen.astype(array.dtype), array, equal_nan=array.dtype.kind == "f")

    def fault(self, value):
        fact, array = self.facts[value], self.arrays.get(value.name)
        if not isinstance(array, np.ndarray):
            return None
        # onnxruntime hands over the types that NumPy lacks as bytes.
        if fact.type and array.dtype != np.uint8 and fact.type != helper.np_dtype_to_tensor_dtype(array.dtype):
            return "type"
        if fact.shape is not None and len(fact.shape) != array.ndim:
            return "rank"
        if fact.shape is not None and not self.holds(fact.shape, array.shape):
            return "size"
        if fact.items is not None and not self.holds(fact.items.flat, array.flat):
            return "items"
        if array.dtype.kind in "bif" and (view := self.facts.view(value)) and not self.shows(view, array):
            return "view"
        return None


def false_claims(model, feeds):
    """The first false claim as a list of (operator, kind, detail); None if onnxruntime cannot run the model."""
    if (computed := _computed(model, feeds)) is None:
        return None
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    loaded = ir.from_proto(model)
    run = _Run(analyse(loaded), feeds | stored | computed)
    for value in (*loaded.graph.inputs, *(value for node in loaded.graph for value in node.outputs)):
        if kind := run.fault(value):
            node = value.producer()
            given = [each and run.arrays.get(each.name) for each in node.inputs]
            inputs = [
                each.tolist() if np.ndim(each) == 1 and each.size <= 8 else np.shape(each)
                for each in given
                if each is not None
            ]
            attributes = {name: each.value for name, each in node.attributes.items()}
            detail = f"{run.facts[value].shape} for {run.arrays[value.name].shape} from {inputs} {attributes}"
            return [(node.op_type, kind, f"{detail} in opset {model.opset_import[0].version}")]
    return []


def _false_claims_or_exit(model, feeds):
    faulthandler.disable()
    faulthandler.dump_traceback_later(_SECONDS_PER_RUN, exit=True, file=2)
    try:
        return false_claims(model, feeds)
    finally:
        faulthandler.cancel_dump_traceback_later()


def compare(cases, start_method="spawn"):
    """Yields each model with its `false_claims`, from a child process: odd input can crash or hang onnxruntime."""
    child = None
    try:
        for model, feeds in cases:
            child = child or ProcessPoolExecutor(1, multiprocessing.get_context(start_method))
            try:
                yield model, child.submit(_false_claims_or_exit, model, feeds).result()
            except BrokenProcessPool:
                child = None
                yield model, None
    finally:
        if child:
            child.shutdown()
