// The instructions that a stage runs on each tile.
#pragma once

#include "fusion/stages.h"

namespace ascend::fusion {

// An instruction finds its memory by these numbers. The stage's windows follow.
enum Base { kScratchBase, kConstantsBase, kFirstWindow };

struct Instruction {
  // Where a stream starts, in bytes from a base. By default its positions are the first constant, which is 0.
  struct Start {
    int base = kConstantsBase, position_base = kConstantsBase;
    int64_t offset = 0, position_offset = 0;
  };
  // A loop around the block. Steps are in bytes, and those of positions in elements.
  struct Outer {
    int64_t count, steps[4], position_steps[4];
  };
  // Which count is proportional to the items of the tile, of which the last tile may have fewer. From 0 on: an Outer.
  enum : int { kNoCount = -3, kLength, kRows };

  TileLoop loop = nullptr;  // null for one of the host's kernels, which takes `type` and dense streams
  int stream_count = 0, item_count = kNoCount;
  int64_t per_item = 0;
  Start starts[4];
  Block block = {};
  std::vector<Outer> outers;
  const HostKernel* kernel = nullptr;
  Type type = Type::kAbsent;
  bool is_a_sum = false, may_fail = false;
};

struct Code {
  std::vector<Instruction> instructions;
  size_t first_scatter = 0;  // the scatters come last
  std::vector<int64_t> constants = {0};
  int64_t scratch_bytes = 0;
  int64_t bytes_per_tile = 0;  // the work, as bytes that could be moved in the same time
};

Code code_for(const Region& region, const Stage& stage);

}  // namespace ascend::fusion
