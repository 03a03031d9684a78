// The kernel of EdgeMap and EdgeReduce.
//
//   for each block of edges, few enough for their scratch rows to stay in the first cache:
//     find each edge's row in each store
//     for each pass: ask for a part of the next block's rows, and run the pass on this block
#pragma once

#include "kernels/edge/passes.h"

namespace ascend {

// Where a store's rows are. Scratch has no `data`.
struct Place {
  float* data = nullptr;               // written only if it is the output
  int64_t bytes = 0;                   // of the whole tensor
  int64_t width = 0;                   // as in Store
  const int64_t* positions = nullptr;  // null: an edge's row has the edge's number
};

// There is at least one edge, and the output is not empty.
struct EdgeJob {
  const PassList& plan;
  std::vector<Place> places;  // one for each store
  int64_t count;
  int64_t targets = 0;  // for a reduction, the rows of its output, which is the last store
};

}  // namespace ascend
