// The kernel of EmbeddingBag.
//
//   for each bag, for each column:
//     out[bag][column] = pool(table[indices[at]][column] * weights[at] for at in bag, in order)
#pragma once

#include "kernels/common/index_arguments.h"

namespace ascend {

enum class Pooling { kSum, kMean, kMax };

// Positions in the indices.
struct Bag {
  int64_t begin, end;
};

// The output is not empty. An index in a bag that is outside [-rows, rows) goes to `strays`.
struct BagJob {
  int64_t row_bytes() const { return columns * width_of(type); }

  Type type;
  Pooling pooling;
  const char* table;
  int64_t rows, columns;
  const int64_t* indices;
  int64_t index_count;
  const char* weights;  // null: none
  const std::vector<Bag>& bags;
  bool padded;  // the bags are the rows of the indices
  char* out;
  Strays& strays;
};

}  // namespace ascend
