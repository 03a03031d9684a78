// IndexFill and IndexCopy: a copy of the data in which some slices are replaced.
#include "target.h"
#include "runs.h"

namespace ascend::ASCEND_TARGET {
namespace {

// From this size on, a slice is written once, from the data or from its replacement.
constexpr int64_t kWideSlice = 256;

// A replacement gives the bytes of row `row` that start with update number `update`.
struct Value {
  explicit Value(uint64_t pattern) : patterns{pattern, pattern, pattern, pattern} {}

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t, int64_t, int64_t bytes) const {
    if constexpr (Fixed > 0) {
      std::memcpy(to, patterns, Fixed);
    } else {
      fill_bytes(to, patterns[0], bytes);
    }
  }
  ASCEND_INLINE CopiedRun run(char* to, int64_t, int64_t, int64_t bytes) const {
    return {to, bytes, reinterpret_cast<const char*>(patterns), 0};
  }
  ASCEND_INLINE void expect(int64_t, int64_t) const {}

  uint64_t patterns[4];
};

struct Source {
  const char* data;
  int64_t count, slice_bytes;

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t row, int64_t update, int64_t bytes) const {
    copy_slice<Fixed>(to, data + (row * count + update) * (Fixed ? Fixed : slice_bytes), bytes);
  }
  ASCEND_INLINE CopiedRun run(char* to, int64_t row, int64_t update, int64_t bytes) const {
    return {to, bytes, data + (row * count + update) * slice_bytes, -1};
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
void merge_wide_slices(const Scatter job, const Replacement& replacement, const Pool& pool) {
  const int64_t bytes = job.inner * job.width, length = job.length;
  const std::vector<Update> updates = last_updates(job);
  const Update *first = updates.data(), *last = first + updates.size();
  const auto runs_of = [=, &replacement](int64_t slice, int64_t end) {
    const auto precedes = [](const Update& update, int64_t position) { return update.position < position; };
    const Update* update = std::lower_bound(first, last, slice % length, precedes);
    return [=, &replacement, row = slice / length](CopiedRun& run) mutable {
      constexpr int64_t kAhead = 3;
      if (slice == end) return false;
      if (update == last) update = first, ++row;
      const int64_t replaced = first == last ? end : std::min(end, row * length + update->position);
      if (slice < replaced) {
        run = {job.out + slice * bytes, (replaced - slice) * bytes, job.data + slice * bytes, -1};
        slice = replaced;
      } else {
        if (last - update > kAhead) replacement.expect(row, update[kAhead].number);
        run = replacement.run(job.out + slice++ * bytes, row, update++->number, bytes);
      }
      return true;
    };
  };
  const Route route = route_for(2 * job.outer * length * bytes, streams_well(job.out, bytes));
  for_ranges(pool, job.outer * length, 2 * bytes,
             [&](int64_t begin, int64_t end) { write_runs<CopiedRun>(begin, end, route, runs_of); });
}

// Applies the updates to the rows [begin, end), which start at `rows`.
template <int Fixed, class Replacement>
void write_updates(const Scatter job, const Replacement replacement, bool one_run, char* rows, int64_t begin,
                   int64_t end) {
  const int64_t bytes = Fixed ? Fixed : job.inner * job.width;
  for (int64_t row = begin; row < end; ++row, rows += job.length * bytes) {
    if (one_run) {
      replacement.template write<0>(rows + job.positions[0] * bytes, row, 0, job.count * bytes);
      continue;
    }
#pragma GCC unroll 4
    for (int64_t update = 0; update < job.count; ++update) {
      replacement.template write<Fixed>(rows + job.positions[update] * bytes, row, update, bytes);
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

struct MaskedRun {
  char* to;
  int64_t bytes;
  const char *from, *mask;
  uint64_t pattern;

  ASCEND_INLINE Chunk chunk(int64_t at) const { return select(load(mask + at), repeat(pattern), load(from + at)); }
};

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

  const auto runs_of = [&](int64_t block, int64_t end) {
    return [=, bytes = rows * row_bytes, chosen = mask.data()](MaskedRun& run) mutable {
      if (block == end) return false;
      run = {job.out + block * bytes, bytes, job.data + block * bytes, chosen, pattern};
      ++block;
      return true;
    };
  };
  const Route route = in_place ? Route::kCached : route_for(2 * total, true);
  for_ranges(pool, job.outer / rows, 2 * rows * row_bytes,
             [&](int64_t begin, int64_t end) { write_runs<MaskedRun>(begin, end, route, runs_of); });
  Scatter rest = job;
  rest.outer = job.outer % rows;
  rest.data += total - rest.outer * row_bytes;
  rest.out += total - rest.outer * row_bytes;
  overwrite(rest, Value(pattern), pool);
  return true;
}

}  // namespace

void index_fill(const Scatter& job, uint64_t value, const Pool& pool) {
  if (!filled_by_mask(job, value, pool)) overwrite(job, Value(value), pool);
}

void index_copy(const Scatter& job, const char* source, const Pool& pool) {
  overwrite(job, Source{source, job.count, job.inner * job.width}, pool);
}

}  // namespace ascend::ASCEND_TARGET

#include "end_target.h"
