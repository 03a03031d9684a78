"""Holds the kernels, the function bodies and the lowered model against the original, unoptimised and optimised."""

import numpy as np
import old_faults
import onnx
import onnxruntime as ort
from model_tools import outcome, session
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from op_cases import NODE_ERRORS, assert_same_bits

import ascend_onnx
from ascend_onnx.graph import walk

LOAD_ERRORS = (*NODE_ERRORS, errors.InvalidGraph, errors.NotImplemented)
# These change the last bits, or the sign of a zero.
_INEXACT_OPTIMISERS = ["DivMulFusion", "MatMulScaleFusion", "MatMulAddFusion", "NoopElimination", "FuseReluClip"]


def _runnable(model):
    """With torch_npu's one-hot, which no CPU runtime loads, as the standard one."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for body in walk.bodies(model):
        for at in reversed([at for at, node in enumerate(body.node) if node.domain == "npu"]):
            node = body.node[at]
            constants = {"depth": np.array(node.attribute[0].i), "levels": np.float32([0, 1])}
            names = [f"{node.output[0]}_{each}" for each in constants]
            node.CopyFrom(helper.make_node("OneHot", [*node.input, *names], node.output))
            for name, array in zip(names, constants.values(), strict=True):
                body.node.insert(at, helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array)))
    return model


def _outcomes(model, all_feeds, *, optimize):
    """For each run of an original, its outputs or None. None in all, if it does not load or its first run fails."""
    try:
        opened = session(model, optimize=optimize)
        first = opened.run(None, all_feeds[0])
    except LOAD_ERRORS:
        return None
    return [first, *(outcome(opened, each) for each in all_feeds[1:])]


def _assert_same(actual, expected, context):
    if expected is None:
        assert actual is None, f"{context} accepts what the original rejects"
        return
    for result, wanted in zip(actual, expected, strict=True):
        if not (old_faults.WEAKER_INFERENCE.is_present and result.shape[:1] == wanted.shape[:1] == (0,)):
            assert_same_bits(result, wanted, context)


def _is_same(actual, expected):
    try:
        _assert_same(actual, expected, "")
    except AssertionError:
        return False
    return True


def _run(opened, feeds, expected):
    return outcome(opened, feeds) if expected is None else opened.run(None, feeds)


def _without_inexact_optimisers(model, kernels):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    opener = ascend_onnx.InferenceSession if kernels else ort.InferenceSession
    return opener(model.SerializeToString(), options, disabled_optimizers=_INEXACT_OPTIMISERS)


def _check_optimised(way, model, kernels, runs):
    opened = session(model, kernels, optimize=True)
    for feeds, plain, optimised in runs:
        if (plain is None) != (optimised is None):
            continue  # the optimiser has changed what the original accepts
        actual = _run(opened, feeds, plain)
        if plain is not None and not _is_same(actual, optimised):
            for pair in zip(actual, plain, strict=True):
                np.testing.assert_allclose(*pair, rtol=1e-2, atol=1e-4, strict=True, err_msg=f"{way}, optimised")
            actual = _without_inexact_optimisers(model, kernels).run(None, feeds)
        if plain is None or not _is_same(actual, optimised):
            _assert_same(actual, plain, f"{way}, optimised")


def _computed_names(model):
    return {name for node in model.graph.node for name in node.output if name}


def _check_names(original, model, kernels, feeds):
    """A name that both have means the same value."""
    names = sorted(_computed_names(original) & _computed_names(model) - {each.name for each in model.graph.output})
    results = []
    for each, with_kernels in ((original, False), (model, kernels)):
        exposed = onnx.ModelProto.FromString(each.SerializeToString())
        exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        results.append(session(exposed, with_kernels).run(names, feeds) if names else [])
    for name, before, after in zip(names, *results, strict=True):
        if isinstance(before, np.ndarray):
            assert_same_bits(after, before, f"the value {name!r}")


def _has_float16(model):
    types = [each.type.tensor_type.elem_type for each in model.graph.input] + [t.data_type for t in walk.tensors(model)]
    casts = [each.i for node in walk.nodes(model) for each in node.attribute if each.name == "to"]
    return onnx.TensorProto.FLOAT16 in (*types, *casts)


def hold(subject):
    """Returns the conversion, or None if the subject is no model that this onnxruntime runs."""
    original, has_float16 = _runnable(subject.model), _has_float16(subject.model)
    all_feeds = [each for each in subject.feeds if not old_faults.may_crash(original, each)]
    if not all_feeds or old_faults.may_spoil(original, "float16" if has_float16 else None):
        return None
    if (plain := _outcomes(original, all_feeds, optimize=False)) is None:
        return None
    result = ascend_onnx.convert(subject.model, **subject.options)
    if not result.changed:
        return result
    ways = {"kernels": (result.model, True)}
    if not result.needs_library:
        ways |= {"function": (result.model, False), "lowered": (ascend_onnx.lower(result.model), False)}
    optimised = _outcomes(original, all_feeds, optimize=True)
    for way, (model, kernels) in ways.items():
        opened = session(model, kernels)
        for feeds, expected in zip(all_feeds, plain, strict=True):
            _assert_same(_run(opened, feeds, expected), expected, way)
        if optimised is not None:
            _check_optimised(way, model, kernels, zip(all_feeds, plain, optimised, strict=True))
    if not has_float16:  # onnxruntime rounds a float16 value only if something outside reads it
        _check_names(original, *ways["kernels"], all_feeds[0])
    return result
