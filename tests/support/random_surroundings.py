"""Puts a subject into surroundings that have nothing to do with its idiom."""

import random
from dataclasses import replace

import numpy as np
import onnx
from old_opsets import respell
from onnx import TensorProto, helper, numpy_helper
from op_cases import newest_opset
from random_bodies import names_read, nested
from random_subjects import SUBJECTS

from ascend_onnx.graph import walk


def _with_feeds(subject, **more):
    return replace(subject, feeds=[each | more for each in subject.feeds])


def _inner_values(model):
    """The declarations of the main graph's computed tensors, as far as onnx infers them."""
    computed = {name for node in model.graph.node if node.op_type != "Constant" for name in node.output}
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    return [each for each in inferred if each.name in computed and each.type.tensor_type.elem_type]


def _set(field, entries):
    entries = [type(each).FromString(each.SerializeToString()) for each in entries]
    del field[:]
    field.extend(entries)


def _add_prefix(model, prefix):
    for graph in walk.bodies(model):
        for value in (*graph.input, *graph.output, *graph.initializer):
            value.name = prefix + value.name
        for value in (*graph.input, *graph.output):
            for size in value.type.tensor_type.shape.dim:
                if size.dim_param not in ("", "?"):
                    size.dim_param = prefix + size.dim_param
        for names in (each for node in graph.node for each in (node.input, node.output)):
            names[:] = [name and prefix + name for name in names]


def beside(subject, other):
    """Two subjects in one graph, so that their nodes share function bodies."""
    _add_prefix(other.model, "other_")
    subject.model.graph.MergeFrom(other.model.graph)
    pairs = zip(subject.feeds, other.feeds, strict=True)
    return replace(subject, feeds=[own | {f"other_{name}": each for name, each in more.items()} for own, more in pairs])


def more_outputs(subject, rng):
    values = _inner_values(subject.model)
    subject.model.graph.output.extend(rng.sample(values, min(len(values), rng.randint(1, 2))))
    return subject


def one_output(subject, rng):
    """Mostly a late value. The nodes that lose their readers stay or go."""
    graph = subject.model.graph
    values = [*_inner_values(subject.model), *graph.output]
    _set(graph.output, [rng.choice(values[-3:] if rng.random() < 0.7 else values)])
    if rng.random() < 0.5:
        needed, kept = {graph.output[0].name}, []
        for node in reversed(graph.node):
            if needed & set(node.output):
                kept.insert(0, node)
                needed |= names_read([node])
        _set(graph.node, kept)
    return subject


def reshapes_around(subject, rng):
    """onnxruntime merges reshapes, and folds shapes, across the border of a function."""
    graph, nodes = subject.model.graph, []

    def node(op_type, *inputs, name=None):
        nodes.append(helper.make_node(op_type, inputs, [name or f"around{len(graph.node)}_{len(nodes)}"]))
        return nodes[-1].output[0]

    def constant(*numbers):
        name = node("Constant")
        nodes[-1].attribute.append(helper.make_attribute("value", numpy_helper.from_array(np.array(numbers, np.int64))))
        return name

    for value in graph.input:
        if rng.random() < 0.3:
            inner, value.name = value.name, f"{value.name}_given"
            node("Reshape", value.name, node("Shape", value.name), name=inner)
            subject = replace(subject, feeds=[_renamed(each, inner, value.name) for each in subject.feeds])
    _set(graph.node, [*nodes, *graph.node])
    nodes.clear()
    for value in graph.output:
        shape = node("Shape", value.name) if rng.random() < 0.5 else constant(-1)
        value.name = node("Reshape", value.name, shape)
        value.type.tensor_type.ClearField("shape")
    graph.node.extend(nodes)
    return subject


def _renamed(feeds, old, new):
    return {new if name == old else name: each for name, each in feeds.items()}


def fixed_sizes(subject, rng):
    """Those of an ordinary run, or now and then of one that may be empty."""
    chosen = subject.feeds[rng.random() < 0.3 and len(subject.feeds) > 1]
    for value in subject.model.graph.input:
        for size, actual in zip(value.type.tensor_type.shape.dim, chosen[value.name].shape, strict=True):
            size.dim_value = actual
    fitting = [each for each in subject.feeds if all(each[name].shape == chosen[name].shape for name in chosen)]
    return replace(subject, feeds=fitting)


def free_sizes(subject, rng):
    """Each input's first size gets a name, which equal sizes share. The feeds still have the old ones."""
    for value in subject.model.graph.input:
        for size in value.type.tensor_type.shape.dim[:1]:
            if size.dim_value > 1:
                size.dim_param = f"was_{size.dim_value}"
    return subject


def constant_inputs(subject, rng):
    """Some inputs become weights, and onnxruntime folds what it can."""
    graph, first = subject.model.graph, subject.feeds[0]
    names = rng.sample(sorted(first), rng.randint(0, len(first) - 1))
    graph.initializer.extend(numpy_helper.from_array(first[name], name) for name in names)
    _set(graph.input, [each for each in graph.input if each.name not in names])
    fitting = [each for each in subject.feeds if all(each[name].shape == first[name].shape for name in first)]
    return replace(subject, feeds=[{name: each[name] for name in each if name not in names} for each in fitting])


