// Tensors in any layout.
#pragma once

#include "core/tensor.h"

namespace ascend {

// Whoever makes one has checked that all its elements lie in memory.
struct View {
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
  View dense_at(char* memory) const;
};

// The addresses [begin, end).
struct Extent {
  uintptr_t begin, end;

  bool meets(const Extent& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

Extent extent_of(const View& view);

// The two have one shape and type, and do not overlap.
void copy(const View& to, const View& from);

// Writes `value`, in the machine's byte order, to the slices at `positions` along `axis`.
void write_slices(const View& to, int64_t axis, const std::vector<int64_t>& positions, const char* value);

}  // namespace ascend
