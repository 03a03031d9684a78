// The kernels of IndexFill and IndexCopy: a copy of the data in which some slices are replaced.
#pragma once

#include "kernels/common/scatter.h"

namespace ascend {

struct FillJob : Scatter {
  uint64_t pattern;  // the value, repeated to 64 bits
  bool touch_only_the_slices;
};

struct CopyJob : Scatter {
  const char* source;  // [outer, count, inner]
};

}  // namespace ascend
