// The kernel of StridedSliceAssign.
//
//   out = data
//   for each place in the box:  out[first + place . data_strides] = value[place . value_strides]
#pragma once

#include <numeric>

#include "core/tensor.h"

namespace ascend {

// Strides are in bytes. The value's is 0 where it is broadcast.
struct BoxAxis {
  int64_t count, data_stride, value_stride;
};

// The output may be the data. A line is a run along the last of the axes, of which there is at least one.
struct BoxJob {
  int64_t lines() const {
    return std::accumulate(axes.begin(), axes.end() - 1, int64_t{1}, [](int64_t n, BoxAxis a) { return n * a.count; });
  }

  const char* data;
  int64_t data_bytes, first;
  std::vector<BoxAxis> axes;  // none is empty
  const char* value;
  int64_t piece_bytes;  // that lie together in both, at each place
  int64_t width;
  char* out;
};

}  // namespace ascend
