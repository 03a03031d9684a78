// The kernel of ArgTopK.
//
//   for each line along the axis:  out = the first k positions of its stable sort
#pragma once

#include "core/tensor.h"

namespace ascend {

// The output is not empty. The data is [outer, length, inner].
struct TopJob {
  Type type;
  const char* data;
  int64_t outer, length, inner, k;
  bool largest;
  int64_t* out;
};

}  // namespace ascend
