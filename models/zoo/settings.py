"""The settings that all models of a run share."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from ascend_onnx.graph.errors import InputError

TIME_LIMIT = 600.0
MEMORY_LIMIT = "8GiB"
UNPACK_LIMIT = "16GiB"
TIMING_SECONDS = 0.5


def byte_count(size: int | str, subject: str) -> int:
    """A number of bytes, or a text such as 500MB or 8GiB. A bare 8G counts in powers of 1024."""
    count = size
    if isinstance(size, str) and (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT])(I?B)?", size.strip().upper())):
        count = int(Decimal(match[1]) * (1000 if match[3] == "B" else 1024) ** (1 + "KMGT".index(match[2])))
    if not is_whole(count) or int(count) < 1:
        raise InputError(f"{subject} must be a size above 0 with its unit, such as 500MB or 8GiB, not {size!r}")
    return int(count)


def size_text(count: int) -> str:
    return f"{count / 2**30:.3g} GiB" if count >= 2**30 else f"{count / 2**20:.4g} MiB"


def is_whole(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def is_amount(value: object) -> bool:
    """A finite number from 0 up."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def check_sizes(dims: Mapping[str, int]) -> None:
    for name, size in dims.items():
        if not is_whole(size) or size < 0:
            raise InputError(f"the size of dimension {name!r} must be a whole number from 0 up, not {size!r}")


@dataclass(frozen=True)
class Settings:
    """A change to any of these makes a rerun check every model again."""

    dims: dict[str, int]
    require_library: bool
    time_limit: float
    memory_limit: int
    unpack_limit: int
    timing_seconds: float
    reorder_sums: bool = False

    def __post_init__(self) -> None:
        check_sizes(self.dims)
        if not is_amount(self.time_limit) or not self.time_limit:
            raise InputError(f"the time limit must be a number of seconds above 0, not {self.time_limit!r}")
        if not is_amount(self.timing_seconds):
            raise InputError(f"the timing must take a number of seconds from 0 up, not {self.timing_seconds!r}")
