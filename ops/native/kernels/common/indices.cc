// This instruction set's table of kernels, and the index scan that precedes them.
#include "kernels/common/target.h"

#define ASCEND_QUOTE(name) #name
#define ASCEND_NAME(name) ASCEND_QUOTE(name)

namespace ascend::ASCEND_TARGET {

Extent extent(const RawIndices& raw) {
  return with_indices(raw, [count = raw.count](auto* indices) {
    // Independent lanes, so that the comparisons need not wait for each other.
    constexpr int64_t kLanes = 16;
    std::decay_t<decltype(*indices)> lowest[kLanes], highest[kLanes];
    for (int64_t lane = 0; lane < kLanes; ++lane) lowest[lane] = highest[lane] = indices[0];
    const auto take = [&](int64_t lane, auto index) {
      lowest[lane] = index < lowest[lane] ? index : lowest[lane];
      highest[lane] = index > highest[lane] ? index : highest[lane];
    };
    int64_t at = 0;
    for (; at + kLanes <= count; at += kLanes) {
      for (int64_t lane = 0; lane < kLanes; ++lane) take(lane, indices[at + lane]);
    }
    for (; at < count; ++at) take(0, indices[at]);
    return Extent{*std::min_element(lowest, lowest + kLanes), *std::max_element(highest, highest + kLanes)};
  });
}

extern const Kernels kKernels;
const Kernels kKernels = {
    ASCEND_NAME(ASCEND_TARGET), extent, one_hot, gather, index_fill, index_copy, index_reduce, strided_fill};

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
