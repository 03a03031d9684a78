"""The second phase of CANN's calls: status codes, executors, workspaces and streams."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from ascend_onnx.ops.arrays.arguments import as_integer, as_target
from ascend_onnx.ops.arrays.layout import native
from ascend_onnx.ops.arrays.torch_memory import check_unmoved, report_write
from ascend_onnx.ops.element_types import Array

SUCCESS = 0
MISSING_ARGUMENT = 161001
INVALID_ARGUMENT = 161002

_STATUS_NAMES = {MISSING_ARGUMENT: "ACLNN_ERR_PARAM_NULLPTR", INVALID_ARGUMENT: "ACLNN_ERR_PARAM_INVALID"}


class AclnnError(Exception):
    """A two-phase call failed. `status` is CANN's code: 161001 for a missing argument, 161002 for an invalid one."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status

    def __str__(self) -> str:
        return f"{_STATUS_NAMES.get(self.status, 'status')} ({self.status}): {self.args[1]}"


def require(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is None:
            raise AclnnError(MISSING_ARGUMENT, f"{name} is missing")


@contextmanager
def as_status() -> Iterator[None]:
    """Reports the errors of the array calls' checks as CANN does."""
    try:
        yield
    except (IndexError, TypeError, ValueError) as error:
        raise AclnnError(INVALID_ARGUMENT, str(error)) from None


class Executor:
    """A planned call.

    `work` is handed, for each array in `staged`, a dense one of the same shape and type in the workspace, or None
    for None. It writes the last of `tensors`.
    """

    def __init__(
        self, call: str, work: Callable[..., object], tensors: Sequence[Array], staged: Sequence[Array | None] = ()
    ) -> None:
        self.call = call
        self.tensors = tensors
        self._work = work
        self._stages = [None if each is None else (each.shape, native(each.dtype)) for each in staged]
        # A buffer may start at any address, so each stage has room to align itself.
        self.workspace_size = sum(each.nbytes + each.itemsize - 1 for each in staged if each is not None)
        self._lock = threading.Lock()
        self._repeatable = self._spent = False

    def __repr__(self) -> str:
        return f"<executor of {self.call}>"

    def make_repeatable(self) -> None:
        with self._lock:
            self._check_not_spent()
            self._repeatable = True

    def claim(self) -> None:
        with self._lock:
            self._check_not_spent()
            self._spent = not self._repeatable

    def _check_not_spent(self) -> None:
        if self._spent:
            raise ValueError("the executor has already run: call aclSetAclOpExecutorRepeatable before its first run")

    def run(self, workspace: Array) -> None:
        if workspace.size:
            report_write(workspace)
        stages: list[Array | None] = []
        for stage in self._stages:
            if stage is None:
                stages.append(None)
                continue
            shape, dtype = stage
            start = -workspace.ctypes.data % dtype.itemsize
            end = start + prod(shape) * dtype.itemsize
            stages.append(workspace[start:end].view(dtype).reshape(shape))
            workspace = workspace[end:]
        with as_status():
            for tensor in self.tensors:
                check_unmoved(tensor)
            self._work(*stages)
        report_write(self.tensors[-1])


class Stream:
    """Runs the calls that it is given in order, in the background."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "ascend-stream")
        self._failure: Exception | None = None  # only the worker touches it

    def synchronize(self) -> None:
        """Waits for every call so far, and raises the first failure since the last wait."""
        if (failure := self._worker.submit(self._take_failure).result()) is not None:
            raise failure

    def _enqueue(self, executor: Executor, workspace: Array) -> None:
        self._worker.submit(self._run, executor, workspace)

    def _run(self, executor: Executor, workspace: Array) -> None:
        try:
            executor.run(workspace)
        except Exception as error:
            self._failure = self._failure or error

    def _take_failure(self) -> Exception | None:
        failure, self._failure = self._failure, None
        return failure


def checked_executor(executor: Any) -> Executor:
    require(executor=executor)
    if not isinstance(executor, Executor):
        raise AclnnError(INVALID_ARGUMENT, f"executor must come from a first phase, but is {type(executor).__name__}")
    return executor


def _bytes_of(workspace: Any) -> Array:
    if not hasattr(workspace, "__dlpack__"):
        try:
            workspace = np.asarray(memoryview(workspace))
        except TypeError:
            raise TypeError(f"workspace must be a writable buffer, not {type(workspace).__name__}") from None
    array = as_target("workspace", workspace)
    if not array.flags.forc:
        raise ValueError("workspace must be contiguous")
    return array.reshape(-1, order="A").view(np.uint8)


def _checked_workspace(workspace: Any, size: int, executor: Executor) -> Array:
    if size < executor.workspace_size:
        raise ValueError(f"workspaceSize is {size}, but the call needs {executor.workspace_size} bytes")
    if size == 0 and workspace is None:
        return np.empty(0, np.uint8)
    require(workspace=workspace)
    buffer = _bytes_of(workspace)
    if buffer.size < size:
        raise ValueError(f"workspace has {buffer.size} bytes, but workspaceSize is {size}")
    used = buffer[: executor.workspace_size]
    if any(np.may_share_memory(used, tensor) for tensor in executor.tensors):
        raise ValueError("workspace overlaps one of the call's tensors")
    return used


def launch(call: str, workspace: Any, size: Any, executor: Any, stream: Any) -> int:
    """A launch that is refused does not use the executor up."""
    require(workspaceSize=size)
    executor = checked_executor(executor)
    with as_status():
        if executor.call != call:
            raise ValueError(f"the executor was planned for {executor.call}, not for {call}")
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"stream must be a Stream or None, not {type(stream).__name__}")
        buffer = _checked_workspace(workspace, as_integer("workspaceSize", size), executor)
        executor.claim()
    if stream is None:
        executor.run(buffer)
    else:
        stream._enqueue(executor, buffer)
    return SUCCESS
