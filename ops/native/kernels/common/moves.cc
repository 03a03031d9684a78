// The processor cannot guess where the next slices start. So for each line that is copied, one line further on is asked
// for: a steady flow keeps more reads in flight than a burst for each slice does.
#include "kernels/common/target.h"
#include "kernels/common/moves.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kListedMoves = 256;  // moves that are listed at once

template <bool kStreaming>
ASCEND_INLINE void copy_line(char* to, const char* from) {
  write_line<kStreaming>(to, load(from), load(from + kChunk));
}

// Copies the lines of a slice that start in [at, end), and asks for as many of `later` from `later_at` on.
template <bool kStreaming>
ASCEND_INLINE int64_t copy_lines(char* to, Move move, int64_t at, int64_t end, Move later, int64_t later_at) {
  for (; at < end; at += kLine, later_at += kLine) {
    prefetch(later.address(later_at));
    if constexpr (!kStreaming) prefetch(address_of(to) + at + kLookahead);  // a line is read before it is written
    copy_line<kStreaming>(to + at, move.line(at));
  }
  return at;
}

// Only whole, aligned lines are written, since no others may go past the cache. The line in which two slices meet is
// put together first.
template <bool kStreaming>
void move_range(char* out, int64_t begin, int64_t end, int64_t bytes, const MoveList& list) {
  // A slice looks ahead to the one `lead` later. A long one looks ahead in itself, up to `turn`.
  const int64_t lead = (kLookahead + bytes - 1) / bytes, turn = std::max<int64_t>(0, bytes - kLookahead);
  Move moves[kListedMoves + kLookahead / kLine];
  alignas(kLine) char seam[2 * kLine];  // the end of the last slice, then the start of this one
  char* to = out + begin * bytes;
  for (int64_t first = begin; first < end; first += kListedMoves) {
    const int64_t listed = std::min(kListedMoves + lead, end - first);
    list(first, listed, moves);
    std::fill(moves + listed, moves + std::min(kListedMoves, listed) + lead, moves[listed - 1]);
    for (int64_t slice = 0; slice < std::min(kListedMoves, listed); ++slice, to += bytes) {
      const Move move = moves[slice], later = moves[slice + lead];
      int64_t at = (0 - address_of(to)) % kLine;
      if (at > 0 && first + slice == begin) {
        std::memcpy(to, move.from, at);
      } else if (at > 0) {
        copy_line<false>(seam + kLine, move.from);
        copy_line<kStreaming>(to + at - kLine, seam + at);
      }
      at = copy_lines<kStreaming>(to, move, at, turn, move, kLookahead);
      at = copy_lines<kStreaming>(to, move, at, bytes - kLine + 1, later, 0);
      prefetch(later.address(std::min(bytes, kLookahead) - 1));  // an unaligned source has one line more
      if (at < bytes) copy_line<false>(seam, move.line(bytes - kLine));
    }
  }
  const int64_t tail = address_of(to) % kLine;
  std::memcpy(to - tail, seam + kLine - tail, tail);
}

}  // namespace

void move_slices(const Pool& pool, char* out, int64_t count, int64_t bytes, bool streaming, const MoveList& list) {
  for_ranges(pool, count, 2 * bytes, [&](int64_t begin, int64_t end) {
    (streaming ? move_range<true> : move_range<false>)(out, begin, end, bytes, list);
  });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
