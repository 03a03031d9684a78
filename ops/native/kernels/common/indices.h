// Reading and checking indices. Part of target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// int32 or int64 indices that nobody has range-checked yet.
struct RawIndices {
  const char* data;
  int64_t count;
  bool wide;
};

inline RawIndices raw_indices(const Tensor& tensor) {
  return {tensor.data, tensor.size(), tensor.type == Type::kInt64};
}

// Calls `body` with the indices as a typed pointer.
template <class Body>
ASCEND_INLINE auto with_indices(const RawIndices& indices, Body body) {
  if (indices.wide) return body(reinterpret_cast<const int64_t*>(indices.data));
  return body(reinterpret_cast<const int32_t*>(indices.data));
}

// The index counted from the start, given `wrap` = the length or 0. One that is out of range stays so, as unsigned.
ASCEND_INLINE uint64_t position_of(int64_t index, int64_t wrap) {
  return static_cast<uint64_t>(index) + static_cast<uint64_t>((index >> 63) & wrap);
}

// A start or an end, as Slice reads it for a positive step.
ASCEND_INLINE int64_t slice_bound(int64_t given, int64_t length) {
  if (ASCEND_LIKELY(static_cast<uint64_t>(given) <= static_cast<uint64_t>(length))) return given;
  return given < 0 ? std::max<int64_t>(given + length, 0) : length;
}

// Whether each index is one more than the last.
template <class Index>
bool consecutive(const Index* indices, int64_t count) {
  for (int64_t at = 1; at < count; ++at) {
    if (static_cast<uint64_t>(indices[at]) != static_cast<uint64_t>(indices[0]) + at) return false;
  }
  return true;
}

// Throws unless every index is in range; returns the lowest if it is negative, else 0.
int64_t check_range(const RawIndices& indices, int64_t length, bool wrap_negative);

inline void check_position(int64_t position, int64_t length) {
  check_range({reinterpret_cast<const char*>(&position), 1, true}, length, false);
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

// Has kernel(out, strays) write the output, unless it is empty. With `strict`, an index out of range is an error.
void run_checked(const Attributes& attributes, Call& call, const Tensor& indices, int64_t length, const Shape& shape,
                 const std::function<void(char*, Strays&)>& kernel);

// An index of any integer type, checked, as int64 in [0, length).
class Positions {
 public:
  Positions(const Tensor& index, int64_t length);
  Positions(const Positions&) = delete;

  const int64_t* data() const { return data_; }

 private:
  template <class Index>
  void own(const Tensor& index);

  const int64_t* data_;
  std::vector<int64_t> owned_;
};

// One run of batch axes, outermost first. `stride` is 0 where one item serves the whole run.
struct BatchAxis {
  int64_t size, stride;
};

// Appends an axis, merged into the last one where a single stride describes both.
void push_axis(std::vector<BatchAxis>& axes, int64_t size, int64_t stride);

// The offset of row `row` under a list of batch axes.
inline int64_t batch_offset(const std::vector<BatchAxis>& axes, int64_t row) {
  int64_t offset = 0;
  for (size_t axis = axes.size(); axis-- > 1;) {
    offset += row % axes[axis].size * axes[axis].stride;
    row /= axes[axis].size;
  }
  return axes.empty() ? 0 : offset + row * axes[0].stride;
}

}  // namespace ascend::ASCEND_TARGET
