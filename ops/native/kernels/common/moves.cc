// The processor cannot guess where the next slices start. So for each line that is copied, one line further on is asked
// for: a steady flow keeps more reads in flight than a burst for each slice does.
#include "kernels/common/target.h"
#include "kernels/common/moves.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kBatch = 256;  // moves that are listed at once

// The moves of a batch, and of the slices after it that are asked for meanwhile.
template <class AnyMove>
struct Batch {
  // Past the last of all `total` slices, that one repeats.
  void fill(const MoveList<AnyMove>& list, int64_t first, int64_t count, int64_t total) {
    const int64_t listed = std::min(count, total - first);
    list(first, listed, moves);
    std::fill(moves + listed, moves + count, moves[listed - 1]);
  }

  AnyMove moves[kBatch + kLookahead / kLine];
};

constexpr int64_t kPairedLookahead = 1024;

inline int64_t slices_in(int64_t lookahead, int64_t bytes) { return (lookahead + bytes - 1) / bytes; }

// Slices that are aligned whole pieces, and short enough to look ahead to others; aligned whole lines; or neither.
enum class Fit { kPieces, kLines, kNone };

// One slice of at least a line, on its way.
template <bool kStreaming, Fit kFit, class AnyMove>
class Transfer {
 public:
  // `later` is the slice to ask for meanwhile. A long slice looks ahead in itself until its last `lookahead` bytes.
  ASCEND_INLINE Transfer(const AnyMove& move, const AnyMove& later, int64_t bytes, int64_t lookahead)
      : move_(move), later_(address_of(later.from)), later_moving_(later.moving), bytes_(bytes), lookahead_(lookahead) {
    if (realigns(bytes)) {
      // Stores that straddle two lines are slow, so all but the first and last are aligned.
      prefetch(later_);
      write<false>(move, 0);
      done_ = (0 - address_of(move.to)) % kLine;
    }
  }

  // Whole pieces that any slice of this size has.
  static ASCEND_INLINE int64_t pieces(int64_t bytes) { return (realigns(bytes) ? bytes - kLine : bytes) / kPiece; }

  ASCEND_INLINE void write_piece() {
    const AnyMove piece = move_.past(done_);
    const uintptr_t wanted = ahead();
    if constexpr (kStreaming) {
      // These stores linger, and would hold up loads that came between them.
      Chunk chunks[kPiece / kChunk];
#pragma GCC unroll 8
      for (int64_t at = 0; at < kPiece / kChunk; ++at) chunks[at] = piece.chunk(at * kChunk);
#pragma GCC unroll 4
      for (int64_t at = 0; at < kPiece; at += kLine) {
        prefetch(wanted + at), write_line<true>(piece.to + at, chunks[at / kChunk], chunks[at / kChunk + 1]);
      }
    } else if constexpr (kFit == Fit::kPieces) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < kPiece; at += kLine) prefetch(wanted + at), write<kStreaming>(piece, at);
    } else {
      // The processor's own prefetcher follows long runs better when one instruction meets every line.
#pragma GCC unroll 1
      for (int64_t at = 0; at < kPiece; at += kLine) prefetch(wanted + at), write<kStreaming>(piece, at);
    }
    done_ += kPiece;
  }

  ASCEND_INLINE void finish() {
    for (; kFit != Fit::kPieces && done_ + kLine <= bytes_; done_ += kLine) {
      prefetch(ahead()), write<kStreaming>(move_.past(done_), 0);
    }
    if (kFit == Fit::kNone && done_ < bytes_) prefetch(ahead()), write<false>(move_.past(bytes_ - kLine), 0);
    if (is_short()) prefetch(later_ + ((bytes_ - 1) & later_moving_));  // an unaligned source has one line more
  }

 private:
  static ASCEND_INLINE bool realigns(int64_t bytes) { return kFit == Fit::kNone && (kStreaming || bytes > 2 * kPiece); }

  template <bool kPastCache>
  static ASCEND_INLINE void write(const AnyMove& move, int64_t at) {
    write_line<kPastCache>(move.to + at, move.chunk(at), move.chunk(at + kChunk));
  }

  ASCEND_INLINE bool is_short() const { return kFit == Fit::kPieces || bytes_ <= 2 * lookahead_; }

  ASCEND_INLINE uintptr_t ahead() const {
    if (is_short()) return later_ + (done_ & later_moving_);
    const int64_t at = done_ + lookahead_;
    return at < bytes_ ? address_of(move_.from) + (at & move_.moving) : later_ + ((at - bytes_) & later_moving_);
  }

  const AnyMove move_;
  const uintptr_t later_;
  const int64_t later_moving_, bytes_, lookahead_;
  int64_t done_ = 0;
};

