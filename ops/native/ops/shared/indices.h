// The checks of indices that the operators share.
#pragma once

#include <utility>

#include "core/checks.h"
#include "core/operator.h"
#include "kernels/kernels.h"

namespace ascend {

// A start or an end, as Slice reads it for a positive step.
inline int64_t slice_bound(int64_t given, int64_t length) {
  if (static_cast<uint64_t>(given) <= static_cast<uint64_t>(length)) return given;
  return given < 0 ? std::max<int64_t>(given + length, 0) : length;
}

inline void check_position(int64_t position, int64_t length) {
  if (position < 0 || position >= length) reject_index(position, 0, length);
}

// Has kernel(out, strays) write the output, unless it is empty. With `strict`, an index out of range is an error.
template <class Kernel>
void run_checked(const Attributes& attributes, Call& call, const Tensor& indices, int64_t length, const Shape& shape,
                 Kernel kernel) {
  const auto check = [&] {
    if (attributes.get("strict")) kernels().check_range(raw_indices(indices), length, attributes.get("wrap_negative"));
  };
  char* out = call.output(shape);
  if (product(shape) == 0) return check();
  if (call.output_is_borrowed) check();
  Strays strays;
  kernel(out, strays);
  if (strays.seen()) check();
}

// An index of any integer type, checked, as int64 in [0, length).
class Positions {
 public:
  Positions(const Tensor& index, int64_t length) : given_(reinterpret_cast<const int64_t*>(index.data)) {
    if (index.type != Type::kInt64) owned_ = kernels().widened(index, 0);
    const int64_t lowest =
        kernels().check_range({reinterpret_cast<const char*>(data()), index.size(), true}, length, true);
    if (lowest < 0) owned_ = kernels().widened(index, length);
  }

  const int64_t* data() const { return owned_.empty() ? given_ : owned_.data(); }

 private:
  const int64_t* given_;
  std::vector<int64_t> owned_;
};

// Appends an axis, merged into the last one where a single stride describes both.
inline void push_axis(std::vector<BatchAxis>& axes, int64_t size, int64_t stride) {
  if (size == 1) return;
  if (!axes.empty() && axes.back().stride == size * stride) {
    axes.back() = {axes.back().size * size, stride};
  } else {
    axes.push_back({size, stride});
  }
}

}  // namespace ascend
