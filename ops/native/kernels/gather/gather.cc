#include "kernels/common/target.h"
#include "kernels/common/moves.h"
#include "kernels/gather/parts.h"

namespace ascend::ASCEND_TARGET {
namespace {

// The indexed axis, by value, so that no store can seem to change it.
struct Axis {
  explicit Axis(const GatherJob& job) : length(job.length), wrap(job.wrap()), slice_bytes(job.slice_bytes) {}

  uint64_t length;
  int64_t wrap, slice_bytes;
};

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
      prefetch(address_of(row) + position_of(indices[at + ahead], axis.wrap) * bytes, std::min(bytes, kLookahead));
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
#if defined(ASCEND_GNU)
      using Lanes = uint32_t __attribute__((vector_size(16)));  // Clang would store an array's lanes one by one
#else
      using Lanes = std::array<uint32_t, 4>;
#endif
      const Lanes picked = {lane(a), lane(b), lane(c), lane(d)};
      std::memcpy(to, &picked, sizeof picked);
    } else {
      std::memcpy(to, row + a * Fixed, Fixed);
      std::memcpy(to + Fixed, row + b * Fixed, Fixed);
      std::memcpy(to + 2 * Fixed, row + c * Fixed, Fixed);
      std::memcpy(to + 3 * Fixed, row + d * Fixed, Fixed);
    }
  }

  uint64_t a, b, c, d;
};

// Single elements, of kRows rows that share their indices, so that each is read and checked once. `step` says how far
// apart the rows lie. A row that is read densely is read in no order, so the next one is prefetched meanwhile:
// `lines` cache lines for each group of elements.
template <int Fixed, int kRows, class Index>
bool pick_elements(const Axis axis, char* out, const char* row, const Index* indices, int64_t count, int64_t lines,
                   int64_t step = 0) {
  const int64_t row_bytes = axis.length * Fixed, from_step = step * row_bytes, to_step = step * count * Fixed;
  uintptr_t next = address_of(row) + (step == 1 ? kRows : 1) * row_bytes;
  bool in_range = true;
  // Out of line, it would keep these pointers in memory, to be read again after each store.
  const auto pick_singly = [&](int64_t at) ASCEND_INLINE_LAMBDA {
    for (int each = 0; each < kRows; ++each) {
      in_range &= pick<Fixed>(axis, out + each * to_step + at * Fixed, row + each * from_step, indices[at]);
    }
  };
  int64_t at = 0;
  for (; at + kGroup <= count; at += kGroup) {
    for (int64_t line = 0; line < lines; ++line, next += kLine) {
      for (int each = 0; each < kRows; ++each) prefetch(next + each * from_step);
    }
    for (size_t line = 0; line < kGroup * sizeof(Index); line += kLine)
      prefetch(address_of(indices + at) + kLookahead + line);
    for (int64_t line = 0; kRows == 1 && line < kGroup * Fixed; line += kLine) {
      prefetch(address_of(out) + at * Fixed + kLookahead + line);
    }
#pragma GCC unroll 4
    for (int64_t four = at; four < at + kGroup; four += 4) {
      if (const Four positions(indices + four); ASCEND_LIKELY(positions.below(axis.length))) {
        for (int each = 0; each < kRows; ++each) {
          positions.copy<Fixed>(out + each * to_step + four * Fixed, row + each * from_step);
        }
        continue;
      }
      for (int64_t each = four; each < four + 4; ++each) pick_singly(each);
    }
  }
  for (; at < count; ++at) pick_singly(at);
  return in_range;
}

// Calls body(out, row, indices, count) for each row's part of the output's slices [first, first + count).
template <class Body>
ASCEND_INLINE void for_picks(const GatherJob& job, int64_t first, int64_t count, Body body) {
  with_indices(job.indices, [&](auto* indices) {
    // A division for every row would cost more than a short row does.
    const BatchAxis fastest = job.batch.empty() ? BatchAxis{1, 0} : job.batch.back();
    int64_t left_in_run = 0, offset = 0;
    for_rows(first, count, job.picks, [&](int64_t row, int64_t begin, int64_t end) ASCEND_INLINE_LAMBDA {
      if (left_in_run == 0) {
        left_in_run = fastest.size - row % fastest.size;
        offset = batch_offset(job.batch, row);
      }
      char* out = job.out + (row * job.picks + begin) * job.slice_bytes;
      body(out, job.params + row * job.row_bytes(), indices + offset + begin, end - begin);
      --left_in_run;
      offset += fastest.stride;
    });
  });
}

// Has pick_row(out, row, indices, count) write the output, and say whether the indices were in range.
template <class PickRow>
void pick_all(const GatherJob& job, const Pool& pool, PickRow pick_row) {
  for_ranges(pool, job.rows * job.picks, 2 * job.slice_bytes + 8, [&](int64_t begin, int64_t end) {
    for_picks(job, begin, end - begin, [&](auto... part) { job.strays.note(pick_row(part...)); });
  });
}

constexpr char kZeros[kLine] = {};

