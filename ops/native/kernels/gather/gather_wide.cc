// GatherV2 on slices of a cache line or more, as a list of moves.
#include "kernels/common/target.h"
#include "kernels/gather/gather.h"
#include "kernels/common/moves.h"
#include "kernels/reduce/sorting.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr uint64_t kZeros[kPiece / sizeof(uint64_t)] = {};

ASCEND_INLINE void set_move(Move& move, const Axis axis, char* to, const char* table, uint64_t position) {
  move.to = to;
  if (ASCEND_LIKELY(position < axis.length)) {
    move.from = table + position * axis.slice_bytes, move.moving = -1;
  } else {
    move.from = reinterpret_cast<const char*>(kZeros), move.moving = 0;
  }
}

// Memory takes scattered writes of whole lines much faster than it serves scattered reads. So a table that is far
// larger than the cache, and of which much is picked, is read in its own order.
template <class Index>
void pick_in_table_order(const GatherJob& job, const Axis axis, int64_t rows, const Index* indices, const Pool& pool) {
  struct Pick {
    uint32_t position, number;
  };
  const int64_t picks = job.picks, bytes = job.slice_bytes;
  const std::unique_ptr<Pick[]> sorted(new Pick[picks]);
  const auto position = [=](int64_t at) { return std::min(position_of(indices[at], axis.wrap), axis.length); };
  sort_by_key(picks, job.length + 1, position, [&](int64_t at, uint32_t rank) {
    sorted[rank] = {static_cast<uint32_t>(position(at)), static_cast<uint32_t>(at)};
  });
  const MoveList<Move> list = [&](int64_t first, int64_t count, Move* moves) {
    for_rows(first, count, picks, [&](int64_t row, int64_t begin, int64_t end) {
      char* out = job.out + row * picks * bytes;
      const char* table = job.params + row * job.length * bytes;
      for (const Pick* each = &sorted[begin]; each < sorted.get() + end; ++each) {
        set_move(*moves++, axis, out + each->number * bytes, table, each->position);
      }
    });
  };
  move_slices(pool, job.out, rows * picks, bytes, Route::kStreamed, list);
}

// Beside such slices, a pass of its own over the indices costs next to nothing.
template <class Index>
bool pick_wide_slices(const GatherJob& job, int64_t rows, const Index* indices, const Pool& pool) {
  const Axis axis(job);
  const int64_t picks = job.picks, bytes = job.slice_bytes, row_bytes = job.length * bytes;
  const Extent reach = extent(job.indices);
  const bool in_range = reach.lowest >= -axis.wrap && reach.highest < job.length;
  const Route route = route_for(2 * rows * picks * bytes);
  const bool sortable =
      job.indices.count == picks && std::max(picks, job.length) <= kMaxSorted && picks >= job.length / 2;
  if (route == Route::kStreamed && sortable && (address_of(job.out) | bytes) % kLine == 0 && bytes >= 4 * kLine &&
      bytes <= kLookahead && worth_streaming(row_bytes)) {
    pick_in_table_order(job, axis, rows, indices, pool);
    return in_range;
  }
  const MoveList<Move> list = [&](int64_t first, int64_t count, Move* moves) {
    for_rows(first, count, picks, [&](int64_t row, int64_t begin, int64_t end) {
      const Index* own = indices + (job.indices.count > picks ? batch_offset(job.rows, row) : 0);
      const char* table = job.params + row * row_bytes;
      char* to = job.out + (row * picks + begin) * bytes;
      for (int64_t at = begin; at < end; ++at, to += axis.slice_bytes) {
        set_move(*moves++, axis, to, table, position_of(own[at], axis.wrap));
      }
    });
  };
  move_slices(pool, job.out, rows * picks, bytes, route, list);
  return in_range;
}

// Making a list of moves costs a few cycles a slice, and buys steady prefetching and writes past the cache.
bool worth_listing(const GatherJob& job, int64_t rows) {
  const int64_t bytes = job.slice_bytes;
  if (bytes < kPiece) return bytes >= kLine && worth_streaming(2 * rows * job.picks * bytes);
  return bytes > 2 * kPiece || rows * std::max(job.length, job.picks) * bytes > 3 * kCachedBytes;
}

}  // namespace

std::optional<bool> gather_by_list(const GatherJob& job, int64_t rows, const Pool& pool) {
  if (!worth_listing(job, rows)) return std::nullopt;
  return with_indices(job.indices, [&](auto* indices) { return pick_wide_slices(job, rows, indices, pool); });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
