"""The second phase of CANN's calls, around the library's executors: exceptions, buffers and streams."""

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from ascend_onnx.ops.arrays import binding
from ascend_onnx.ops.arrays.arguments import as_target, as_word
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
    """Reports the errors of the arguments' checks as CANN does."""
    try:
        yield
    except binding.MissingArgument as error:
        raise AclnnError(MISSING_ARGUMENT, str(error)) from None
    except (IndexError, TypeError, ValueError) as error:
        raise AclnnError(INVALID_ARGUMENT, str(error)) from None


def _place(array: Array) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes


class Executor:
    """A call that the library has planned. It keeps `tensors` alive, and writes the last, whose name is `written`."""

    def __init__(self, call: str, request: bytes, tensors: Sequence[Array], written: str) -> None:
        self._handle, size = ctypes.c_void_p(), ctypes.c_int64()
        binding.send("ascend_plan", binding.packed(call) + request, *map(ctypes.byref, (self._handle, size)))
        weakref.finalize(self, binding.library().ascend_release, self._handle).atexit = False  # a thread may run it
        self.call, self.workspace_size = call, size.value
        self._tensors, self._places = tensors, list(map(_place, tensors))
        self._written = written

    def __repr__(self) -> str:
        return f"<executor of {self.call}>"

    def make_repeatable(self) -> None:
        binding.check(binding.library().ascend_make_repeatable(self._handle))

    def claim(self, call: str, workspace: Array | None, size: int) -> None:
        address, real_size = (0, 0) if workspace is None else _place(workspace)
        binding.check(binding.library().ascend_claim(self._handle, call.encode(), address, size, real_size))

    def run(self, workspace: Array | None) -> None:
        address = 0
        if workspace is not None and self.workspace_size:
            report_write(workspace)
            address = workspace.ctypes.data
        with as_status():
            self._check_tensors()
            binding.check(binding.library().ascend_execute(self._handle, address))
        report_write(self._tensors[-1])

    def _check_tensors(self) -> None:
        """The plan holds their addresses, and their owners may have changed them since."""
        for tensor, place in zip(self._tensors, self._places, strict=True):
            check_unmoved(tensor)
            if _place(tensor) != place:
                raise ValueError("an array has been resized since the call was planned")
        as_target(self._written, self._tensors[-1])


class Stream:
    """Runs the calls that it is given in order, in the background."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "ascend-stream")
        self._failure: Exception | None = None  # only the worker touches it

    def synchronize(self) -> None:
        """Waits for every call so far, and raises the first failure since the last wait."""
        if (failure := self._worker.submit(self._take_failure).result()) is not None:
            raise failure

    def _enqueue(self, executor: Executor, workspace: Array | None) -> None:
        self._worker.submit(self._run, executor, workspace)

    def _run(self, executor: Executor, workspace: Array | None) -> None:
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


def launch(call: str, workspace: Any, size: Any, executor: Any, stream: Any) -> int:
    """A launch that is refused does not use the executor up."""
    require(workspaceSize=size)
    executor = checked_executor(executor)
    with as_status():
        if stream is not None and not isinstance(stream, Stream):
            raise TypeError(f"stream must be a Stream or None, not {type(stream).__name__}")
        buffer = None if workspace is None else _bytes_of(workspace)
        executor.claim(call, buffer, as_word("workspaceSize", size))
    if stream is None:
        executor.run(buffer)
    else:
        stream._enqueue(executor, buffer)
    return SUCCESS
