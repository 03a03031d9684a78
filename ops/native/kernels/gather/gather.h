// The kernel of GatherV2.
#pragma once

#include "kernels/common/index_arguments.h"

namespace ascend {

// `params` is [rows, length] slices, and the output, which is not empty, [rows, picks].
struct GatherJob {
  int64_t row_bytes() const { return length * slice_bytes; }
  int64_t out_bytes() const { return rows * picks * slice_bytes; }
  int64_t wrap() const { return wrap_negative ? length : 0; }

  const char* params;
  RawIndices indices;
  std::vector<BatchAxis> batch;  // where each row finds its indices
  int64_t rows, length, picks, slice_bytes;
  bool wrap_negative;
  char* out;
  Strays& strays;
};

}  // namespace ascend
