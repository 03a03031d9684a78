// What is settled once for this processor.
#pragma once

#include "core/operator.h"

namespace ascend {

// All that is compiled once per instruction set.
struct Target {
  const char* name;
  std::vector<Operator> (*make_operators)();
};

// The best for this processor, or the one that ASCEND_ONNX_ISA names.
const Target& target();

// A job that reads and writes this many bytes would overrun the cache, so its output is written past it.
int64_t streaming_threshold();

}  // namespace ascend
