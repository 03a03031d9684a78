#include "kernels/common/target.h"
#include "kernels/common/bands.h"
#include "kernels/gather/gather.h"
#include "kernels/common/moves.h"

namespace ascend::ASCEND_TARGET {
namespace {

// Copies one slice, or writes zeros and returns false.
template <int Fixed>
ASCEND_INLINE bool pick(const Axis& axis, char* out, const char* row, int64_t index) {
  const int64_t bytes = Fixed ? Fixed : axis.slice_bytes;
  uint64_t position = static_cast<uint64_t>(index);
  if (ASCEND_LIKELY(position < axis.length) || (position = position_of(index, axis.wrap)) < axis.length) {
    copy_slice<Fixed>(out, row + position * bytes, bytes);
    return true;
  }
  std::memset(out, 0, bytes);
  return false;
}

// Slices that are short or cached. The processor cannot guess where the next ones start, so they are prefetched.
template <class Index>
bool pick_slices(const Axis axis, char* out, const char* row, const Index* indices, int64_t count, bool cached) {
  const int64_t bytes = axis.slice_bytes, ahead = kLookahead / (bytes + kLine) + 1;
  bool in_range = true;
  for (int64_t at = 0; at < count; ++at) {
    if (!cached && at + ahead < count) {
      prefetch(address_of(row) + position_of(indices[at + ahead], axis.wrap) * bytes, bytes);
    }
    in_range &= pick<0>(axis, out + at * bytes, row, indices[at]);
  }
  return in_range;
}

constexpr int64_t kGroup = 16;

// Four indices. Loading all their elements before storing any lets the compiler make one store of them.
struct Four {
  template <class Index>
  ASCEND_INLINE explicit Four(const Index* indices) : a(indices[0]), b(indices[1]), c(indices[2]), d(indices[3]) {}

  ASCEND_INLINE bool below(uint64_t length) const { return a < length && b < length && c < length && d < length; }

  template <int Fixed>
  ASCEND_INLINE void copy(char* to, const char* row) const {
    if constexpr (Fixed == 4) {
      const auto lane = [row](uint64_t position) {
        uint32_t value;
        std::memcpy(&value, row + position * Fixed, Fixed);
        return value;
      };
      const uint32_t picked[4] = {lane(a), lane(b), lane(c), lane(d)};
      std::memcpy(to, picked, sizeof picked);
    } else {
      std::memcpy(to, row + a * Fixed, Fixed);
      std::memcpy(to + Fixed, row + b * Fixed, Fixed);
      std::memcpy(to + 2 * Fixed, row + c * Fixed, Fixed);
      std::memcpy(to + 3 * Fixed, row + d * Fixed, Fixed);
    }
  }

