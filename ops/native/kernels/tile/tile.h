// The loops of the fusion engine. Each takes one step on a block of rows, and knows nothing of shapes or programs.
#pragma once

#include "core/tensor.h"

namespace ascend {

enum class Operation {
  // These read one stream.
  kCopy,
  kCast,
  kPositions,  // checks indices into an axis of `length`, and gives them as int64 from 0 on
  kNeg,
  kAbs,
  kFloor,
  kCeil,
  // These read two.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kAtLeast,    // b > a ? b : a
  kAtMost,     // b < a ? b : a
  kMax,        // the same two, but a NaN on either side wins
  kMin,        //
  kLeakyRelu,  // a >= 0 ? a : a * b
  kAnd,
  kOr,
  kXor,
  kEqual,
  kLess,
  kLessOrEqual,
  // This reads three: the first, which must move along the row, chooses between the others.
  kSelect,
};

// How an update changes what is there already.
enum class Update { kAssign, kAdd, kMul, kMax, kMin, kCount };

// Element i of row r lies at data + r * row_step + i * step + scale * positions[r * position_row_step + i *
// position_step].
struct Stream {
  char* data;
  const int64_t* positions;  // points to a zero if there are none
  int64_t row_step, step, scale, position_row_step, position_step;
};

// The first stream is written.
struct Block {
  int64_t rows, length;
  int64_t axis_length;  // for kPositions
  Stream streams[4];
};

using TileLoop = void (*)(const Block&);

// Each gives null for a type that it lacks.
struct TileLoops {
  // `type` is that of the last stream. Bit k of `fixed` says that input k repeats one element along a row. Every other
  // stream must be dense along a row, except in kCopy, which takes any steps.
  TileLoop (*map)(Operation operation, Type type, Type result, unsigned fixed);
  // Takes any steps, and goes in order. The updates have no positions along a row.
  TileLoop (*update)(Update update, Type type);
  // The sum of each dense row of floats, in the order that docs/fusion.md gives.
  TileLoop sum_in_lanes;
};

}  // namespace ascend
