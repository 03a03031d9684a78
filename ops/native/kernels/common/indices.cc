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

void run_checked(const Attributes& attributes, Call& call, const Tensor& indices, int64_t length, const Shape& shape,
                 const std::function<void(char*, Strays&)>& kernel) {
  const auto check = [&] {
    if (attributes.get("strict")) check_range(raw_indices(indices), length, attributes.get("wrap_negative"));
  };
  char* out = call.output(shape);
  if (product(shape) == 0) return check();
  if (call.output_is_borrowed) check();
  Strays strays;
  kernel(out, strays);
  if (strays.seen()) check();
}

template <class Index>
void Positions::own(const Tensor& index) {
  const Index* first = reinterpret_cast<const Index*>(index.data);
  owned_.assign(first, first + index.size());
  data_ = owned_.data();
}

Positions::Positions(const Tensor& index, int64_t length) : data_(reinterpret_cast<const int64_t*>(index.data)) {
  if (index.type == Type::kInt32) own<int32_t>(index);
  if (index.type == Type::kInt16) own<int16_t>(index);
  if (index.type == Type::kInt8) own<int8_t>(index);
  if (index.type == Type::kUint8) own<uint8_t>(index);
  if (check_range({reinterpret_cast<const char*>(data_), index.size(), true}, length, true) >= 0) return;
  if (owned_.empty()) own<int64_t>(index);
  for (int64_t& position : owned_) position += position < 0 ? length : 0;
}

void push_axis(std::vector<BatchAxis>& axes, int64_t size, int64_t stride) {
  if (size == 1) return;
  if (!axes.empty() && axes.back().stride == size * stride) {
    axes.back() = {axes.back().size * size, stride};
  } else {
    axes.push_back({size, stride});
  }
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
