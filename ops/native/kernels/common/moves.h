// Writes equal slices that each come from a place of their own. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

constexpr int64_t kPiece = 4 * kLine;

// A copy; or, with `moving` 0, the kPiece bytes at `from` repeated.
struct Move {
  char* to;
  const char* from;
  int64_t moving;  // all ones, or 0

  ASCEND_INLINE Move past(int64_t bytes) const { return {to + bytes, from + (bytes & moving), moving}; }
  ASCEND_INLINE Chunk chunk(int64_t at) const { return load(from + at); }  // within a piece
};

// A copy in which `pattern` takes the place of the bytes that `mask` marks.
struct MaskedMove {
  char* to;
  const char *from, *mask;
  uint64_t pattern;
  static constexpr int64_t moving = -1;

  ASCEND_INLINE MaskedMove past(int64_t bytes) const { return {to + bytes, from + bytes, mask + bytes, pattern}; }
  ASCEND_INLINE Chunk chunk(int64_t at) const { return select(load(mask + at), repeat(pattern), load(from + at)); }
};

enum class Route {
  kCached,
  // For jobs that may not find their bytes in the cache: two halves at once, because one core keeps more reads in
  // flight on two distant streams. Streaming would be faster still, but costs the next node more than it saves.
  kPaired,
  kStreamed,
};

// `traffic` is the bytes read and written.
inline Route route_for(int64_t traffic) {
  if (worth_streaming(traffic)) return Route::kStreamed;
  return traffic >= streaming_threshold() / 8 ? Route::kPaired : Route::kCached;
}

// list(first, count, moves) writes the moves of `count` slices from slice `first` on.
template <class AnyMove>
using MoveList = std::function<void(int64_t first, int64_t count, AnyMove* moves)>;

// Writes `count` slices, each at least a line long. They lie end to end from `out`, or in any order if they are whole
// lines.
void move_slices(const Pool& pool, const char* out, int64_t count, int64_t bytes, Route route,
                 const MoveList<Move>& list);
void move_slices(const Pool& pool, const char* out, int64_t count, int64_t bytes, Route route,
                 const MoveList<MaskedMove>& list);

// Copies two runs at once, the second of them `gap` bytes after the first.
void copy_two_runs(char* to, const char* from, int64_t bytes, int64_t gap, Route route);

void copy_in_parallel(const Pool& pool, char* to, const char* from, int64_t bytes, Route route);

// A copy within a task.
inline void copy_by_route(char* to, const char* from, int64_t bytes, Route route) {
  if (route == Route::kCached || bytes < 2 * kTile) return copy_bytes(to, from, bytes, route == Route::kStreamed);
  copy_in_parallel(Pool(), to, from, bytes, route);
}

// The route for a copy that is about to be read or written again.
inline Route kept_in_cache(Route route) { return route == Route::kStreamed ? Route::kPaired : route; }

}  // namespace ascend::ASCEND_TARGET
