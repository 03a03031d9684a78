// The kernels of MaskedSelect, MaskedFill and MaskedScatter. Include after target.h.
//
//   select:  for each row, for each true flag:  *out++ = data[row][flag]
//   write:   for each flag:                     out[flag] = flag is true ? its replacement : data[flag]
#pragma once

#include "kernels/common/flags.h"

namespace ascend::ASCEND_TARGET {

// How many true flags lie before any position, so that threads can start anywhere.
class Ranks {
 public:
  Ranks(const char* flags, int64_t count, const Pool& pool);

  int64_t total() const { return before_block_.back(); }
  int64_t before(const char* flags, int64_t position) const;

 private:
  static constexpr int64_t kBlock = 4096;
  std::vector<int64_t> before_block_;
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

extern const Strategies<SelectJob> kSelect;
extern const Strategies<MaskedWriteJob> kMaskedWrite;

}  // namespace ascend::ASCEND_TARGET
