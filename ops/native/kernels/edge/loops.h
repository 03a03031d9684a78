// A pass, ready to run on a block of edges. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// Where the rows of a block's edges start, in each store that a pass uses.
struct BlockRows {
  float *const *out, *const *left, *const *right;
  int64_t count;
};

// A pass as runs of `length` neighbouring elements.
struct Loop {
  explicit Loop(const Pass &pass);

  struct Run {
    int64_t out, left, right;  // offsets in a row
  };

  void (*run)(const Loop &, BlockRows);
  std::vector<Run> runs;
  int64_t length = 1;
  float slope;
};

}  // namespace ascend::ASCEND_TARGET
