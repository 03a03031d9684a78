"""Arrays with given contents in random layouts, inside a buffer that shows any stray write."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st


def bits(array):
    return array.view(np.dtype(f"u{array.itemsize}").newbyteorder(array.dtype.byteorder))


def plain(array):
    """A row-major copy in the machine's byte order."""
    return bits(array).astype(f"u{array.itemsize}", order="C").view(array.dtype.newbyteorder("="))


@dataclass
class Placed:
    view: np.ndarray
    buffer: np.ndarray

    def __post_init__(self):
        self.contents, self.before = plain(self.view), self.buffer.copy()

    def assert_untouched(self):
        assert np.array_equal(self.buffer, self.before)

    def assert_only_the_view_changed(self):
        bits(self.view)[...] = bits(self.contents)
        self.assert_untouched()


@st.composite
def placed(draw, array):
    """`array` transposed, stepped, reversed, byte-swapped and unaligned, each by chance."""
    order = draw(st.permutations(range(array.ndim)))
    gaps = draw(st.booleans())
    steps = [draw(st.sampled_from([1, -1, 2, -3])) if gaps else 1 for _ in order]
    dtype = array.dtype.newbyteorder() if draw(st.integers(0, 4)) == 4 else array.dtype
    offset = draw(st.sampled_from([0, 0, 0, 0, 1]))
    shape = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    buffer = np.full(int(np.prod(shape)) * array.itemsize + 16, 1, np.uint8)
    whole = np.ndarray(shape, dtype, buffer, 8 + offset)
    view = whole[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    bits(view)[...] = bits(array)
    return Placed(view, buffer)


@st.composite
def views(draw, array):
    """An input in any layout. It may be broadcast, which changes its contents."""
    view = draw(placed(array)).view
    if view.size and view.ndim and draw(st.integers(0, 4)) == 4:
        axis = draw(st.integers(0, view.ndim - 1))
        return np.broadcast_to(view[(slice(None),) * axis + (slice(1),)], view.shape)
    return view
