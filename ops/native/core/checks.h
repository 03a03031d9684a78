// The checks of arguments that several operators share.
#pragma once

#include <cstring>

#include "core/tensor.h"

namespace ascend {

[[noreturn]] inline void reject(const std::string& message) { throw Error(Fault::kValue, message); }

[[noreturn]] inline void reject_index(int64_t index, int64_t first, int64_t end) {
  throw Error(Fault::kIndex, "index " + std::to_string(index) + " is out of range [" + std::to_string(first) + ", " +
                                 std::to_string(end) + ")");
}

inline void require(const char* name, const void* argument) {
  if (!argument) throw Error(Fault::kMissing, std::string(name) + " is missing");
}

inline void check_out_shape(const Shape& out, const Shape& result) {
  if (out != result) reject("out has shape " + to_text(out) + ", but the result has " + to_text(result));
}

// Rejects a number outside [lowest, highest].
inline void check_within(const char* name, int64_t number, int64_t lowest, int64_t highest) {
  if (lowest <= number && number <= highest) return;
  reject(std::string(name) + " " + std::to_string(number) + " is outside " + to_text(Shape{lowest, highest}));
}

// The axis, counted from the start.
inline int64_t axis_in_range(const char* name, int64_t axis, int64_t rank) {
  check_within(name, axis, -rank, rank - 1);
  return axis < 0 ? axis + rank : axis;
}

// The shape to which both broadcast, as in NumPy.
inline Shape broadcast_shape(const Shape& left, const Shape& right) {
  Shape shape = left.size() >= right.size() ? left : right;
  const Shape& shorter = left.size() >= right.size() ? right : left;
  for (size_t axis = 0, first = shape.size() - shorter.size(); axis < shorter.size(); ++axis) {
    int64_t& size = shape[first + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != size) {
      reject("the shapes " + to_text(left) + " and " + to_text(right) + " do not fit");
    }
  }
  return shape;
}

inline void check_index_rank(const char* name, const Tensor& index) {
  if (index.rank() > 1) reject(std::string(name) + " must have rank 0 or 1, but has shape " + to_text(index.shape));
}

// The tensor's one element, repeated to fill 64 bits.
inline uint64_t scalar_pattern(const char* name, const Tensor& tensor) {
  if (tensor.size() != 1) reject(std::string(name) + " must hold one element, but has shape " + to_text(tensor.shape));
  char bytes[8];
  for (int64_t at = 0; at < 8; at += tensor.width()) std::memcpy(bytes + at, tensor.data, tensor.width());
  uint64_t pattern;
  std::memcpy(&pattern, bytes, 8);
  return pattern;
}

}  // namespace ascend
