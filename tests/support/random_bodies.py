"""Puts the later part of a model into If, Loop and Scan bodies whose names hide those of the earlier part."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def names_read(nodes):
    bodies = (each.g for node in nodes for each in node.attribute if each.HasField("g"))
    return {name for node in nodes for name in node.input}.union(*(names_read(body.node) for body in bodies))


def _scalar(name, element):
    return helper.make_tensor_value_info(name, element, [])


def _constant(name, array):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(array)))


def _wrap(graph, rng, tag):
    cut = rng.randrange(len(graph.node))
    early, late = list(graph.node[:cut]), list(graph.node[cut:])
    made_late = {name for node in late for name in node.output}
    results = [each for each in graph.output if each.name in made_late]
    if not results:
        return
    outer = [each.name for each in (*graph.input, *graph.initializer)] + [node.output[0] for node in early]
    hidden = sorted(set(outer) - names_read(late) - {"trips"})
    inner_results = [onnx.ValueInfoProto(name=each.name, type=each.type) for each in results]
    for each in results:
        each.name += tag
    names, kind = [each.name for each in results], rng.choice(["If", "Loop", "Loop", "Scan"])
    if kind == "If":
        decoys = [numpy_helper.from_array(np.float32(-77), name) for name in hidden]
        body = helper.make_graph(late, "body", [], inner_results, decoys)
        owner = helper.make_node("If", [f"go{tag}"], names, then_branch=body, else_branch=body)
        added = [_constant(f"go{tag}", True), owner]
    else:
        carried = [_scalar(name, TensorProto.FLOAT) for name in hidden]
        passed_on = [_scalar(f"{name}_next{tag}", TensorProto.FLOAT) for name in hidden]
        late += [helper.make_node("Neg", [a.name], [b.name]) for a, b in zip(carried, passed_on, strict=True)]
        states, finals = [f"decoy{tag}"] * len(hidden), [f"{name}_last{tag}" for name in hidden]
        if kind == "Scan":
            inputs = [*carried, _scalar(f"step{tag}", TensorProto.INT64)]
            body = helper.make_graph(late, "body", inputs, passed_on + inner_results)
            owner = helper.make_node("Scan", [*states, f"count{tag}"], finals + names, body=body, num_scan_inputs=1)
        else:
            late.append(helper.make_node("Identity", [f"go{tag}"], [f"more{tag}"]))
            inputs = [_scalar(f"step{tag}", TensorProto.INT64), _scalar(f"go{tag}", TensorProto.BOOL), *carried]
            outputs = [_scalar(f"more{tag}", TensorProto.BOOL), *passed_on, *inner_results]
            body = helper.make_graph(late, "body", inputs, outputs)
            trips = rng.choice(["trips", f"count{tag}"])
            owner = helper.make_node("Loop", [trips, "", *states], finals + names, body=body)
        count = _constant(f"count{tag}", [0, 1] if kind == "Scan" else 2)
        added = [_constant(f"decoy{tag}", np.float32(-77)), count, owner]
    wrapped = helper.make_graph(early + added, "", [], [])
    del graph.node[:]
    graph.node.extend(wrapped.node)


def nested(model, rng):
    """One or two bodies deep. The result has the input `trips`, which some of its Loops obey."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    model.graph.input.append(_scalar("trips", TensorProto.INT64))
    for depth in range(rng.randint(1, 2)):
        _wrap(model.graph, rng, f"_in{depth}")
    return model


def with_stale_shapes(model, feeds):
    """As if exported for the shapes of `feeds`, and its inputs' sizes opened afterwards."""
    static = onnx.ModelProto.FromString(model.SerializeToString())
    for value in static.graph.input:
        for size, actual in zip(value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=True):
            size.dim_value = actual
    stale = onnx.shape_inference.infer_shapes(static, data_prop=True)
    for name in ("input", "output"):
        del getattr(stale.graph, name)[:]
        getattr(stale.graph, name).extend(getattr(model.graph, name))
    outputs = {each.name for each in stale.graph.output}
    inner = [each for each in stale.graph.value_info if each.name not in outputs]
    del stale.graph.value_info[:]
    stale.graph.value_info.extend(inner)
    return stale
