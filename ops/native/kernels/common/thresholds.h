// Every size at which a kernel changes its way. None of them changes a result.
// `python benchmarks/operators.py strategies` shows what the choices gain on the machine at hand.
#pragma once

#include <cstdint>

namespace ascend::tuning {

constexpr int64_t kKilobyte = 1 << 10, kMegabyte = 1 << 20;

// Caches, in bytes.
constexpr int64_t kTile = 8 * kKilobyte;         // stays in the first level
constexpr int64_t kCached = 512 * kKilobyte;     // stays in the second level, and needs no prefetching
constexpr int64_t kNearby = 2 * kMegabyte;       // a table of this size is read in time without prefetching
constexpr int64_t kLookahead = 3 * kKilobyte;    // is prefetched but not yet used
constexpr int64_t kLibraryCopy = 4 * kKilobyte;  // from here on the C library's copy wins
// A job streams from three quarters of the third level on, within these. A server's is shared by many cores.
// The next node then reads the output from memory, so only part of the gain reaches a whole model.
constexpr int64_t kLeastStreamedBytes = 8 * kMegabyte, kMostCachedBytes = 24 * kMegabyte;

// Threads.
constexpr int64_t kBytesForThreads = 2560 * kKilobyte;  // pays for waking one
constexpr int64_t kBytesPerTask = 512 * kKilobyte;      // pays for handing a task over
constexpr int64_t kMaxTasks = 128;
constexpr int64_t kRowsForThreads = 4;  // with fewer, the threads share each row

// OneHot.
constexpr int64_t kComparedIndices = 64;  // from this many in a row on, comparing vectors beats setting elements
constexpr int64_t kComparedBytes = 32 * kKilobyte;  // of one class, streamed in one run
constexpr int64_t kSparseHitBytes = 256;  // with this much between hits, clearing them beats filling a tile again

// GatherV2.
constexpr int64_t kDenseRowBytes = 64 * kKilobyte;  // up to here, a row that is read densely is prefetched whole
constexpr int64_t kBandedGatherSlice = 2;           // wider slices are picked as fast from where they lie
constexpr int64_t kBandedGatherPicks = 512;         // in all rows together

// Bands.
constexpr int64_t kBandBytes = kCached / 2;  // all columns of one band
constexpr int64_t kBandedScatterRows = 4;

// IndexFill and IndexCopy. The first also serves masks and boxes.
constexpr int64_t kWideSlice = 256;                  // bytes from which slices are moved one by one...
constexpr int64_t kVeryWideSlice = 1024;             // ...but below this, only if more are replaced...
constexpr int64_t kFewUpdatesPer = 4;                // ...than one in this many
constexpr int64_t kMaskedRowBytes = 64 * kKilobyte;  // the longest row that gets a mask
constexpr int64_t kMaskedRows = 8;                   // pay for making it
constexpr int64_t kMaskedBytesPerUpdate = 512;       // at most, on average
constexpr int64_t kMaskedBytesPerUpdateInPlace = 32;

// IndexReduce and GatherReduce.
constexpr int64_t kSortedRowBytes = 32 * kKilobyte;    // a shorter row stays cached, in whatever order it is updated
constexpr int64_t kSortedSliceBytes = 64 * kKilobyte;  // a longer slice is a stream of its own
constexpr int64_t kFlowingBytes = 4 * kMegabyte;       // a source past this, into targets within it, is read in order
constexpr int64_t kSortedRunEdges = 65536;             // pay for a task of their own in the sort...
constexpr int64_t kSortedRunEdgesPerTarget = 4;        // ...and for its table of targets
constexpr int64_t kSharedSliceBytes = 32;              // pays for every thread scanning for its edges

// The fusion engine. A tile's widest value has about...
constexpr int64_t kTileElements = 2048, kMostTileElements = 65536;
constexpr int64_t kElementsPerStep = 512;   // ...but more, until an average step has this many...
constexpr int64_t kElementsPerLines = 32;   // ...and until it covers this many neighbours in a transposed tensor
constexpr int64_t kMostOrderedTasks = 4;    // more would only wait for their turn to scatter
constexpr int64_t kHostMapElements = 4096;  // onnxruntime starts no threads for these...
constexpr int64_t kHostSumElements = 2048;  // ...nor for a sum of these

// IndexMatMul. The costs are in bytes that could be moved in the same time.
constexpr int64_t kBytesPerHostCall = 16 * kKilobyte, kBytesPerSortedProduct = 256;
constexpr int64_t kStagedBytes = kMegabyte;  // of the vectors that share a matrix, and of their results

// Sampling. A packed copy has some channels of each pixel side by side.
constexpr int64_t kPackedPixelBytes = 128, kPackedBytes = 4 * kMegabyte;  // of all that are packed at once
constexpr int64_t kPackedPixelsPerTap = 1;                                // can be copied for each tap that is spared
constexpr int64_t kLeastPackedPoints = 8;                                 // of one image
constexpr int64_t kBytesPerSample = 32, kBytesPerPackedSample = 12;       // could be moved in the time of one

// EmbeddingBag.
constexpr int64_t kRowsAhead = 16;                  // are prefetched but not yet used
constexpr int64_t kFarTableBytes = 16 * kMegabyte;  // past this, rows come from memory...
constexpr int64_t kFarRowsAhead = 48;               // ...are first asked for this early...
constexpr int64_t kFarRowCost = 4;                  // ...and cost this many cached ones

// RepeatInterleave gathers single elements...
constexpr int64_t kGatheredRepeatRows = 16;  // ...for this many rows or more...
constexpr int64_t kGatheredRunBytes = 16;    // ...where a run is this short on average

// MaskedSelect.
constexpr int64_t kListedMaskRows = 8;  // pay for a list of the true flags

// ArgTopK.
constexpr int64_t kShortLine = 48;        // up to here, it pays to rank many lines side by side
constexpr int64_t kKeysAtOnce = 4096;     // stay in the first level of the cache
constexpr int64_t kMostRankedKeys = 256;  // are sorted by comparing each with each
constexpr int64_t kBytesPerKey = 16;      // could be moved in the time that one key takes

}  // namespace ascend::tuning
