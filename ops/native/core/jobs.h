// What the kernels are asked to do: pointers and sizes, already checked for type and shape.
// Every job has a non-empty output and walks [outer, length, inner].
#pragma once

#include "core/tensor.h"

namespace ascend {

// int32 or int64 indices that nobody has range-checked yet.
struct RawIndices {
  const char* data;
  int64_t count;
  bool wide;
};

struct Extent {
  int64_t lowest, highest;
};

struct OneHotJob {
  RawIndices indices;
  int64_t outer, classes, inner, width;
  uint64_t on, off;
  bool wrap_negative;
  bool already_off;  // the output holds `off` everywhere
  char* out;
};

// One run of batch axes, outermost first. `index_stride` is 0 where one set of indices serves the whole run.
struct BatchAxis {
  int64_t size, index_stride;
};

struct GatherJob {
  const char* params;
  RawIndices indices;
  std::vector<BatchAxis> rows;  // everything before the indexed axis
  int64_t length, picks, slice_bytes;
  bool wrap_negative;
  char* out;
};

// What the three scatters share. `out` may be `data`; every position is in [0, length).
struct Scatter {
  const char* data;
  const int64_t* positions;
  int64_t outer, length, inner, count, width;
  char* out;
};

enum class Reduction : int64_t { kAdd, kMul, kMax, kMin };

// Where each gathered element finds its weight. A slice is `segments.size()` equal runs of elements.
struct Weights {
  const char* data = nullptr;  // null: no weight
  std::vector<BatchAxis> outer;
  int64_t edge_stride = 0;
  std::vector<int64_t> segments;  // offset of each run's first weight
  bool per_element = false;       // false: a run shares one weight
};

struct ReduceJob {
  Scatter scatter;
  Type type;
  Reduction reduction;
  const char* source;
  int64_t source_length;
  const int64_t* source_positions;  // null: slice i of the source is update i
  Weights weights;
};

struct StridedAxis {
  int64_t size, stride;  // stride in bytes
};

struct StridedFillJob {
  char* data;
  std::vector<StridedAxis> axes;
  size_t dim;
  const int64_t* positions;
  int64_t count, width;
  uint64_t value;
};

// The offset of row `row` under a list of batch axes.
inline int64_t batch_offset(const std::vector<BatchAxis>& axes, int64_t row) {
  int64_t offset = 0;
  for (size_t axis = axes.size(); axis-- > 1;) {
    offset += row % axes[axis].size * axes[axis].index_stride;
    row /= axes[axis].size;
  }
  return axes.empty() ? 0 : offset + row * axes[0].index_stride;
}

struct Kernels {
  const char* name;
  Extent (*extent)(const RawIndices&);
  // These two return whether every index was in range.
  bool (*one_hot)(const OneHotJob&, const Pool&);
  bool (*gather)(const GatherJob&, const Pool&);
  void (*index_fill)(const Scatter&, uint64_t value, const Pool&);
  void (*index_copy)(const Scatter&, const char* source, const Pool&);
  void (*index_reduce)(const ReduceJob&, const Pool&);
  void (*strided_fill)(const StridedFillJob&);
};

// The best set for this processor, or the one that ASCEND_ONNX_ISA names.
const Kernels& kernels();

// A job that reads and writes this many bytes would overrun the cache, so its output is written past it.
int64_t streaming_threshold();

}  // namespace ascend
