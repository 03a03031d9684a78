// The kernel of OneHot. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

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

extern const Strategies<OneHotJob> kOneHot;

}  // namespace ascend::ASCEND_TARGET
