// What the files of GatherV2 share. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// The indexed axis, by value, so that no store can seem to change it.
struct Axis {
  explicit Axis(const GatherJob& job)
      : length(job.length), wrap(job.wrap_negative ? job.length : 0), slice_bytes(job.slice_bytes) {}

  uint64_t length;
  int64_t wrap, slice_bytes;
};

// Whether every index was in range; or nothing, where the slices do not suit. In gather_wide.cc.
std::optional<bool> gather_by_list(const GatherJob& job, int64_t rows, const Pool& pool);

}  // namespace ascend::ASCEND_TARGET
