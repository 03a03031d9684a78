"""Keeps several sessions of a large model within the memory of one."""

import ctypes
import platform

from ascend_onnx.graph.io.files import StoredModel

_HEAVY_BYTES = 64 << 20
_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES = -3, 1 << 20


def is_heavy(model: StoredModel) -> bool:
    """Whether its weights call for one session at a time."""
    return sum(span.length for span in model.spans) + model.proto.ByteSize() >= _HEAVY_BYTES


def release_freed_weights_of(model: StoredModel) -> None:
    """glibc learns to keep large freed blocks, which doubles the peak of a second session.

    This changes the whole process, so it is only for processes of our own.
    """
    if is_heavy(model) and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)
