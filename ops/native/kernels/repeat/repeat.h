// The kernel of RepeatInterleave.
//
//   for each row, for each slice, as often as its count says:  *out++ = data[row][slice]
#pragma once

#include "core/tensor.h"

namespace ascend {

// The output is not empty.
struct RepeatJob {
  int64_t total() const { return ends.empty() ? length * count : ends.back(); }

  const char* data;
  int64_t rows, length, slice_bytes;
  const std::vector<int64_t>& ends;  // of each slice's run in a row of the output; none if all have one `count`
  int64_t count;
  char* out;
};

}  // namespace ascend
