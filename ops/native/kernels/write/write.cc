#include "kernels/common/target.h"
#include "kernels/common/bands.h"
#include "kernels/common/moves.h"

namespace ascend::ASCEND_TARGET {
namespace {

// What replaces the slices: `bytes` from update number `update` of row `row` on.
template <class Job>
class Replacement;

template <>
class Replacement<FillJob> {
 public:
  explicit Replacement(const FillJob& job) { line_.fill(job.pattern); }

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t, int64_t, int64_t bytes) const {
    if constexpr (Fixed > 0) {
      std::memcpy(to, line_.data(), Fixed);
    } else {
      fill_bytes(to, line_[0], bytes);
    }
  }
  Move move(int64_t, int64_t) const { return Move::fill(line_.data()); }

 private:
  std::array<uint64_t, kLine / sizeof(uint64_t)> line_;
};

template <>
class Replacement<CopyJob> {
 public:
  explicit Replacement(const CopyJob& job) : source_(job.source), count_(job.count), slice_bytes_(job.slice_bytes()) {}

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t row, int64_t update, int64_t bytes) const {
    copy_slice<Fixed>(to, source_ + (row * count_ + update) * (Fixed ? Fixed : slice_bytes_), bytes);
  }
  Move move(int64_t row, int64_t update) const { return Move::copy(source_ + (row * count_ + update) * slice_bytes_); }

 private:
  const char* source_;
  int64_t count_, slice_bytes_;
};

template <class Job>
bool overruns_the_cache(const Job& job) {
  return worth_streaming(2 * job.outer * job.row_bytes());
}

// ---- Merge: each slice of the output is written once, from the data or from its replacement.

template <class Job>
bool fits_merging(const Job& job) {
  return !job.in_place() && job.slice_bytes() >= kLine;
}

template <class Job>
bool pays_merged(const Job& job) {
  // One long copy is so much faster than many short ones that it pays to write a few slices twice.
  const bool few = job.slice_bytes() < tuning::kVeryWideSlice && job.count <= job.length / tuning::kFewUpdatesPer;
  return job.slice_bytes() >= tuning::kWideSlice && (!few || overruns_the_cache(job));
}

template <class Job>
void merge(const Job& job, const Pool& pool) {
  const Replacement<Job> replacement(job);
  std::vector<int64_t> last_update(job.length, -1);
  for (int64_t update = 0; update < job.count; ++update) last_update[job.positions[update]] = update;
  const int64_t bytes = job.slice_bytes();
  const MoveList list = [&](int64_t first, int64_t count, Move* moves) {
    for_rows(first, count, job.length, [&](int64_t row, int64_t begin, int64_t end) {
      const char* data = job.data + row * job.row_bytes();
      for (int64_t position = begin; position < end; ++position) {
        const int64_t update = last_update[position];
        *moves++ = update < 0 ? Move::copy(data + position * bytes) : replacement.move(row, update);
      }
    });
  };
  move_slices(pool, job.out, job.outer * job.length, bytes, overruns_the_cache(job), list);
}

// ---- Overwrite: the data is copied, and the updates are then written over it.

// Updates the rows [begin, end), which lie at `out`. The job comes by value, so that no store can seem to change it.
template <int Fixed, class Job>
void write_updates(const Job job, bool one_run, char* out, int64_t begin, int64_t end) {
  const Replacement<Job> replacement(job);
  const int64_t bytes = Fixed ? Fixed : job.slice_bytes();
  for (int64_t row = begin; row < end; ++row, out += job.length * bytes) {
    if (one_run) {
      replacement.template write<0>(out + job.positions[0] * bytes, row, 0, job.count * bytes);
      continue;
    }
#pragma GCC unroll 4
    for (int64_t update = 0; update < job.count; ++update) {
      replacement.template write<Fixed>(out + job.positions[update] * bytes, row, update, bytes);
    }
  }
}

template <class Job>
auto update_writer(const Job& job) {
  const bool one_run = job.count > 1 && consecutive(job.positions, job.count);
  const auto write = with_fixed_size(job.slice_bytes(), [](auto fixed) { return &write_updates<fixed(), Job>; });
  return [&job, one_run, write](char* out, int64_t begin, int64_t end) { write(job, one_run, out, begin, end); };
}

template <class Job>
void overwrite(const Job& job, const Pool& pool) {
  if (!job.in_place()) copy_in_parallel(pool, job.out, job.data, job.outer * job.row_bytes());
  const auto write = update_writer(job);
  for_ranges(pool, job.outer, job.count * (job.slice_bytes() + 8),
             [&](int64_t begin, int64_t end) { write(job.out + begin * job.row_bytes(), begin, end); });
}

template <class Job>
bool fits_tiles(const Job& job) {
  return !job.in_place() && job.row_bytes() <= kTile;
}