bool has_whole_lines(const GatherJob& job) { return job.slice_bytes >= kLine; }
bool overruns_the_cache(const GatherJob& job) {
  return worth_streaming(job.out_bytes() + std::min(job.out_bytes(), job.rows * job.row_bytes()));
}
bool is_nearby(const GatherJob& job) { return job.rows * job.row_bytes() <= tuning::kNearby; }
bool pays_as_moves(const GatherJob& job) {
  return overruns_the_cache(job) || (job.slice_bytes >= tuning::kWideSlice && !is_nearby(job));
}

void gather_as_moves(const GatherJob& job, const Pool& pool) {
  move_slices(pool, job.out, job.rows * job.picks, job.slice_bytes, overruns_the_cache(job),
              [&](int64_t first, int64_t count, Move* moves) {
                const Axis axis(job);
                for_picks(job, first, count, [&](char*, const char* row, auto* indices, int64_t picks) {
                  for (int64_t at = 0; at < picks; ++at) {
                    const uint64_t position = position_of(indices[at], axis.wrap);
                    job.strays.note(position < axis.length);
                    *moves++ =
                        position < axis.length ? Move::copy(row + position * axis.slice_bytes) : Move::fill(kZeros);
                  }
                });
              });
}

int64_t first_index(const GatherJob& job) {
  return with_indices(job.indices, [](auto* indices) -> int64_t { return indices[0]; });
}

// The indices count upwards, in range, and are the same for every row.
bool picks_one_run(const GatherJob& job) {
  if (job.indices.count != job.picks || first_index(job) < 0 || first_index(job) > job.length - job.picks) return false;
  return with_indices(job.indices, [&](auto* indices) { return consecutive(indices, job.picks); });
}

bool has_several_rows(const GatherJob& job) { return job.rows > 1; }

void copy_runs(const GatherJob& job, const Pool& pool) {
  const int64_t bytes = job.picks * job.slice_bytes;
  const char* first = job.params + first_index(job) * job.slice_bytes;
  const bool streaming = streams_well(job.out, bytes) && overruns_the_cache(job);
  for_ranges(pool, job.rows, 2 * bytes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      copy_bytes(job.out + row * bytes, first + row * job.row_bytes(), bytes, streaming);
    }
  });
}

bool has_a_fixed_size(const GatherJob& job) {
  return with_fixed_size(job.slice_bytes, [](auto fixed) { return fixed() > 0; });
}

int64_t lines_per_group(const GatherJob& job) {
  const int64_t groups = job.picks / kGroup, row_bytes = job.row_bytes();
  const bool dense = groups > 0 && row_bytes <= tuning::kDenseRowBytes && row_bytes <= job.picks * kLine;
  return dense ? (row_bytes / kLine + groups - 1) / groups : 0;
}

// With plain loads: AVX2's gather instruction is slower on AMD's processors.
void gather_elements(const GatherJob& job, const Pool& pool) {
  with_fixed_size(job.slice_bytes, [&](auto fixed) {
    constexpr int kFixed = fixed();
    if constexpr (kFixed > 0) {
      pick_all(job, pool, [axis = Axis(job), lines = lines_per_group(job)](auto... part) {
        return pick_elements<kFixed, 1>(axis, part..., lines);
      });
    }
  });
}

bool has_four_sharing_rows(const GatherJob& job) { return job.slice_bytes == 4 && sharing_rows(job).count % 4 == 0; }
bool has_long_rows(const GatherJob& job) { return job.picks >= 4 * kGroup && job.rows >= 16; }

void gather_four_rows(const GatherJob& job, const Pool& pool) {
  const int64_t apart = sharing_rows(job).apart, lines = lines_per_group(job);
  for_ranges(pool, job.rows / 4, 64 * job.picks, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = item / apart * 4 * apart + item % apart;
      job.strays.note(with_indices(job.indices, [&](auto* indices) {
        return pick_elements<4, 4>(Axis(job), job.out + row * job.picks * 4, job.params + row * job.row_bytes(),
                                   indices + batch_offset(job.batch, row), job.picks, lines, apart);
      }));
    }
  });
}

void gather_slices(const GatherJob& job, const Pool& pool) {
  const bool cached = is_nearby(job);
  pick_all(job, pool, [axis = Axis(job), cached](auto... part) { return pick_slices(axis, part..., cached); });
}

constexpr Strategy<GatherJob> kGatherStrategies[] = {
    {"moves", has_whole_lines, pays_as_moves, gather_as_moves},
    {"runs", picks_one_run, has_several_rows, copy_runs},
    {"bands", gather_fits_bands, gather_pays_in_bands, gather_in_bands},
    {"four_rows", has_four_sharing_rows, has_long_rows, gather_four_rows},
    {"elements", has_a_fixed_size, always, gather_elements},
    {"slices", always, always, gather_slices},
};

}  // namespace

extern const Strategies<GatherJob> kGather = kGatherStrategies;

void gather_from_each_row(const char* data, int64_t rows, int64_t length, int64_t slice_bytes,
                          const std::vector<int64_t>& positions, char* out, const Pool& pool) {
  const auto picks = static_cast<int64_t>(positions.size());
  const RawIndices indices = {reinterpret_cast<const char*>(positions.data()), picks, /*wide=*/true};
  Strays none;
  const GatherJob job = {data, indices, {{rows, 0}}, rows, length, picks, slice_bytes, false, out, none};
  kGather.choose(job, {}).run(job, pool);
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
