// Everything that is compiled once per instruction set, as the operators see it.
#pragma once

#include "core/strategy.h"
#include "kernels/bag/bag.h"
#include "kernels/box/box.h"
#include "kernels/gather/gather.h"
#include "kernels/mask/mask.h"
#include "kernels/one_hot/one_hot.h"
#include "kernels/reduce/reduce.h"
#include "kernels/repeat/repeat.h"
#include "kernels/sample/sample.h"
#include "kernels/tile/tile.h"
#include "kernels/top/top.h"
#include "kernels/write/write.h"

namespace ascend {

struct Kernels {
  const char* instruction_set;

  const Strategies<BagJob>& bag;
  const Strategies<BoxJob>& box;
  const Strategies<CopyJob>& copy;
  const Strategies<FillJob>& fill;
  const Strategies<GatherJob>& gather;
  const Strategies<MaskedWriteJob>& masked_write;
  const Strategies<OneHotJob>& one_hot;
  const Strategies<PoolJob>& pool;
  const Strategies<ReduceJob>& reduce;
  const Strategies<RepeatJob>& repeat;
  const Strategies<SampleJob>& sample;
  const Strategies<SelectJob>& select;
  const Strategies<TopJob>& top;
  const TileLoops& tile;

  // Throws unless every index is in range. Returns the lowest if it is negative, else 0.
  int64_t (*check_range)(const RawIndices& indices, int64_t length, bool wrap_negative);
  // Indices of any integer type as int64, with `wrap` added to the negative ones.
  std::vector<int64_t> (*widened)(const Tensor& index, int64_t wrap);
  Ranks (*rank_flags)(const char* flags, int64_t count, const Pool& pool);
  void (*copy_in_parallel)(const Pool& pool, char* to, const char* from, int64_t bytes);
};

// The best for this processor, or those that ASCEND_ONNX_ISA names.
const Kernels& kernels();

// A job that reads and writes this many bytes would overrun the cache, so its output is written past it.
int64_t streaming_threshold();

}  // namespace ascend
