// Writes an output that is a sequence of runs, each from its own source. Include after target.h.
//
// A run has `to`, `bytes` (at least kChunk) and `chunk(offset)`. `next(run)` gives the next one, or false.
#pragma once

namespace ascend::ASCEND_TARGET {

enum class Route {
  kCached,
  // For jobs that may or may not find their bytes in the cache: two halves at once, because one core keeps more reads
  // in flight on two distant streams. Streaming would be faster still, but costs the next node more than it saves.
  kPaired,
  kStreamed,
};

inline Route route_for(int64_t traffic, bool can_stream) {
  if (can_stream && worth_streaming(traffic)) return Route::kStreamed;
  return traffic >= streaming_threshold() / 8 ? Route::kPaired : Route::kCached;
}

template <class Run, class Next>
class RunWriter {
 public:
  explicit RunWriter(Next next) : next_(next) {}

  ASCEND_INLINE void write_all(bool streaming) {
    while (next_(run_)) write(0, run_.bytes, streaming);
  }

  // Writes a few lines. False once nothing is left.
  ASCEND_INLINE bool write_some() {
    constexpr int64_t kPiece = 4 * kLine;
    if (done_ == run_.bytes) {
      if (!next_(run_)) return false;
      done_ = 0;
    }
    const int64_t left = run_.bytes - done_, misalignment = address_of(run_.to + done_) % kLine;
    if (ASCEND_LIKELY(misalignment == 0 && (left == kPiece || left >= kPiece + kChunk))) {
      const Run run = run_;
      for (int64_t at = done_; at < done_ + kPiece; at += kChunk) store(run.to + at, run.chunk(at));
      done_ += kPiece;
    } else {
      const int64_t bytes = left < kPiece + kChunk ? left : 2 * kLine - misalignment;
      write(done_, bytes, false);
      done_ += bytes;
    }
    return true;
  }

 private:
  ASCEND_INLINE void write(int64_t first, int64_t bytes, bool streaming) {
    write_chunks(run_.to + first, bytes, streaming, [run = run_, first](int64_t at) { return run.chunk(first + at); });
  }

  Next next_;
  Run run_ = {};
  int64_t done_ = 0;
};

// `runs_of(begin, end)` makes the `next` for the items [begin, end).
template <class Run, class MakeNext>
ASCEND_INLINE void write_runs(int64_t begin, int64_t end, Route route, MakeNext runs_of) {
  using Writer = RunWriter<Run, decltype(runs_of(begin, end))>;
  if (route != Route::kPaired) return Writer(runs_of(begin, end)).write_all(route == Route::kStreamed);
  const int64_t middle = begin + (end - begin) / 2;
  Writer first(runs_of(begin, middle)), second(runs_of(middle, end));
  for (bool more = true; more;) {
    more = first.write_some();
    more |= second.write_some();
  }
}

// A copy; or, with `moving` 0, one chunk repeated.
struct CopiedRun {
  char* to;
  int64_t bytes;
  const char* from;
  int64_t moving;  // all ones, or 0

  ASCEND_INLINE Chunk chunk(int64_t at) const { return load(from + (at & moving)); }
};

}  // namespace ascend::ASCEND_TARGET
