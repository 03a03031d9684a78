// IndexFill and IndexCopy: a copy of the data in which some slices are replaced.
#include "target.h"

namespace ascend::ASCEND_TARGET {
namespace {

// From this size on, a slice is written once, from the data or from its replacement.
constexpr int64_t kWideSlice = 256;

// A replacement writes `bytes` of row `row`, starting with update number `update`.
struct Value {
  uint64_t pattern;

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t, int64_t, int64_t bytes, bool streaming) const {
    if constexpr (Fixed > 0) {
      const uint64_t patterns[2] = {pattern, pattern};
      std::memcpy(to, patterns, Fixed);
    } else {
      fill_bytes(to, pattern, bytes, streaming);
    }
  }
  ASCEND_INLINE void expect(int64_t, int64_t) const {}
};

struct Source {
  const char* data;
  int64_t count, slice_bytes;

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t row, int64_t update, int64_t bytes, bool streaming) const {
    copy_slice<Fixed>(to, data + (row * count + update) * (Fixed ? Fixed : slice_bytes), bytes, streaming);
  }
  ASCEND_INLINE void expect(int64_t row, int64_t update) const {
    prefetch(address_of(data) + (row * count + update) * slice_bytes, kWideSlice);
  }
};

struct Update {
  int64_t position, number;
};

// The update that counts at each position, in order of position.
std::vector<Update> last_updates(const Scatter& job) {
  std::vector<int64_t> last(job.length, -1);
  for (int64_t number = 0; number < job.count; ++number) last[job.positions[number]] = number;
  std::vector<Update> updates(std::min(job.count, job.length) + 1);
  size_t count = 0;
  for (int64_t position = 0; position < job.length; ++position) {
    updates[count] = {position, last[position]};
    count += last[position] >= 0;
  }
  updates.resize(count);
  return updates;
}

template <class Replacement>
void merge_wide_slices(const Scatter& job, const Replacement replacement, const Pool& pool) {
  const int64_t bytes = job.inner * job.width, length = job.length;
  const bool streaming = worth_streaming(2 * job.outer * length * bytes);
  const std::vector<Update> updates = last_updates(job);
  for_ranges(pool, job.outer * length, 2 * bytes, [&, replacement, bytes, streaming](int64_t begin, int64_t end) {
    constexpr int64_t kAhead = 3;
    char* const out = job.out;
    const char* const data = job.data;
    const Update *first = updates.data(), *last = first + updates.size();
    const auto precedes = [](const Update& update, int64_t position) { return update.position < position; };
    const Update* update = std::lower_bound(first, last, begin % length, precedes);
    int64_t kept = begin;
    for (int64_t row = begin / length, start = row * length; start < end; ++row, start += length, update = first) {
      for (; update < last && start + update->position < end; ++update) {
        const int64_t slice = start + update->position;
        if (last - update > kAhead) replacement.expect(row, update[kAhead].number);
        if (slice > kept) copy_bytes(out + kept * bytes, data + kept * bytes, (slice - kept) * bytes, streaming);
        replacement.template write<0>(out + slice * bytes, row, update->number, bytes, streaming);
        kept = slice + 1;
      }
    }
    copy_bytes(out + kept * bytes, data + kept * bytes, (end - kept) * bytes, streaming);
  });
}

// Applies the updates to the rows [begin, end), which start at `rows`.
template <int Fixed, class Replacement>
void write_updates(const Scatter job, const Replacement replacement, bool one_run, char* rows, int64_t begin,
                   int64_t end) {
  const int64_t bytes = Fixed ? Fixed : job.inner * job.width;
  for (int64_t row = begin; row < end; ++row, rows += job.length * bytes) {
    if (one_run) {
      replacement.template write<0>(rows + job.positions[0] * bytes, row, 0, job.count * bytes, false);
      continue;
    }
#pragma GCC unroll 4
    for (int64_t update = 0; update < job.count; ++update) {
      replacement.template write<Fixed>(rows + job.positions[update] * bytes, row, update, bytes, false);
    }
  }
}

