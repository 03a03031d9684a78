#include "core/strided_array.h"

#include <cstdlib>
#include <cstring>

namespace ascend {
namespace {

// One of the nested loops that visit a view.
struct Loop {
  int64_t count, to_stride, from_stride;
  const int64_t* positions = nullptr;  // in the target; null for 0, 1, 2 and so on
};

template <int Width, bool kSwap>
void move_element(char* to, const char* from) {
  char bytes[Width];
  std::memcpy(bytes, from, Width);
  if (kSwap) std::reverse(bytes, bytes + Width);
  std::memcpy(to, bytes, Width);
}

// A long run repeats its own start, since memcpy has wider vectors than this file is compiled for.
template <int Width>
void fill_run(char* to, const char (&value)[Width], int64_t bytes) {
  constexpr int64_t kStart = 512, kLongestCopy = 8192;
  for (int64_t at = 0, end = std::min(bytes, kStart); at < end; at += Width) std::memcpy(to + at, value, Width);
  for (int64_t done = kStart, step; done < bytes; done += step) {
    step = std::min({done, bytes - done, kLongestCopy});
    std::memcpy(to + done, to, step);
  }
}

template <int Width, bool kSwap>
void move_row(char* to, const char* from, const Loop loop) {
  if (loop.from_stride == 0) {
    char value[Width];
    move_element<Width, kSwap>(value, from);
    if (loop.positions) {
      for (int64_t at = 0; at < loop.count; ++at) std::memcpy(to + loop.positions[at] * loop.to_stride, value, Width);
    } else if (loop.to_stride == Width) {
      fill_run<Width>(to, value, loop.count * Width);
    } else {
      for (int64_t at = 0; at < loop.count; ++at) std::memcpy(to + at * loop.to_stride, value, Width);
    }
  } else if (!kSwap && loop.to_stride == Width && loop.from_stride == Width) {
    std::memcpy(to, from, loop.count * Width);
  } else {
    for (int64_t at = 0; at < loop.count; ++at) {
      move_element<Width, kSwap>(to + at * loop.to_stride, from + at * loop.from_stride);
    }
  }
}

using MoveRow = void (*)(char*, const char*, Loop);

template <bool kSwap>
MoveRow row_mover(int64_t width) {
  if (width == 1) return move_row<1, false>;
  if (width == 2) return move_row<2, kSwap>;
  return width == 4 ? move_row<4, kSwap> : move_row<8, kSwap>;
}

void move_rows(char* to, const char* from, const Loop* loop, const Loop* last, MoveRow move) {
  if (loop == last) return move(to, from, *loop);
  for (int64_t at = 0; at < loop->count; ++at) {
    const int64_t position = loop->positions ? loop->positions[at] : at;
    move_rows(to + position * loop->to_stride, from + at * loop->from_stride, loop + 1, last, move);
  }
}

// An axis of length 1 may have any stride, so it gets no loop.
void add_loop(std::vector<Loop>& loops, int64_t length, const Loop& loop) {
  if (length > 1) loops.push_back(loop);
}

// Visits the target in the order of its memory.
void run_loops(std::vector<Loop> loops, const StridedArray& to, const char* from, bool swap) {
  std::sort(loops.begin(), loops.end(),
            [](const Loop& a, const Loop& b) { return std::abs(a.to_stride) > std::abs(b.to_stride); });
  if (loops.empty()) loops.push_back({1, 0, 0});
  // Two loops that step evenly through both arrays are one longer loop.
  for (size_t at = loops.size() - 1; at > 0; --at) {
    const Loop outer = loops[at - 1], inner = loops[at];
    if (outer.positions || inner.positions) continue;
    if (outer.to_stride != inner.count * inner.to_stride || outer.from_stride != inner.count * inner.from_stride)
      continue;
    loops[at].count *= outer.count;
    loops.erase(loops.begin() + at - 1);
  }
  move_rows(to.data, from, &loops.front(), &loops.back(), (swap ? row_mover<true> : row_mover<false>)(to.width()));
}

}  // namespace

bool StridedArray::is_dense() const {
  if (size() == 0 || width() == 0) return true;
  if (swapped || reinterpret_cast<uintptr_t>(data) % width()) return false;
  int64_t expected = width();
  for (int64_t axis = rank(); axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != expected) return false;
  }
  return true;
}

StridedArray StridedArray::dense_at(char* memory) const {
  StridedArray dense{memory, type, type_name, shape, Shape(shape.size())};
  int64_t stride = size() ? width() : 0;
  for (int64_t axis = rank(); axis-- > 0; stride *= shape[axis]) dense.strides[axis] = stride;
  return dense;
}

Extent extent_of(const StridedArray& view) {
  const auto first = reinterpret_cast<uintptr_t>(view.data);
  if (view.size() == 0) return {first, first};
  Extent extent{first, first + view.width()};
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    (view.strides[axis] < 0 ? extent.begin : extent.end) += (view.shape[axis] - 1) * view.strides[axis];
  }
  return extent;
}

void copy(const StridedArray& to, const StridedArray& from) {
  if (to.size() == 0) return;
  std::vector<Loop> loops;
  for (int64_t axis = 0; axis < to.rank(); ++axis) {
    add_loop(loops, to.shape[axis], {to.shape[axis], to.strides[axis], from.strides[axis]});
  }
  run_loops(std::move(loops), to, from.data, to.swapped != from.swapped);
}

uint64_t first_element(const StridedArray& array) {
  uint64_t element = 0;
  char* bytes = reinterpret_cast<char*>(&element);
  std::memcpy(bytes, array.data, array.width());
  if (array.swapped) std::reverse(bytes, bytes + array.width());
  return element;
}

void write_slices(const StridedArray& to, int64_t axis, const std::vector<int64_t>& positions, const char* value) {
  if (to.size() == 0 || positions.empty()) return;
  std::vector<Loop> loops;
  for (int64_t each = 0; each < to.rank(); ++each) {
    const Loop whole{to.shape[each], to.strides[each], 0};
    const Loop picked{static_cast<int64_t>(positions.size()), to.strides[each], 0, positions.data()};
    add_loop(loops, to.shape[each], each == axis ? picked : whole);
  }
  run_loops(std::move(loops), to, value, to.swapped);
}

}  // namespace ascend
