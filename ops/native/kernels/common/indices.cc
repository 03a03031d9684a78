#include "kernels/common/target.h"

namespace ascend::ASCEND_TARGET {
namespace {

struct Extent {
  int64_t lowest, highest;
};

// The usual case, which needs no comparisons: an index outside [0, length) sets a sign bit.
bool are_positions(const RawIndices& raw, int64_t length) {
  return with_indices(raw, [count = raw.count, last = static_cast<uint64_t>(length) - 1](auto* indices) {
    uint64_t signs = 0;
    for (int64_t at = 0; at < count; ++at) signs |= static_cast<uint64_t>(indices[at]) | (last - indices[at]);
    return signs >> 63 == 0;
  });
}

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

}  // namespace

int64_t check_range(const RawIndices& indices, int64_t length, bool wrap_negative) {
  if (are_positions(indices, length)) return 0;
  const auto [lowest, highest] = extent(indices);
  const int64_t first = wrap_negative ? -length : 0;
  if (first <= lowest && highest < length) return lowest;
  reject_index(lowest < first ? lowest : highest, first, length);
}

std::vector<int64_t> widened(const Tensor& index, int64_t wrap) {
  const auto from = [&](auto type) {
    const auto* first = reinterpret_cast<const decltype(type)*>(index.data);
    return std::vector<int64_t>(first, first + index.size());
  };
  std::vector<int64_t> numbers = index.type == Type::kInt64   ? from(int64_t{})
                                 : index.type == Type::kInt32 ? from(int32_t{})
                                 : index.type == Type::kInt16 ? from(int16_t{})
                                 : index.type == Type::kInt8  ? from(int8_t{})
                                                              : from(uint8_t{});
  if (wrap == 0) return numbers;
  for (int64_t& number : numbers) number += number < 0 ? wrap : 0;
  return numbers;
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
