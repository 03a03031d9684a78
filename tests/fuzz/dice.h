// The decisions of a fuzzer's run. Exhausted input gives zeros, and zero always means the well-formed choice.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include "core/tensor.h"

namespace ascend {

class Dice {
 public:
  Dice(const uint8_t* data, size_t size) : input_(data, size) {}

  int64_t below(int64_t limit) { return input_.ConsumeIntegralInRange<int64_t>(0, std::max<int64_t>(limit, 1) - 1); }
  bool rarely() { return below(64) == 63; }

  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

  int64_t extreme() {
    return one_of<int64_t>({INT64_MIN, INT64_MIN + 1, INT32_MIN, -1, 0, 1, INT32_MAX, 1LL << 32, (1LL << 32) + 1,
                            kMaxElements, 1LL << 62, INT64_MAX});
  }

  int64_t spoiled(int64_t value) {
    if (!rarely()) return value;
    has_spoiled = true;
    return below(2) ? extreme() : below(24) - 6;
  }

  int64_t axis(int64_t place, int64_t rank) { return below(2) ? place - rank : place; }

  bool has_spoiled = false;

 protected:
  FuzzedDataProvider input_;
};

}  // namespace ascend
