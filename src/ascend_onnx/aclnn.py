"""CANN's two-phase calls on a CPU, with its names, argument order and limits.

The first phase checks the arguments and returns `(workspaceSize, executor)`. The second runs the executor and
returns 0. A failure in either raises `AclnnError`.
"""

from collections.abc import Sequence
from typing import Any

from ascend_onnx.ops.aclnn import executors as _runtime
from ascend_onnx.ops.aclnn import first_phase as _first_phase
from ascend_onnx.ops.aclnn.executors import AclnnError, Stream

__all__ = [
    "AclnnError",
    "Stream",
    "aclSetAclOpExecutorRepeatable",
    "aclnnIndexFillTensor",
    "aclnnIndexFillTensorGetWorkspaceSize",
    "aclnnInplaceIndexFillTensor",
    "aclnnInplaceIndexFillTensorGetWorkspaceSize",
    "aclnnOneHot",
    "aclnnOneHotGetWorkspaceSize",
]


def aclnnOneHotGetWorkspaceSize(
    self: Any, numClasses: int, onValue: Any, offValue: Any, axis: int, out: Any
) -> tuple[int, _runtime.Executor]:
    """Plans the one-hot encoding of the indices `self`. The first element of `onValue` and `offValue` counts."""
    _runtime.require(self=self, numClasses=numClasses, onValue=onValue, offValue=offValue, axis=axis, out=out)
    with _runtime.as_status():
        executor = _first_phase.plan_one_hot(self, numClasses, onValue, offValue, axis, out)
    return executor.workspace_size, executor


def aclnnOneHot(workspace: Any, workspaceSize: int, executor: _runtime.Executor, stream: Stream | None) -> int:
    """Runs what `aclnnOneHotGetWorkspaceSize` planned."""
    return _runtime.launch("aclnnOneHot", workspace, workspaceSize, executor, stream)


def aclnnIndexFillTensorGetWorkspaceSize(
    self: Any, dim: int, index: Sequence[int], value: Any, out: Any
) -> tuple[int, _runtime.Executor]:
    """Plans a copy of `self` in which the slices `index` along `dim` hold `value`. Copies `index` and `value`."""
    _runtime.require(self=self, dim=dim, index=index, value=value, out=out)
    with _runtime.as_status():
        executor = _first_phase.plan_index_fill(self, dim, index, value, out)
    return executor.workspace_size, executor


def aclnnIndexFillTensor(workspace: Any, workspaceSize: int, executor: _runtime.Executor, stream: Stream | None) -> int:
    """Runs what `aclnnIndexFillTensorGetWorkspaceSize` planned."""
    return _runtime.launch("aclnnIndexFillTensor", workspace, workspaceSize, executor, stream)


def aclnnInplaceIndexFillTensorGetWorkspaceSize(
    selfRef: Any, dim: int, index: Sequence[int], value: Any
) -> tuple[int, _runtime.Executor]:
    """Plans to write `value` to the slices `index` of `selfRef` along `dim`. Copies `index` and `value`."""
    _runtime.require(selfRef=selfRef, dim=dim, index=index, value=value)
    with _runtime.as_status():
        executor = _first_phase.plan_index_fill_in_place(selfRef, dim, index, value)
    return executor.workspace_size, executor


def aclnnInplaceIndexFillTensor(
    workspace: Any, workspaceSize: int, executor: _runtime.Executor, stream: Stream | None
) -> int:
    """Runs what `aclnnInplaceIndexFillTensorGetWorkspaceSize` planned."""
    return _runtime.launch("aclnnInplaceIndexFillTensor", workspace, workspaceSize, executor, stream)


def aclSetAclOpExecutorRepeatable(executor: _runtime.Executor) -> int:
    """Lets an executor that has not run yet run any number of times."""
    with _runtime.as_status():
        _runtime.checked_executor(executor).make_repeatable()
    return _runtime.SUCCESS
