"""Faults of older releases of onnxruntime and onnx, by name. A test that would meet one skips, or avoids that case."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np
import onnx
import onnxruntime
import pytest

from ascend_onnx.graph import walk


@dataclass(frozen=True)
class Fault:
    what: str
    mended_in: tuple
    package: ModuleType = onnxruntime

    @property
    def is_present(self):
        return tuple(map(int, self.package.__version__.split(".")[:2])) < self.mended_in

    def skip_test(self):
        if self.is_present:
            pytest.skip(f"in {self.package.__name__} {self.package.__version__}, {self.what}")


EMPTY_MAX = Fault("ReduceMax of nothing fails, and with it an original that has an empty bag", (1, 21))
NO_4_BIT_QUANTIZER = Fault("there is no MatMulNBitsQuantizer", (1, 22))
NO_DATA_FOLDER = Fault("a session takes no folder for external data", (1, 21))
FLOAT16_BESIDE_A_LIBRARY = Fault("any library of custom operators changes where float16 is rounded", (1, 23))
UNGUARDED_REFLECTION = Fault("GridSample's reflection reads outside the image at odd coordinates or sizes", (1, 26))
UNCHECKED_BOXES = Fault("RoiAlign does not check its batch indices", (1, 26))
EMPTY_ONE_HOT = Fault("OneHot crashes on some empty tensors", (1, 27))
NESTED_IFS = Fault("the time to load doubles with each nested If", (1, 29))
EMPTY_TOP_K = Fault("TopK crashes on some empty tensors", (1, 31))
FEWER_CONTRIB_KERNELS = Fault("some operators of com.microsoft do not run on the CPU", (1, 31))
EMPTY_SUM = Fault("a reduction of an empty tensor ignores a negative axis", (1, 32))
UNSORTED_NAN = Fault("TopK orders a row with a NaN arbitrarily", (1, 32))
WEAKER_INFERENCE = Fault("a Loop that runs zero times gives 0 for more of its sizes", (1, 32))
WRONG_REFERENCE = Fault("onnx.reference gets OneHot, Gather and ScatterElements wrong in places", (1, 23), onnx)
UNPRINTED_TENSORS = Fault("the text printer leaves out the values of some tensors", (1, 23), onnx)


def _any_is_present(met):
    return any(fault.is_present for fault, is_met in met.items() if is_met)


def _op_types(model):
    return {node.op_type for node in walk.own_nodes(model)}


def may_spoil_face(face, case):
    """Whether a fault may show where standard operators stand in for this call of one of ours."""
    met = {
        UNSORTED_NAN: case.op == "ArgTopK" and np.isnan(case.inputs[0]).any(),
        UNGUARDED_REFLECTION: case.attributes.get("padding_mode") == "reflection"
        and min(case.inputs[-2].shape[2:]) < 2,
        WRONG_REFERENCE: "onnx.reference" in face,
    }
    return face.startswith(("function", "lowered")) and _any_is_present(met)


def may_spoil(model, dtype):
    """Whether a fault may show in this model or its conversion, whatever the inputs."""
    met = {EMPTY_MAX: "ReduceMax" in _op_types(model), FLOAT16_BESIDE_A_LIBRARY: dtype == "float16"}
    return _any_is_present(met)


def may_crash(model, feeds):
    met = {EMPTY_ONE_HOT: "OneHot" in _op_types(model), EMPTY_TOP_K: "TopK" in _op_types(model)}
    return _any_is_present(met) and not all(each.size for each in feeds.values())
