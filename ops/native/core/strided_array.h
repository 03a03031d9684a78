// Tensors in any layout.
#pragma once

#include "core/tensor.h"

namespace ascend {

// Whoever makes one has checked that all its elements lie in memory.
struct StridedArray {
  char* data = nullptr;
  Type type = Type::kAbsent;  // also for a type that the domain lacks
  std::string type_name;
  Shape shape;
  Shape strides;         // in bytes
  bool swapped = false;  // not in the machine's byte order

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t size() const { return product(shape); }
  int64_t width() const { return width_of(type); }

  // Row-major, aligned and in the machine's byte order, as the kernels need it.
  bool is_dense() const;
  Tensor as_tensor() const { return {data, type, shape}; }

  // A dense view of this shape and type.
  StridedArray dense_at(char* memory) const;
};

// These point into their argument, which is only read.
inline StridedArray as_array(const std::vector<int64_t>& integers) {
  char* first = const_cast<char*>(reinterpret_cast<const char*>(integers.data()));
  return {first, Type::kInt64, "int64", {static_cast<int64_t>(integers.size())}, {sizeof(int64_t)}};
}
inline StridedArray as_scalar(const uint64_t& word, Type type) {
  return {const_cast<char*>(reinterpret_cast<const char*>(&word)), type, "", {}, {}};
}

// The first element, in the machine's byte order, in the word's first bytes.
uint64_t first_element(const StridedArray& array);

// The addresses [begin, end).
struct Extent {
  uintptr_t begin, end;

  bool meets(const Extent& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

Extent extent_of(const StridedArray& view);

// The two have one shape and type, and do not overlap.
void copy(const StridedArray& to, const StridedArray& from);

// Writes `value`, in the machine's byte order, to the slices at `positions` along `axis`.
void write_slices(const StridedArray& to, int64_t axis, const std::vector<int64_t>& positions, const char* value);

}  // namespace ascend
