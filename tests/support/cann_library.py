"""CANN's C calls through ctypes, as a C program sees them."""

import ctypes
from ctypes import byref, c_int, c_int64, c_uint64, c_void_p
from functools import cache

import numpy as np

from ascend_onnx.ops.aclnn import c_library

FOLDER = c_library.cmake_folder().parents[1]
ND = 2
TYPE_NUMBERS = {
    "float32": 0,
    "float16": 1,
    "int8": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 6,
    "uint16": 7,
    "uint32": 8,
    "int64": 9,
    "uint64": 10,
    "float64": 11,
    "bool": 12,
    "complex64": 16,
    "bfloat16": 27,
}
_P, _LAUNCH = c_void_p, (c_void_p, c_uint64, c_void_p, c_void_p)
_ARGUMENTS = {
    "aclCreateTensor": (_P, c_uint64, c_int, _P, c_int64, c_int, _P, c_uint64, _P),
    "aclCreateScalar": (_P, c_int),
    "aclCreateIntArray": (_P, c_uint64),
    "aclrtMalloc": (_P, c_uint64, c_int),
    "aclrtMemcpy": (_P, c_uint64, _P, c_uint64, c_int),
    "aclnnOneHotGetWorkspaceSize": (_P, c_int, _P, _P, c_int64, _P, _P, _P),
    "aclnnIndexFillTensorGetWorkspaceSize": (_P, c_int64, _P, _P, _P, _P, _P),
    "aclnnInplaceIndexFillTensorGetWorkspaceSize": (_P, c_int64, _P, _P, _P, _P),
    "aclnnOneHot": _LAUNCH,
    "aclnnIndexFillTensor": _LAUNCH,
    "aclnnInplaceIndexFillTensor": _LAUNCH,
}


class Handle(c_void_p):
    """ctypes leaves a subclass a pointer. It can also keep an array alive."""


@cache
def library():
    (path,) = (path for path in FOLDER.glob("*ascend_onnx_acl.*") if path.suffix in (".so", ".dylib", ".dll"))
    loaded = ctypes.CDLL(str(path))
    for name, types in _ARGUMENTS.items():
        getattr(loaded, name).argtypes = types
    for maker in (loaded.aclCreateTensor, loaded.aclCreateScalar, loaded.aclCreateIntArray):
        maker.restype = Handle
    loaded.aclGetRecentErrMsg.restype = ctypes.c_char_p
    return loaded


def message():
    text = library().aclGetRecentErrMsg()
    return text and text.decode()


def integers(numbers):
    return None if numbers is None else (c_int64 * len(numbers))(*numbers)


def described(data, dtype, shape, strides=None, offset=0, storage=None, format=ND):
    """`data` is an address, or an array that is the whole storage."""
    storage = [data.size] if storage is None else storage
    address = data.ctypes.data if isinstance(data, np.ndarray) else data
    view = integers(shape), len(shape), TYPE_NUMBERS.get(dtype, dtype), integers(strides), offset
    handle = library().aclCreateTensor(*view, format, integers(storage), len(storage), address)
    handle.data = data
    return handle


def tensor(view, storage=None):
    """`view` lies in the contiguous array `storage`, or is contiguous itself."""
    storage = view if storage is None else storage
    offset = (view.ctypes.data - storage.ctypes.data) // view.itemsize
    return described(storage, view.dtype.name, view.shape, [each // view.itemsize for each in view.strides], offset)


def scalar(array):
    return library().aclCreateScalar(array.ctypes.data, TYPE_NUMBERS[array.dtype.name])


def int_array(numbers):
    return library().aclCreateIntArray(integers(numbers), len(numbers))


def malloc(size):
    address = c_void_p()
    assert library().aclrtMalloc(byref(address), size, 0) == 0
    return address


def plan(call, arguments):
    """The status, the workspace's size and the executor."""
    size, executor = c_uint64(), Handle()
    status = getattr(library(), f"{call}GetWorkspaceSize")(*arguments.values(), byref(size), byref(executor))
    executor.arguments = arguments
    return status, size.value, executor


def run(call, arguments):
    status, size, executor = plan(call, arguments)
    assert status == 0, message()
    workspace = np.empty(size, np.uint8)
    assert getattr(library(), call)(workspace.ctypes.data if size else None, size, executor, None) == 0, message()
