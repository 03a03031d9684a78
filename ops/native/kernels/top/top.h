// The kernel of ArgTopK. Include after target.h.
//
//   for each line along the axis:  out = the first k positions of its stable sort
#pragma once

namespace ascend::ASCEND_TARGET {

// The output is not empty. The data is [outer, length, inner].
struct TopJob {
  Type type;
  const char* data;
  int64_t outer, length, inner, k;
  bool largest;
  int64_t* out;
};

extern const Strategies<TopJob> kTop;

}  // namespace ascend::ASCEND_TARGET
