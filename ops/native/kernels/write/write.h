// The kernels of IndexFill and IndexCopy: a copy of the data in which some slices are replaced. Include after target.h.
#pragma once

#include "kernels/common/scatter.h"

namespace ascend::ASCEND_TARGET {

struct FillJob : Scatter {
  uint64_t pattern;  // the value, repeated to 64 bits
};

struct CopyJob : Scatter {
  const char* source;  // [outer, count, inner]
};

extern const Strategies<FillJob> kFill;
extern const Strategies<CopyJob> kCopy;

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

void strided_fill(const StridedFillJob& job);

}  // namespace ascend::ASCEND_TARGET
