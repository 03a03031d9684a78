// The kernel of OneHot.
#pragma once

#include "kernels/common/index_arguments.h"

namespace ascend {

// The output is [outer, classes, inner] and not empty. `on` and `off` are one element repeated to 64 bits.
struct OneHotJob {
  int64_t size() const { return outer * classes * inner; }

  RawIndices indices;
  int64_t outer, classes, inner, width;
  uint64_t on, off;
  bool wrap_negative;
  bool already_off;  // the output holds `off` everywhere
  char* out;
  Strays& strays;
};

}  // namespace ascend
