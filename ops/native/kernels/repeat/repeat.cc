#include "kernels/common/target.h"
#include "kernels/gather/parts.h"

namespace ascend::ASCEND_TARGET {
namespace {

// ---- Interleave: one small count for all, which the compiler turns into vector shuffles.

constexpr int64_t kMostInterleaved = 4;

bool fits_interleaving(const RepeatJob& job) {
  return is_a_lane(job.slice_bytes, address_of(job.data) | address_of(job.out)) && job.ends.empty() && job.count > 1 &&
         job.count <= kMostInterleaved;
}

template <int kCount, class Lane>
void interleave_range(const Lane* __restrict data, Lane* __restrict out, int64_t begin, int64_t end) {
  for (int64_t at = begin; at < end; ++at) {
    for (int copy = 0; copy < kCount; ++copy) out[at * kCount + copy] = data[at];
  }
}

void interleave(const RepeatJob& job, const Pool& pool) {
  with_lane(job.slice_bytes, [&](auto lane) {
    using Lane = decltype(lane);
    const auto write = job.count == 2   ? interleave_range<2, Lane>
                       : job.count == 3 ? interleave_range<3, Lane>
                                        : interleave_range<kMostInterleaved, Lane>;
    for_ranges(pool, job.rows * job.length, (job.count + 1) * sizeof lane, [&](int64_t begin, int64_t end) {
      write(reinterpret_cast<const Lane*>(job.data), reinterpret_cast<Lane*>(job.out), begin, end);
    });
  });
}

// ---- Gather: short runs that many rows share are cheaper as one list of positions.

bool has_counts(const RepeatJob& job) { return !job.ends.empty(); }

bool pays_as_a_gather(const RepeatJob& job) {
  return job.slice_bytes <= 8 && job.rows >= tuning::kGatheredRepeatRows &&
         job.total() * job.slice_bytes / tuning::kGatheredRunBytes <= job.length;
}

void repeat_as_a_gather(const RepeatJob& job, const Pool& pool) {
  std::vector<int64_t> positions;
  for (size_t slice = 0; slice < job.ends.size(); ++slice) positions.resize(job.ends[slice], slice);
  gather_from_each_row(job.data, job.rows, job.length, job.slice_bytes, positions, job.out, pool);
}

// ---- Runs.

// Writes `count` copies of a slice, and perhaps more up to `limit`, which the next runs will overwrite.
template <int Fixed>
ASCEND_INLINE void write_run(char* to, const char* from, int64_t count, int64_t bytes, const char* limit) {
  if constexpr (Fixed > 0 && Fixed <= 8) {
    return with_lane(Fixed, [&](auto lane) ASCEND_INLINE_LAMBDA {
      std::memcpy(&lane, from, sizeof lane);
      const Chunk copies = repeat(lane * (UINT64_MAX / std::numeric_limits<decltype(lane)>::max()));
      const char* const end = to + count * Fixed;
      if (!ASCEND_LIKELY(limit - end >= kLine)) {
        for (; to < end; to += Fixed) std::memcpy(to, &lane, sizeof lane);
        return;
      }
      // Most runs end within a line, so that the loop's branch is predicted whatever the counts are.
      do write_line<false>(to, copies, copies);
      while ((to += kLine) < end);
    });
  }
  for (int64_t copy = 0; copy < count; ++copy) copy_slice<Fixed>(to + copy * bytes, from, bytes);
}

// Writes `count` slices of the output from `first` on.
template <int Fixed>
void write_runs(const RepeatJob job, int64_t first, int64_t count) {
  const int64_t bytes = Fixed ? Fixed : job.slice_bytes, total = job.total();
  const int64_t* const ends = job.ends.empty() ? nullptr : job.ends.data();
  const char* const limit = job.out + (first + count) * bytes;
  for_rows(first, count, total, [&](int64_t row, int64_t at, int64_t end) ASCEND_INLINE_LAMBDA {
    const char* const data = job.data + row * job.length * bytes;
    char* const out = job.out + row * total * bytes;
    int64_t slice = ends ? std::upper_bound(job.ends.begin(), job.ends.end(), at) - job.ends.begin() : at / job.count;
    for (; at < end; ++slice) {
      const int64_t next = std::min(end, ends ? ends[slice] : (slice + 1) * job.count);
      write_run<Fixed>(out + at * bytes, data + slice * bytes, next - at, bytes, limit);
      at = next;
    }
  });
}

void repeat_runs(const RepeatJob& job, const Pool& pool) {
  const auto write = with_fixed_size(job.slice_bytes, [](auto fixed) { return &write_runs<fixed()>; });
  for_ranges(pool, job.rows * job.total(), 2 * job.slice_bytes,
             [&](int64_t begin, int64_t end) { write(job, begin, end - begin); });
}

constexpr Strategy<RepeatJob> kRepeatStrategies[] = {
    {"interleave", fits_interleaving, always, interleave},
    {"gather", has_counts, pays_as_a_gather, repeat_as_a_gather},
    {"runs", always, always, repeat_runs},
};

}  // namespace

extern const Strategies<RepeatJob> kRepeat = kRepeatStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
