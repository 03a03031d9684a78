// Cuts a region into stages, and each stage into tiles.
//
// A stage has loops. Each loop runs along one axis of every value that the stage computes. With the loops taken out,
// what is left of a value is its row, and the stage's steps work on rows as the program's did on whole tensors. A tile
// is the rows of some consecutive items of the last loop.
//
// Most regions are one stage. A value gets a stage of its own, and lies in memory whole, if it would otherwise be
// computed once for each step of a loop, or if a scatter must have ended before it is read.
#pragma once

#include "fusion/layout.h"

namespace ascend::fusion {

// The memory that a run needs. A Layout of a whole tensor has its place in the list as `store`.
struct Memory {
  enum Kind { kOperand, kResult, kConstant, kTemporary } kind;
  int64_t number;  // the operand's or result's place, the constant's bits, or the bytes
};

// The part of a whole tensor that a tile reads or writes.
struct Window {
  Layout layout;
  Type type;
  Dims row;
  Dims loop_strides = {};
};

struct Member {
  Id id;
  Dims row;
  // For each link, the source's place among the members. A source that lies in memory has the ~place of its window.
  std::vector<int> sources = {};
  int home = -1;  // the window that it must be written to
};

struct Stage {
  std::vector<Member> members;  // in the region's order
  std::vector<Window> windows;
  Dims loops;
  int64_t items_per_tile = 1;
  bool is_ordered = false;  // different tiles may update the same element
};

struct Staging {
  std::vector<Stage> stages;  // in the order in which they must run
  std::vector<Memory> memories;
};

Staging staged(const Region& region);

}  // namespace ascend::fusion
