// The kernel of IndexReduce and GatherReduce.
#pragma once

#include "kernels/common/scatter.h"

namespace ascend {

enum class Reduction { kAdd, kMul, kMax, kMin };

// Where each gathered element finds its weight. A slice is `segments.size()` equal runs of elements.
struct Weights {
  const char* data = nullptr;  // null: no weight
  std::vector<BatchAxis> outer;
  int64_t edge_stride = 0;
  std::vector<int64_t> segments;  // offset of each run's first weight
  bool per_element = false;       // false: a run shares one weight
};

struct ReduceJob : Scatter {
  Type type;
  Reduction reduction;
  const char* source;  // [outer, source_length, inner]
  int64_t source_length;
  const int64_t* source_positions;  // null: slice i of the source is update i
  Weights weights;
};

}  // namespace ascend