// Does the same to a few rows on the stack, and then writes them past the cache.
template <class Job>
void stream_tiles(const Job& job, const Pool& pool) {
  const auto write = update_writer(job);
  const int64_t row_bytes = job.row_bytes(), step = kTile / row_bytes;
  for_ranges(pool, job.outer, 2 * row_bytes + 8 * job.count, [&](int64_t begin, int64_t end) {
    alignas(kLine) char tile[kTile];
    for (int64_t first = begin; first < end; first += step) {
      const int64_t last = std::min(end, first + step), bytes = (last - first) * row_bytes;
      copy_bytes(tile, job.data + first * row_bytes, bytes);
      write(tile, first, last);
      copy_bytes(job.out + first * row_bytes, tile, bytes, true);
    }
  });
}

// ---- Mask: many short rows with many narrow slices to fill get one pass that selects between data and value.

bool fits_a_mask(const FillJob& job) {
  return !job.touch_only_the_slices && job.row_bytes() <= tuning::kMaskedRowBytes;
}

bool pays_masked(const FillJob& job) {
  const int64_t reach = job.in_place() ? tuning::kMaskedBytesPerUpdateInPlace : tuning::kMaskedBytesPerUpdate;
  return job.slice_bytes() < tuning::kWideSlice && job.outer >= tuning::kMaskedRows &&
         job.outer * job.row_bytes() >= kTile && job.count * reach >= job.row_bytes();
}

void select_block(char* out, const char* data, const char* mask, uint64_t pattern, int64_t bytes, bool streaming) {
  if (bytes >= kChunk) {
    return write_chunks(out, bytes, streaming, [=](int64_t at) {
      prefetch(address_of(data) + at + kLookahead);
      if (!streaming) prefetch(address_of(out) + at + kLookahead);
      return select(load(mask + at), repeat(pattern), load(data + at));
    });
  }
  const char* value = reinterpret_cast<const char*>(&pattern);
  for (int64_t at = 0; at < bytes; ++at) out[at] = mask[at] ? value[at % sizeof pattern] : data[at];
}

void fill_by_mask(const FillJob& job, const Pool& pool) {
  const int64_t bytes = job.slice_bytes(), row_bytes = job.row_bytes(), total = job.outer * row_bytes;
  // The mask spans several rows where they are short, and a whole number of cache lines where that is cheap.
  int64_t rows = std::max<int64_t>(1, kTile / 2 / row_bytes);
  while (rows * row_bytes % kLine && rows * row_bytes <= kTile) ++rows;
  const int64_t block_bytes = rows * row_bytes;
  std::vector<char> mask(block_bytes);
  for (int64_t at = 0; at < job.count; ++at) fill_bytes(&mask[job.positions[at] * bytes], ~uint64_t{0}, bytes);
  for (int64_t row = 1; row < rows; ++row) copy_bytes(&mask[row * row_bytes], mask.data(), row_bytes);

  const bool streaming = !job.in_place() && overruns_the_cache(job);
  for_ranges(pool, (job.outer + rows - 1) / rows, 2 * block_bytes, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * block_bytes; at < end * block_bytes; at += block_bytes) {
      select_block(job.out + at, job.data + at, mask.data(), job.pattern, std::min(block_bytes, total - at), streaming);
    }
  });
}

// ---- Bands.

bool fits_bands(const CopyJob& job) { return scatter_fits_bands(job, job.count); }

bool pays_in_bands(const CopyJob& job) {
  return scatter_pays_in_bands(job, job.count, 1) && !consecutive(job.positions, job.count);
}

void copy_in_bands(const CopyJob& job, const Pool& pool) {
  scatter_in_bands(job, job.source, job.count, pool, [&](Column* targets, const Column* sources) {
    const int64_t *positions = job.positions, count = job.count;
    for (int64_t at = 0; at < count; ++at) targets[positions[at]].assign(sources[at]);
  });
}

constexpr Strategy<FillJob> kFillStrategies[] = {
    {"mask", fits_a_mask, pays_masked, fill_by_mask},
    {"merge", fits_merging, pays_merged, merge},
    {"streamed_tiles", fits_tiles, overruns_the_cache, stream_tiles},
    {"overwrite", always, always, overwrite},
};

constexpr Strategy<CopyJob> kCopyStrategies[] = {
    {"bands", fits_bands, pays_in_bands, copy_in_bands},
    {"merge", fits_merging, pays_merged, merge},
    {"streamed_tiles", fits_tiles, overruns_the_cache, stream_tiles},
    {"overwrite", always, always, overwrite},
};

}  // namespace

extern const Strategies<FillJob> kFill = kFillStrategies;
extern const Strategies<CopyJob> kCopy = kCopyStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