template <class AnyMove>
struct Slices {
  const MoveList<AnyMove>& list;
  int64_t count, bytes;
};

template <class Slice, class AnyMove>
void transfer_singly(const Slices<AnyMove> all, int64_t begin, int64_t end) {
  const int64_t bytes = all.bytes, pieces = Slice::pieces(bytes), lead = slices_in(kLookahead, bytes);
  Batch<AnyMove> batch;
  for (int64_t next = begin; next < end; next += kBatch) {
    const int64_t count = std::min(kBatch, end - next);
    batch.fill(all.list, next, count + lead, all.count);
    for (const AnyMove* move = batch.moves; move < batch.moves + count; ++move) {
      Slice slice(*move, move[lead], bytes, kLookahead);
      for (int64_t piece = 0; piece < pieces; ++piece) slice.write_piece();
      slice.finish();
    }
  }
}

// The slices [begin, end), and as many that come `gap` slices later.
template <class Slice, class AnyMove>
void transfer_in_pairs(const Slices<AnyMove> all, int64_t begin, int64_t end, int64_t gap) {
  const int64_t bytes = all.bytes, pieces = Slice::pieces(bytes), lead = slices_in(kPairedLookahead, bytes);
  Batch<AnyMove> lower, upper;
  for (int64_t next = begin; next < end; next += kBatch) {
    const int64_t count = std::min(kBatch, end - next);
    lower.fill(all.list, next, count + lead, all.count);
    upper.fill(all.list, gap + next, count + lead, all.count);
    for (int64_t at = 0; at < count; ++at) {
      Slice first(lower.moves[at], lower.moves[at + lead], bytes, kPairedLookahead);
      Slice second(upper.moves[at], upper.moves[at + lead], bytes, kPairedLookahead);
      for (int64_t piece = 0; piece < pieces; ++piece) first.write_piece(), second.write_piece();
      first.finish(), second.finish();
    }
  }
}

template <bool kStreaming, Fit kFit, class AnyMove>
void transfer(const Pool& pool, const Slices<AnyMove>& all, bool paired) {
  using Slice = Transfer<kStreaming, kFit, AnyMove>;
  for_ranges(pool, all.count, 2 * all.bytes, [&](int64_t begin, int64_t end) {
    const int64_t pairs = !kStreaming && paired ? (end - begin) / 2 : 0;
    if constexpr (!kStreaming) transfer_in_pairs<Slice>(all, begin, begin + pairs, pairs);
    transfer_singly<Slice>(all, begin + 2 * pairs, end);
  });
}

// Writes short slices past the cache, which only whole lines may: the line where two meet is put together first.
template <class AnyMove>
void stream_adjoining(const Slices<AnyMove> all, int64_t begin, int64_t end) {
  const int64_t bytes = all.bytes;
  alignas(kLine) char seam[2 * kLine];  // the end of the last slice, then the start of this one
  char* written = nullptr;
  Batch<AnyMove> batch;
  for (int64_t next = begin, lead = slices_in(kLookahead, bytes); next < end; next += kBatch) {
    const int64_t count = std::min(kBatch, end - next);
    batch.fill(all.list, next, count + lead, all.count);
    for (int64_t slice = 0; slice < count; ++slice) {
      const AnyMove move = batch.moves[slice], later = batch.moves[slice + lead];
      const int64_t head = (0 - address_of(move.to)) % kLine;
      if (head > 0) {
        write_line<false>(seam + kLine, move.chunk(0), move.chunk(kChunk));
        if (written) write_line<true>(move.to + head - kLine, load(seam + head), load(seam + head + kChunk));
        if (!written) std::memcpy(move.to, seam + kLine, head);
      }
      prefetch(address_of(later.from));
      for (int64_t at = head; at + kLine <= bytes; at += kLine) {
        const AnyMove line = move.past(at);
        prefetch(address_of(later.from) + ((at - head + kLine) & later.moving));
        write_line<true>(line.to, line.chunk(0), line.chunk(kChunk));
      }
      prefetch(address_of(later.from) + ((bytes - 1) & later.moving));
      const AnyMove last = move.past(bytes - kLine);
      write_line<false>(seam, last.chunk(0), last.chunk(kChunk));
      written = move.to + bytes;
    }
  }
  const int64_t tail = address_of(written) % kLine;
  if (tail > 0) std::memcpy(written - tail, seam + kLine - tail, tail);
}

