// The loops in which one instruction visits its tiles.
#pragma once

#include "fusion/assembler.h"

namespace ascend::fusion {

// The written tile first. All have the same sizes.
using Streams = Short<const Tile*>;

// The axes in their order, but for the inner one, which comes last. Neighbours that step evenly together are one loop.
class Nest {
 public:
  // With `keeps_inner`, the innermost loop is that axis alone, even if it has size 1.
  Nest(const Streams& streams, int inner, bool keeps_inner = false);

  int64_t length() const { return counts_[0]; }
  int64_t runs() const { return elements(counts_, 1); }
  // The loop along which the stream is dense, beside the innermost. 0 if there is none.
  int dense_loop_of(const Tile& tile) const;

  // `rows` is the loop that the block takes besides the innermost. 0 chooses the longest.
  Instruction instruction(TileLoop loop, int rows = 0) const;
  Instruction in_order(TileLoop loop) const { return instruction(loop, counts_.size() > 1); }

 private:
  const Streams streams_;
  Dims counts_;  // from the innermost on
  Axes axes_;    // the axis whose strides each loop has
  int item_loop_ = -1;
};

}  // namespace ascend::fusion
