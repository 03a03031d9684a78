// IndexReduce and GatherReduce: in what order, and on which threads, the edges apply.
// Edges into one slice always apply in their order and on one thread, so no result depends on the thread count.
#include "kernels/common/target.h"
#include "kernels/common/bands.h"
#include "kernels/reduce/edges.h"
#include "kernels/reduce/shares.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kBatch = 1024;  // edges handed to the inner loop at once

// Applies to one row the edges of a share, and calls `between_batches`, which may shrink the share.
template <class Pause>
void apply_share(const ReduceJob& job, Apply apply, int64_t row, Share& share, Pause between_batches) {
  const int64_t *all_targets = job.positions, *all_sources = job.source_positions;
  const Window window = window_of(job, row);
  int64_t targets[kBatch], sources[kBatch], numbers[kBatch];
  while (share.next < job.count) {
    between_batches();
    const int64_t first = share.next, left = job.count - first;
    if (share.high - share.low == job.length) {
      const int64_t count = std::min(left, kBatch);
      apply(job, {all_targets + first, all_sources ? all_sources + first : nullptr, nullptr, first, count, left},
            window);
      share.next += count;
      continue;
    }
    const int64_t count = list_edges(share, all_targets, job.count, numbers, kBatch);
    for (int64_t at = 0; at < count; ++at) {
      targets[at] = all_targets[numbers[at]];
      sources[at] = all_sources ? all_sources[numbers[at]] : numbers[at];
    }
    apply(job, {targets, sources, numbers, 0, count, count}, window);
  }
}

// Each row on one thread, edge after edge.
void reduce_in_order(const ReduceJob& job, const Pool& pool) {
  const Apply apply = inner_loop(job);
  const int64_t row_bytes = job.row_bytes();
  for_ranges(pool, job.outer, 2 * row_bytes + job.count * (2 * job.slice_bytes() + 8), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (!job.in_place()) copy_bytes(job.out + row * row_bytes, job.data + row * row_bytes, row_bytes);
      Share all = {0, job.length, 0};
      apply_share(job, apply, row, all, [] {});
    }
  });
}

// The loop for single elements takes no edges out of turn.
bool fits_shares(const ReduceJob& job) { return job.inner > 1; }

bool pays_in_shares(const ReduceJob& job) {
  return job.outer < tuning::kRowsForThreads && job.slice_bytes() >= tuning::kSharedSliceBytes &&
         job.count >= tuning::kBytesForThreads / 2 / job.slice_bytes();
}

// All threads work on one row, each on its own targets.
void reduce_in_shares(const ReduceJob& job, const Pool& pool) {
  const Apply apply = inner_loop(job);
  const int64_t row_bytes = job.row_bytes();
  for (int64_t row = 0; row < job.outer; ++row) {
    if (!job.in_place()) copy_in_parallel(pool, job.out + row * row_bytes, job.data + row * row_bytes, row_bytes);
    Shares shares(job.positions, job.count, job.length, job.slice_bytes());
    for_tasks(pool, Shares::kTasks, [&](int64_t) {
      for (Share share; shares.take(share); shares.finish()) {
        apply_share(job, apply, row, share, [&] { shares.split_on_demand(share); });
      }
    });
  }
}

// A band's columns are the slices of a job with one row, provided that all of a column has one weight.
bool fits_bands(const ReduceJob& job) {
  const Weights& weights = job.weights;
  const auto varies = [](const BatchAxis& axis) { return axis.stride != 0; };
  return !weights.per_element && weights.segments.size() <= 1 &&
         std::none_of(weights.outer.begin(), weights.outer.end(), varies) && scatter_fits_bands(job, job.source_length);
}

bool pays_in_bands(const ReduceJob& job) { return scatter_pays_in_bands(job, job.source_length, 2); }

void reduce_in_bands(const ReduceJob& job, const Pool& pool) {
  const Apply apply = inner_loop(job);
  const EdgeBatch all = {job.positions, job.source_positions, nullptr, 0, job.count, 0};
  scatter_in_bands(job, job.source, job.source_length, pool, [&](Column* targets, const Column* sources) {
    apply(job, all, {targets->bytes, sources->bytes, job.weights.data, kVectorBytes / job.width, true});
  });
}

bool pays_by_target(const ReduceJob& job) {
  // Sorting by target gives up the order of the source. That matters if only the targets fit the cache.
  const bool source_flows = !job.source_positions && job.row_bytes() <= tuning::kFlowingBytes &&
                            job.outer * job.count * job.slice_bytes() > tuning::kFlowingBytes;
  return !source_flows && job.row_bytes() > tuning::kSortedRowBytes && job.count >= job.length / 2 &&
         job.slice_bytes() <= tuning::kSortedSliceBytes;
}

constexpr Strategy<ReduceJob> kReduceStrategies[] = {
    {"bands", fits_bands, pays_in_bands, reduce_in_bands},
    {"by_target", fits_by_target, pays_by_target, reduce_by_target},
    {"shares", fits_shares, pays_in_shares, reduce_in_shares},
    {"in_order", always, always, reduce_in_order},
};

}  // namespace

extern const Strategies<ReduceJob> kReduce = kReduceStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
