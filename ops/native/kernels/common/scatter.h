// The job that all scatters share.
#pragma once

#include "kernels/common/index_arguments.h"

namespace ascend {

// `data` is [outer, length, inner] and not empty. `out` may be `data`; each of `count` positions is in [0, length).
struct Scatter {
  int64_t slice_bytes() const { return inner * width; }
  int64_t row_bytes() const { return length * slice_bytes(); }
  bool in_place() const { return out == data; }

  const char* data;
  const int64_t* positions;
  int64_t outer, length, inner, count, width;
  char* out;
};

}  // namespace ascend
