// IndexFill and IndexCopy: a copy of the data in which some slices are replaced.
#include "kernels/common/target.h"
#include "kernels/common/bands.h"
#include "kernels/common/moves.h"

namespace ascend::ASCEND_TARGET {
namespace {

// From this size on, slices are moved one by one, from the data or from their replacement.
constexpr int64_t kWideSlice = 256;

// A replacement gives the bytes of row `row` that start with update number `update`.
struct Value {
  explicit Value(uint64_t pattern) { patterns.fill(pattern); }

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t, int64_t, int64_t bytes) const {
    if constexpr (Fixed > 0) {
      std::memcpy(to, patterns.data(), Fixed);
    } else {
      fill_bytes(to, patterns[0], bytes);
    }
  }
  ASCEND_INLINE void redirect(Move& move, int64_t, int64_t) const {
    move.from = reinterpret_cast<const char*>(patterns.data()), move.moving = 0;
  }

  alignas(kLine) std::array<uint64_t, kPiece / sizeof(uint64_t)> patterns;
};

struct Source {
  const char* data;
  int64_t count, slice_bytes;

  template <int Fixed>
  ASCEND_INLINE void write(char* to, int64_t row, int64_t update, int64_t bytes) const {
    copy_slice<Fixed>(to, data + (row * count + update) * (Fixed ? Fixed : slice_bytes), bytes);
  }
  ASCEND_INLINE void redirect(Move& move, int64_t row, int64_t update) const {
    move.from = data + (row * count + update) * slice_bytes;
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
  const int64_t bytes = job.inner * job.width;
  const std::vector<Update> updates = last_updates(job);
  const MoveList<Move> list = [&](int64_t first, int64_t count, Move* moves) {
    const Move whole = {job.out, job.data, -1};
    for (int64_t at = 0; at < count; ++at) moves[at] = whole.past((first + at) * bytes);
    for_rows(first, count, job.length, [&](int64_t row, int64_t begin, int64_t end) {
      const auto precedes = [](const Update& update, int64_t position) { return update.position < position; };
      for (auto update = std::lower_bound(updates.begin(), updates.end(), begin, precedes);
           update != updates.end() && update->position < end; ++update) {
        replacement.redirect(moves[update->position - begin], row, update->number);
      }
      moves += end - begin;
    });
  };
  const Route route = route_for(2 * job.outer * job.length * bytes);
  move_slices(pool, job.out, job.outer * job.length, bytes, route, list);
}

// Streams all the data, and then the updates in their own order: memory takes scattered writes of whole lines much
// faster than it serves scattered reads.
template <class Replacement>
void patch_wide_slices(const Scatter job, const Replacement& replacement, const Pool& pool) {
  const int64_t bytes = job.inner * job.width;
  std::vector<int64_t> last(job.length), counting;
  for (int64_t number = 0; number < job.count; ++number) last[job.positions[number]] = number;
  for (int64_t number = 0; number < job.count; ++number) {
    if (last[job.positions[number]] == number) counting.push_back(number);
  }
  const auto per_row = static_cast<int64_t>(counting.size());
  const MoveList<Move> list = [&](int64_t first, int64_t count, Move* moves) {
    for_rows(first, count, per_row, [&](int64_t row, int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at, ++moves) {
        *moves = {job.out + (row * job.length + job.positions[counting[at]]) * bytes, nullptr, -1};
        replacement.redirect(*moves, row, counting[at]);
      }
    });
  };
  copy_in_parallel(pool, job.out, job.data, job.outer * job.length * bytes, Route::kStreamed);
  move_slices(pool, job.out, job.outer * per_row, bytes, Route::kStreamed, list);
}

// Applies the updates to the rows [begin, end), which start at `rows`.
template <int Fixed, class Replacement>
void write_updates(const Scatter job, const Replacement& given, bool one_run, char* rows, int64_t begin, int64_t end) {
  const Replacement replacement = given;  // so that no store can seem to change it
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
void overwrite(const Scatter& job, const Replacement& replacement, const Pool& pool) {
  const int64_t bytes = job.inner * job.width, row_bytes = job.length * bytes;
  const bool in_place = job.out == job.data;
  const Route route = route_for(2 * job.outer * row_bytes);
  if (!in_place && bytes >= kWideSlice) {
    // One long copy is so much faster than many short ones that it pays to write a few slices twice.
    const bool few = bytes < 4 * kWideSlice && job.count <= job.length / 4;
    const bool whole_lines = (address_of(job.out) | bytes) % kLine == 0;
    const bool far_past_cache = worth_streaming(job.outer * row_bytes / 4) && bytes <= kLookahead;
    if (far_past_cache && whole_lines && job.count <= job.length / 3) return patch_wide_slices(job, replacement, pool);
    if (!few || route == Route::kStreamed) return merge_wide_slices(job, replacement, pool);
  }

  const bool one_run = job.count > 1 && consecutive(job.positions, job.count);
  const auto write = with_fixed_size(bytes, [](auto fixed) { return &write_updates<fixed(), Replacement>; });
  // Few, long rows are copied by all threads first; otherwise a row is updated while it is still in the cache.
  if (in_place || (2 * row_bytes > kBytesForThreads && job.outer < 4)) {
    if (!in_place) copy_in_parallel(pool, job.out, job.data, job.outer * row_bytes, kept_in_cache(route));
    return for_ranges(pool, job.outer, job.count * (bytes + 8), [&](int64_t begin, int64_t end) {
      write(job, replacement, one_run, job.out + begin * row_bytes, begin, end);
    });
  }
  const int64_t cost = 2 * row_bytes + 8 * job.count;
  const int64_t pairs =
      route == Route::kCached || (route == Route::kStreamed && row_bytes <= kTile) ? 0 : job.outer / 2;
  for_ranges(pool, pairs, 2 * cost, [&](int64_t begin, int64_t end) {
    const int64_t step = std::max<int64_t>(1, 2 * kTile / row_bytes), gap = pairs * row_bytes;
    for (int64_t first = begin; first < end; first += step) {
      const int64_t last = std::min(end, first + step), offset = first * row_bytes;
      copy_two_runs(job.out + offset, job.data + offset, (last - first) * row_bytes, gap, Route::kPaired);
      write(job, replacement, one_run, job.out + offset, first, last);
      write(job, replacement, one_run, job.out + offset + gap, pairs + first, pairs + last);
    }
  });
  for_ranges(pool, job.outer - 2 * pairs, cost, [&](int64_t begin, int64_t end) {
    for_tiles(job.out, 2 * pairs + begin, 2 * pairs + end, row_bytes, route == Route::kStreamed,
              [&](char* tile, int64_t first, int64_t last) {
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

  const int64_t block_bytes = rows * row_bytes;
  const MoveList<MaskedMove> list = [&](int64_t first, int64_t count, MaskedMove* moves) {
    for (int64_t at = 0, offset = first * block_bytes; at < count; ++at, offset += block_bytes) {
      moves[at] = {job.out + offset, job.data + offset, mask.data(), pattern};
    }
  };
  const Route route = in_place ? kept_in_cache(route_for(total)) : route_for(2 * total);
  move_slices(pool, job.out, job.outer / rows, block_bytes, route, list);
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
  const auto copy_columns = [&](Column* targets, const Column* sources) {
    const int64_t *positions = job.positions, count = job.count;
    for (int64_t at = 0; at < count; ++at) targets[positions[at]].assign(sources[at]);
  };
  const bool one_run = consecutive(job.positions, job.count);
  if (!one_run && scattered_in_bands(job, {source, job.count, 1, copy_columns}, pool)) return;
  overwrite(job, Source{source, job.count, job.inner * job.width}, pool);
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
