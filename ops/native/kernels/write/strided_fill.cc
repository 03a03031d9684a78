// IndexFill in place on a view of any strides. It touches only the elements that it fills.
#include "kernels/common/target.h"
#include "kernels/write/write.h"

namespace ascend::ASCEND_TARGET {
namespace {

struct Walk {
  const StridedFillJob& job;
  std::vector<StridedAxis> axes;  // widest stride first, so that writes move through memory in order
  size_t indexed;
};

template <int Width>
void visit(const Walk& walk, size_t depth, char* base) {
  const StridedAxis axis = walk.axes[depth];
  const uint64_t value = walk.job.value;
  const int64_t* positions = walk.job.positions;
  const int64_t count = depth == walk.indexed ? walk.job.count : axis.size;
  if (depth + 1 < walk.axes.size()) {
    for (int64_t at = 0; at < count; ++at) {
      visit<Width>(walk, depth + 1, base + (depth == walk.indexed ? positions[at] : at) * axis.stride);
    }
  } else if (depth == walk.indexed) {
    for (int64_t at = 0; at < count; ++at) std::memcpy(base + positions[at] * axis.stride, &value, Width);
  } else if (axis.stride == Width && address_of(base) % Width == 0) {
    fill_bytes(base, value, count * Width);
  } else {
    for (int64_t at = 0; at < count; ++at) std::memcpy(base + at * axis.stride, &value, Width);
  }
}

}  // namespace

void strided_fill(const StridedFillJob& job) {
  char* base = job.data;
  std::vector<StridedAxis> others;
  for (size_t at = 0; at < job.axes.size(); ++at) {
    StridedAxis axis = job.axes[at];
    if (at == job.dim || axis.size == 1 || axis.stride == 0) continue;
    if (axis.stride < 0) base += (axis.size - 1) * axis.stride, axis.stride = -axis.stride;
    others.push_back(axis);
  }
  std::sort(others.begin(), others.end(), [](StridedAxis a, StridedAxis b) { return a.stride > b.stride; });

  const StridedAxis indexed = job.axes[job.dim];
  Walk walk = {job, {}, SIZE_MAX};
  const auto place_indexed = [&] {
    walk.indexed = walk.axes.size();
    walk.axes.push_back(indexed);
  };
  for (const StridedAxis& axis : others) {
    if (walk.indexed == SIZE_MAX && axis.stride <= std::abs(indexed.stride)) place_indexed();
    const bool follows_plain_axis = !walk.axes.empty() && walk.indexed != walk.axes.size() - 1;
    if (follows_plain_axis && walk.axes.back().stride == axis.size * axis.stride) {
      walk.axes.back() = {walk.axes.back().size * axis.size, axis.stride};
    } else {
      walk.axes.push_back(axis);
    }
  }
  if (walk.indexed == SIZE_MAX) place_indexed();
  with_lane(job.width, [&](auto lane) { visit<sizeof lane>(walk, 0, base); });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
