// How a job describes its indices.
#pragma once

#include <atomic>

#include "core/tensor.h"

namespace ascend {

// int32 or int64 indices that nobody has range-checked yet.
struct RawIndices {
  const char* data;
  int64_t count;
  bool wide;
};

inline RawIndices raw_indices(const Tensor& tensor) {
  return {tensor.data, tensor.size(), tensor.type == Type::kInt64};
}

// Set by a kernel that checks indices as it goes, from any thread.
class Strays {
 public:
  void note(bool in_range) {
    if (!in_range) seen_.store(true, std::memory_order_relaxed);
  }
  bool seen() const { return seen_; }

 private:
  std::atomic<bool> seen_{false};
};

// One run of batch axes, outermost first. `stride` is 0 where one item serves the whole run.
struct BatchAxis {
  int64_t size, stride;
};

// The offset of row `row` under a list of batch axes.
inline int64_t batch_offset(const std::vector<BatchAxis>& axes, int64_t row) {
  int64_t offset = 0;
  for (size_t axis = axes.size(); axis-- > 1;) {
    offset += row % axes[axis].size * axes[axis].stride;
    row /= axes[axis].size;
  }
  return axes.empty() ? 0 : offset + row * axes[0].stride;
}

}  // namespace ascend
