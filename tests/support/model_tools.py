"""Builds small models, and holds their conversions against them."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import settings
from op_cases import NODE_ERRORS, assert_same_bits

import ascend_onnx
from ascend_onnx.graph import walk
from ascend_onnx.graph.io.files import StoredModel
from ascend_onnx.graph.runtime.session import open_session, run
from ascend_onnx.ops.domain.registry import OPS

# For tests of what another rule takes or declines, where a fused region would hide that.
UNFUSED = [name for name in OPS if name != "Fused"]
BAD_INDEX = r"index -?\d+ is out of range|out of data bounds|invalid ind(ex|ice) found|Out of range value in index"


def examples(count):
    """As many under the usual profile, and fewer under CI's."""
    return settings(max_examples=count * settings().max_examples // 100)


def operators_run(session):
    """Ends the profile of a session that has one."""
    events = json.loads(Path(session.end_profiling()).read_text())
    return {each["args"]["op_name"] for each in events if each["cat"] == "Node"}


def is_full_run():
    return settings().max_examples >= 100


def pairs(firsts, seconds):
    """Every pair in a full run. In a brief one, enough of them that each item of both lists comes up."""
    firsts, seconds = list(firsts), list(seconds)
    if is_full_run():
        return [(first, second) for first in firsts for second in seconds]
    return [(firsts[at % len(firsts)], seconds[at % len(seconds)]) for at in range(max(len(firsts), len(seconds)))]


def parse(text, opset=20, ir_version=10, imports="", **initializers):
    """A model from ONNX's text form, starting at the graph's signature."""
    model = onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}{imports}]> g {text}')
    for name, array in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def op_types(model):
    return [node.op_type for node in walk.own_nodes(model) if node.op_type != "Constant"]


def ascend_ops(model):
    return sorted(node.op_type for node in walk.own_nodes(model) if node.domain == "ascend")


def session(model, kernels=False, optimize=False):
    return open_session(StoredModel(model), kernels=kernels, optimize=optimize)


def outcome(opened, feeds):
    """The outputs, or None if a node fails. Feeds that do not fit the model are the test's own mistake."""
    try:
        return run(opened, feeds)
    except NODE_ERRORS as error:
        if "Non-zero status code returned while running" not in str(error):
            raise
        return None


class Trial:
    """A model, converted, in every way that it can be run."""

    def __init__(self, model, **options):
        before = model.SerializeToString()
        self.result = ascend_onnx.convert(model, **options)
        assert model.SerializeToString() == before
        self.model = self.result.model
        assert ascend_onnx.convert(self.model, **options).model == self.model, "converting twice changed it"
        self.original = session(model)
        self.ways = {"kernels": session(self.model, kernels=True)}
        if not self.result.needs_library:
            self.ways |= {"function": session(self.model), "lowered": session(ascend_onnx.lower(self.model))}

    @property
    def ops(self):
        return ascend_ops(self.model)

    @property
    def unfused_ops(self):
        return [each for each in self.ops if not each.startswith("Fused")]

    @property
    def reasons(self):
        return " | ".join(reason for _, reason in self.result.skipped)

    def check(self, feeds, *, may_fail=False):
        """The same bits, or an error where the original has one. Returns the original's outputs."""
        expected = outcome(self.original, feeds)
        for way, opened in self.ways.items():
            actual = outcome(opened, feeds) if may_fail or expected is None else run(opened, feeds)
            if expected is None:
                assert actual is None or not any(each.size for each in actual), (
                    f"{way} accepts what the original rejects"
                )
            elif actual is not None:
                for pair in zip(actual, expected, strict=True):
                    assert_same_bits(*pair, way)
        return expected

    def agrees(self, **feeds):
        assert self.check(feeds) is not None, "the original fails"
        return self

    def rejects(self, **feeds):
        """The original and every way of running the result fail on an index."""
        for opened in (self.original, *self.ways.values()):
            with pytest.raises(NODE_ERRORS, match=BAD_INDEX):
                run(opened, feeds)
        return self


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def ints(*numbers):
    return np.array(numbers, np.int64)
