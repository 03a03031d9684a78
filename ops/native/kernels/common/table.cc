// This instruction set's kernels.
#include "kernels/common/target.h"

#define ASCEND_QUOTE(name) #name
#define ASCEND_NAME(name) ASCEND_QUOTE(name)

namespace ascend::ASCEND_TARGET {

extern const Strategies<BagJob> kBag;
extern const Strategies<BoxJob> kBox;
extern const Strategies<CopyJob> kCopy;
extern const Strategies<FillJob> kFill;
extern const Strategies<GatherJob> kGather;
extern const Strategies<MaskedWriteJob> kMaskedWrite;
extern const Strategies<OneHotJob> kOneHot;
extern const Strategies<PoolJob> kPool;
extern const Strategies<ReduceJob> kReduce;
extern const Strategies<RepeatJob> kRepeat;
extern const Strategies<SampleJob> kSample;
extern const Strategies<SelectJob> kSelect;
extern const Strategies<TopJob> kTop;
extern const TileLoops kTileLoops;
int64_t check_range(const RawIndices& indices, int64_t length, bool wrap_negative);
std::vector<int64_t> widened(const Tensor& index, int64_t wrap);
Ranks rank_flags(const char* flags, int64_t count, const Pool& pool);

extern const Kernels kKernels = {ASCEND_NAME(ASCEND_TARGET),
                                 kBag,
                                 kBox,
                                 kCopy,
                                 kFill,
                                 kGather,
                                 kMaskedWrite,
                                 kOneHot,
                                 kPool,
                                 kReduce,
                                 kRepeat,
                                 kSample,
                                 kSelect,
                                 kTop,
                                 kTileLoops,
                                 check_range,
                                 widened,
                                 rank_flags,
                                 copy_in_parallel};

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