template <class Replacement>
void overwrite(const Scatter& job, const Replacement replacement, const Pool& pool) {
  const int64_t bytes = job.inner * job.width, row_bytes = job.length * bytes;
  const bool in_place = job.out == job.data;
  if (!in_place && bytes >= kWideSlice) return merge_wide_slices(job, replacement, pool);

  const bool one_run = job.count > 1 && consecutive(job.positions, job.count);
  const bool streaming = worth_streaming(2 * job.outer * row_bytes);
  const auto write = with_fixed_size(bytes, [](auto fixed) { return &write_updates<fixed(), Replacement>; });
  // Few, long rows are copied by all threads first; otherwise a row is updated while it is still in the cache.
  if (in_place || (2 * row_bytes > kBytesForThreads && job.outer < 4)) {
    if (!in_place) copy_in_parallel(pool, job.out, job.data, job.outer * row_bytes, false);
    return for_ranges(pool, job.outer, job.count * (bytes + 8), [&](int64_t begin, int64_t end) {
      write(job, replacement, one_run, job.out + begin * row_bytes, begin, end);
    });
  }
  for_ranges(pool, job.outer, 2 * row_bytes + 8 * job.count, [&](int64_t begin, int64_t end) {
    for_tiles(job.out, begin, end, row_bytes, streaming, [&](char* tile, int64_t first, int64_t last) {
      copy_bytes(tile, job.data + first * row_bytes, (last - first) * row_bytes);
      write(job, replacement, one_run, tile, first, last);
    });
  });
}

// Many short rows with many narrow slices to fill: one pass that selects between the data and the value.
bool filled_by_mask(const Scatter& job, uint64_t pattern, const Pool& pool) {
  const int64_t bytes = job.inner * job.width, row_bytes = job.length * bytes, total = job.outer * row_bytes;
  const bool in_place = job.out == job.data;
  if (bytes >= kWideSlice || job.outer < 8 || row_bytes > 8 * kTile || total < kTile) return false;
  if (job.count * (in_place ? kChunk : 8 * kLine) < row_bytes) return false;

  // The mask spans several rows where they are short, and a whole number of cache lines where that is cheap.
  int64_t rows = std::max<int64_t>(1, kTile / 2 / row_bytes);
  while (rows * row_bytes % kLine && rows * row_bytes <= kTile) ++rows;
  std::vector<char> mask(rows * row_bytes);
  for (int64_t at = 0; at < job.count; ++at) fill_bytes(&mask[job.positions[at] * bytes], ~uint64_t{0}, bytes);
  for (int64_t row = 1; row < rows; ++row) copy_bytes(&mask[row * row_bytes], mask.data(), row_bytes);

  const bool streaming = !in_place && worth_streaming(2 * total);
  for_ranges(pool, job.outer / rows, 2 * rows * row_bytes, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t offset = block * rows * row_bytes;
      write_chunks(job.out + offset, rows * row_bytes, streaming,
                   [from = job.data + offset, chosen = mask.data(), value = repeat(pattern)](int64_t at) {
                     return select(load(chosen + at), value, load(from + at));
                   });
    }
  });
  Scatter rest = job;
  rest.outer = job.outer % rows;
  rest.data += total - rest.outer * row_bytes;
  rest.out += total - rest.outer * row_bytes;
  overwrite(rest, Value{pattern}, pool);
  return true;
}

}  // namespace

void index_fill(const Scatter& job, uint64_t value, const Pool& pool) {
  if (!filled_by_mask(job, value, pool)) overwrite(job, Value{value}, pool);
}

void index_copy(const Scatter& job, const char* source, const Pool& pool) {
  overwrite(job, Source{source, job.count, job.inner * job.width}, pool);
}

}  // namespace ascend::ASCEND_TARGET

#include "end_target.h"
