// The kernels of MaskedSelect, MaskedFill and MaskedScatter.
//
//   select:  for each row, for each true flag:  *out++ = data[row][flag]
//   write:   for each flag:                     out[flag] = flag is true ? its replacement : data[flag]
#pragma once

#include "core/tensor.h"

namespace ascend {

// How many true flags lie before each block of flags, so that threads can start anywhere.
struct Ranks {
  static constexpr int64_t kBlock = 4096;

  int64_t total() const { return before_block.back(); }

  std::vector<int64_t> before_block;
};

// The output is not empty. Each row has `length` slices, and one flag for each.
struct SelectJob {
  const char* data;
  const char* flags;
  const Ranks& ranks;
  int64_t rows, length, slice_bytes;
  char* out;
};

// What takes the place of a slice whose flag is true.
enum class Replacing {
  kByElement,   // the element in `pattern`, repeated
  kBySlice,     // the one slice at `source`
  kByOwnSlice,  // the slice at the same place in `source`
  kInOrder,     // the next slice of `source`
};

// The output is not empty. It may be the data.
struct MaskedWriteJob {
  const char* data;
  const char* flags;
  int64_t length, slice_bytes;
  Replacing replacing;
  const char* source;
  uint64_t pattern;    // for kByElement
  const Ranks* ranks;  // for kInOrder
  char* out;
};

}  // namespace ascend