  uint64_t a, b, c, d;
};

// Single elements. A row that is read densely is read in no order, so the next one is prefetched meanwhile:
// `lines` cache lines for each group of elements.
template <int Fixed, class Index>
bool pick_elements(const Axis axis, char* out, const char* row, const Index* indices, int64_t count, int64_t lines) {
  uintptr_t next = address_of(row) + axis.length * Fixed;
  bool in_range = true;
  int64_t at = 0;
  for (; at + kGroup <= count; at += kGroup) {
    for (int64_t line = 0; line < lines; ++line, next += kLine) prefetch(next);
    for (size_t line = 0; line < kGroup * sizeof(Index); line += kLine)
      prefetch(address_of(indices + at) + 2048 + line);
#pragma GCC unroll 4
    for (int64_t four = at; four < at + kGroup; four += 4) {
      if (const Four positions(indices + four); ASCEND_LIKELY(positions.below(axis.length))) {
        positions.copy<Fixed>(out + four * Fixed, row);
        continue;
      }
      for (int64_t each = four; each < four + 4; ++each) {
        in_range &= pick<Fixed>(axis, out + each * Fixed, row, indices[each]);
      }
    }
  }
  for (; at < count; ++at) in_range &= pick<Fixed>(axis, out + at * Fixed, row, indices[at]);
  return in_range;
}

constexpr int64_t kRows = 4;

// As pick_elements, for kRows rows, `apart` rows apart, that share their indices: each index is read and checked once.
template <int Fixed, class Index>
bool pick_rows(const Axis axis, char* out, const char* row, const Index* indices, int64_t count, int64_t apart,
               int64_t lines) {
  const int64_t row_bytes = axis.length * Fixed, from_step = apart * row_bytes, to_step = apart * count * Fixed;
  uintptr_t next = address_of(row) + (apart == 1 ? kRows : 1) * row_bytes;
  bool in_range = true;
  const auto pick_slowly = [&](int64_t begin, int64_t end) {
    for (int64_t each = 0; each < kRows; ++each) {
      for (int64_t at = begin; at < end; ++at) {
        in_range &= pick<Fixed>(axis, out + each * to_step + at * Fixed, row + each * from_step, indices[at]);
      }
    }
  };
  int64_t at = 0;
  for (; at + kGroup <= count; at += kGroup) {
    for (int64_t line = 0; line < lines; ++line, next += kLine) {
      for (int64_t each = 0; each < kRows; ++each) prefetch(next + each * from_step);
    }
    for (int64_t four = at; four < at + kGroup; four += 4) {
      const Four positions(indices + four);
      if (!ASCEND_LIKELY(positions.below(axis.length))) {
        pick_slowly(four, four + 4);
        continue;
      }
      for (int64_t each = 0; each < kRows; ++each) {
        positions.copy<Fixed>(out + each * to_step + four * Fixed, row + each * from_step);
      }
    }
  }
  pick_slowly(at, count);
  return in_range;
}

// `shared` rows, `apart` rows apart, have the same indices.
template <int Fixed, class Index>
bool run_shared(const GatherJob& job, const Axis axis, int64_t rows, int64_t shared, int64_t apart,
                const Index* indices, int64_t lines, const Pool& pool) {
  const int64_t groups = (shared + kRows - 1) / kRows, picks = job.picks, row_bytes = job.length * Fixed;
  std::atomic<bool> all_in_range{true};
  for_ranges(pool, rows / shared * groups, kRows * picks * (2 * Fixed + 8), [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t group = item / apart, first = group % groups * kRows;
      const int64_t row = (group / groups * shared + first) * apart + item % apart;
      const Index* own = indices + batch_offset(job.rows, row);
      char* out = job.out + row * picks * Fixed;
      const char* from = job.params + row * row_bytes;
      bool in_range = shared - first < kRows || pick_rows<Fixed>(axis, out, from, own, picks, apart, lines);
      for (int64_t each = 0; shared - first < kRows && each < shared - first; ++each) {
        in_range &= pick_elements<Fixed>(axis, out + each * apart * picks * Fixed, from + each * apart * row_bytes, own,
                                         picks, lines);
      }
      if (!in_range) all_in_range.store(false, std::memory_order_relaxed);
    }
  });
  return all_in_range;
}

template <int Fixed, class Index>
bool run(const GatherJob& job, int64_t rows, const Index* indices, const Pool& pool) {
  const Axis axis(job);
  const int64_t picks = job.picks, row_bytes = job.length * job.slice_bytes;
  const bool cached = rows * row_bytes <= 4 * kCachedBytes;  // near enough to arrive in time
  const bool dense = picks >= kGroup && row_bytes <= 8 * kTile && row_bytes <= picks * kLine;
  const int64_t lines = dense ? (row_bytes / kLine + picks / kGroup - 1) / (picks / kGroup) : 0;
  if constexpr (Fixed > 0 && Fixed <= 4) {
    int64_t apart = 1;
    for (size_t at = job.rows.size(); picks >= 4 * kGroup && rows >= 4 * kRows && at-- > 0;
         apart *= job.rows[at].size) {
      if (job.rows[at].index_stride == 0 && job.rows[at].size >= kRows) {
        return run_shared<Fixed>(job, axis, rows, job.rows[at].size, apart, indices, lines, pool);
      }
    }
  }
  const BatchAxis fastest = job.rows.empty() ? BatchAxis{1, 0} : job.rows.back();

  std::atomic<bool> all_in_range{true};
  const auto compose = [&](char* out, int64_t begin, int64_t end) {
    int64_t row = begin / picks, first = begin % picks, left_in_run = 0, offset = 0;
    while (begin < end) {
      if (left_in_run == 0) {
        left_in_run = fastest.size - row % fastest.size;
        offset = batch_offset(job.rows, row);
      }
      const char* from = job.params + row * row_bytes;
      int64_t count = std::min(picks - first, end - begin);
      bool in_range;
      if constexpr (Fixed == 0) {
        in_range = pick_slices(axis, out, from, indices + offset + first, count, cached);
      } else {
        in_range = pick_elements<Fixed>(axis, out, from, indices + offset + first, count, lines);
      }
      if (!in_range) all_in_range.store(false, std::memory_order_relaxed);
      out += count * job.slice_bytes;
      begin += count, ++row, --left_in_run, offset += fastest.index_stride, first = 0;
    }
  };
  for_ranges(pool, rows * picks, 2 * job.slice_bytes + 8,
             [&](int64_t begin, int64_t end) { compose(job.out + begin * job.slice_bytes, begin, end); });
  return all_in_range;
}

// Indices that count upwards, the same for every row, are one copy per row.
template <class Index>
bool copied_as_block(const GatherJob& job, int64_t rows, const Index* indices, const Pool& pool) {
  const bool shared = job.indices.count == job.picks;
  if (!shared || rows < 2 || indices[0] < 0 || indices[0] > job.length - job.picks) return false;
  if (!consecutive(indices, job.picks)) return false;
  const int64_t bytes = job.picks * job.slice_bytes, row_bytes = job.length * job.slice_bytes;
  const char* first = job.params + indices[0] * job.slice_bytes;
  const Route route = streams_well(job.out, bytes) ? route_for(2 * rows * bytes) : Route::kCached;
  for_ranges(pool, rows, 2 * bytes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      copy_by_route(job.out + row * bytes, first + row * row_bytes, bytes, route);
    }
  });
  return true;
}

}  // namespace

bool gather(const GatherJob& job, const Pool& pool) {
  int64_t rows = 1;
  for (const BatchAxis& axis : job.rows) rows *= axis.size;
  return with_indices(job.indices, [&](auto* indices) {
    if (copied_as_block(job, rows, indices, pool)) return true;
    if (const std::optional<bool> in_range = gather_by_list(job, rows, pool)) return *in_range;
    if (const std::optional<bool> in_range = gather_in_bands(job, rows, pool)) return *in_range;
    return with_fixed_size(job.slice_bytes, [&](auto fixed) { return run<fixed()>(job, rows, indices, pool); });
  });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
