// Writes equal slices end to end, each from a place of its own. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// Where a slice comes from: the bytes at `from`; or, with `moving` 0, the line at `from` repeated.
struct Move {
  static Move copy(const char* from) { return {from, -1}; }
  static Move fill(const void* line) { return {static_cast<const char*>(line), 0}; }

  ASCEND_INLINE const char* line(int64_t at) const { return from + (at & moving); }
  ASCEND_INLINE uintptr_t address(int64_t at) const { return address_of(from) + (at & moving); }

  const char* from;
  int64_t moving;  // all ones, or 0
};

// list(first, count, moves) writes the moves of `count` slices from slice `first` on.
using MoveList = std::function<void(int64_t first, int64_t count, Move* moves)>;

// Each slice has at least kLine bytes.
void move_slices(const Pool& pool, char* out, int64_t count, int64_t bytes, bool streaming, const MoveList& list);

}  // namespace ascend::ASCEND_TARGET