template <class AnyMove>
void move_any(const Pool& pool, const char* out, const Slices<AnyMove>& all, Route route) {
  const bool lines = (address_of(out) | all.bytes) % kLine == 0, paired = route == Route::kPaired;
  const bool pieces = lines && all.bytes % kPiece == 0 && all.bytes <= (paired ? 2 * kPairedLookahead : 2 * kLookahead);
  if constexpr (kCanStream) {
    if (route == Route::kStreamed) {
      if (pieces) return transfer<true, Fit::kPieces>(pool, all, paired);
      if (lines) return transfer<true, Fit::kLines>(pool, all, paired);
      if (all.bytes >= kTile) return transfer<true, Fit::kNone>(pool, all, paired);
      if (all.bytes >= 2 * kLine) {
        return for_ranges(pool, all.count, 2 * all.bytes,
                          [&](int64_t begin, int64_t end) { stream_adjoining(all, begin, end); });
      }
    }
  }
  if (pieces) return transfer<false, Fit::kPieces>(pool, all, paired);
  if (lines) return transfer<false, Fit::kLines>(pool, all, paired);
  transfer<false, Fit::kNone>(pool, all, paired);
}

template <bool kStreaming>
void copy_two(char* to, const char* from, int64_t bytes, int64_t gap) {
  using Run = Transfer<kStreaming, Fit::kNone, Move>;
  const Move lower = {to, from, -1}, upper = lower.past(gap);
  Run first(lower, lower.past(bytes), bytes, kPairedLookahead),
      second(upper, upper.past(bytes), bytes, kPairedLookahead);
  for (int64_t piece = Run::pieces(bytes); piece > 0; --piece) first.write_piece(), second.write_piece();
  first.finish(), second.finish();
}

}  // namespace

void move_slices(const Pool& pool, const char* out, int64_t count, int64_t bytes, Route route,
                 const MoveList<Move>& list) {
  move_any<Move>(pool, out, {list, count, bytes}, route);
}

void move_slices(const Pool& pool, const char* out, int64_t count, int64_t bytes, Route route,
                 const MoveList<MaskedMove>& list) {
  move_any<MaskedMove>(pool, out, {list, count, bytes}, route);
}

void copy_two_runs(char* to, const char* from, int64_t bytes, int64_t gap, Route route) {
  if (route == Route::kCached || bytes < kTile) {
    copy_bytes(to, from, bytes);
    return copy_bytes(to + gap, from + gap, bytes);
  }
  (route == Route::kStreamed ? copy_two<true> : copy_two<false>)(to, from, bytes, gap);
}

void copy_in_parallel(const Pool& pool, char* to, const char* from, int64_t bytes, Route route) {
  // A load waits for any recent store with the same offset in its page, so the halves start half a page apart.
  constexpr int64_t kPage = 4096;
  const int64_t half = bytes < kPage ? 0 : (bytes - kPage) / (2 * kPage) * kPage + kPage / 2;
  for_ranges(pool, half, 4,
             [&](int64_t begin, int64_t end) { copy_two_runs(to + begin, from + begin, end - begin, half, route); });
  copy_bytes(to + 2 * half, from + 2 * half, bytes - 2 * half);
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