def _moved_out(graph, rng):
    """Takes the graph's nodes, but perhaps not its constants, and returns them with what they give the outputs."""
    stays = (lambda node: node.op_type == "Constant") if rng.random() < 0.5 else (lambda node: False)
    body = helper.make_graph([node for node in graph.node if not stays(node)], "body", [], graph.output)
    _set(graph.node, filter(stays, graph.node))
    for value in graph.output:
        value.name += f"_out{len(body.node)}"
    return body, [each.name for each in graph.output]


def in_if(subject, rng):
    """The condition is an input, or a constant by which onnxruntime settles the If."""
    graph = subject.model.graph
    body, names = _moved_out(graph, rng)
    graph.node.append(helper.make_node("If", ["go"], names, then_branch=body, else_branch=body))
    if rng.random() < 0.3:
        graph.initializer.append(numpy_helper.from_array(np.array(True), "go"))
        return subject
    graph.input.append(helper.make_tensor_value_info("go", TensorProto.BOOL, []))
    return _with_feeds(subject, go=np.array(rng.random() < 0.5))


def in_loop(subject, rng):
    graph = subject.model.graph
    body, names = _moved_out(graph, rng)
    step, going, again = (
        helper.make_tensor_value_info(name, element, [])
        for name, element in (("step", TensorProto.INT64), ("going", TensorProto.BOOL), ("again", TensorProto.BOOL))
    )
    body.input.extend([step, going])
    body.node.append(helper.make_node("Identity", ["going"], ["again"]))
    _set(body.output, [again, *body.output])
    for value in graph.output:
        value.type.tensor_type.ClearField("shape")
    graph.node.append(helper.make_node("Loop", ["turns", ""], names, body=body))
    if rng.random() < 0.6:
        graph.initializer.append(numpy_helper.from_array(np.array(2), "turns"))
        return subject
    graph.input.append(helper.make_tensor_value_info("turns", TensorProto.INT64, []))
    never = subject.feeds[0] | {"turns": np.array(0)}
    return replace(subject, feeds=[*_with_feeds(subject, turns=np.array(2)).feeds, never])


def in_function(subject, rng):
    model, graph = subject.model, subject.model.graph
    body, names = _moved_out(graph, rng)
    outer = [each.name for each in (*graph.input, *graph.initializer)] + [node.output[0] for node in graph.node]
    inputs, outputs = sorted(names_read(body.node) & set(outer)), [each.name for each in body.output]
    model.functions.append(helper.make_function("local", "Part", inputs, outputs, body.node, model.opset_import))
    model.opset_import.append(helper.make_opsetid("local", 1))
    graph.node.append(helper.make_node("Part", inputs, names, domain="local"))
    return subject


def partly_in_bodies(subject, rng):
    return _with_feeds(replace(subject, model=nested(subject.model, rng)), trips=np.array(2))


def declared(subject, rng):
    return replace(subject, model=onnx.shape_inference.infer_shapes(subject.model, data_prop=True))


def undeclared(subject, rng):
    """No output of any graph has a type or a shape."""
    for graph in walk.bodies(subject.model):
        if isinstance(graph, onnx.GraphProto):
            for value in graph.output:
                value.ClearField("type")
    return subject


def slimmed(subject, rng):
    import onnxslim

    try:
        model = onnxslim.slim(subject.model)
    except (RecursionError, AttributeError):  # its own faults, on some Loops and sequences
        return replace(subject, feeds=[])
    names = [each.name for each in model.graph.input]
    return replace(subject, model=model, feeds=[{name: each[name] for name in names} for each in subject.feeds])


def library_required(subject, rng):
    return replace(subject, options=subject.options | {"require_library": True})


# In the order in which they apply, each with its chance where another is the one under test.
_STEPS = {
    more_outputs: 0.15,
    one_output: 0.1,
    reshapes_around: 0.3,
    fixed_sizes: 0.4,
    free_sizes: 0.05,
    constant_inputs: 0.15,
    in_function: 0.1,
    in_if: 0.15,
    in_loop: 0.1,
    partly_in_bodies: 0.05,
    declared: 0.3,
    slimmed: 0,
    undeclared: 0.1,
    library_required: 0.1,
}
OLD_OPSETS = range(7, 13)
CONTEXTS = ["beside_another", *(step.__name__ for step in _STEPS), "old_opset"]


def surrounded(name, context, seed):
    """The subject of that name in that context, and by chance in others. It may be no model that runs."""
    rng = random.Random(f"{name} {context} {seed}")
    is_old = context == "old_opset" or (context == "library_required" and rng.random() < 0.7)
    opset = 13 if is_old or rng.random() < 0.15 else rng.randint(13, newest_opset())
    subject = SUBJECTS[name](rng.getrandbits(32), opset)
    if context == "beside_another" or rng.random() < 0.1:
        opset = subject.model.opset_import[0].version
        subject = beside(subject, SUBJECTS[name](rng.getrandbits(32), opset))
    if is_old:
        respell(subject.model, rng.choice(OLD_OPSETS))
    for step, chance in _STEPS.items():
        if step.__name__ == context or rng.random() < (0.5 if is_old and step is library_required else chance):
            subject = step(subject, rng)
    return subject
