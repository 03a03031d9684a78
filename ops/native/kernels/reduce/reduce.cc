// IndexReduce and GatherReduce: in what order, and on which threads, the edges apply.
// Edges into one slice always apply in their order and on one thread, so no result depends on the thread count.
#include "kernels/common/target.h"
#include "kernels/common/arithmetic.h"
#include "kernels/common/bands.h"
#include "kernels/reduce/edges.h"
#include "kernels/reduce/shares.h"
#include "kernels/common/moves.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kBatch = 1024;  // edges handed to the inner loop at once

// Applies to one row the edges of a share, and calls `between_batches`, which may shrink the share.
template <class Pause>
void apply_share(const ReduceJob& job, Apply apply, int64_t row, Share& share, Pause between_batches) {
  const Scatter& scatter = job.scatter;
  const int64_t *all_targets = scatter.positions, *all_sources = job.source_positions;
  const Window window = window_of(job, row);
  int64_t targets[kBatch], sources[kBatch], numbers[kBatch];
  while (share.next < scatter.count) {
    between_batches();
    const int64_t first = share.next, left = scatter.count - first;
    if (share.high - share.low == scatter.length) {
      const int64_t count = std::min(left, kBatch);
      apply(job, {all_targets + first, all_sources ? all_sources + first : nullptr, nullptr, first, count, left},
            window);
      share.next += count;
      continue;
    }
    const auto low = static_cast<uint64_t>(share.low), span = static_cast<uint64_t>(share.high - share.low);
    int64_t count = 0, edge = first;
    for (const int64_t end = scatter.count; edge < end && count < kBatch; ++edge) {
      numbers[count] = edge;
      count += static_cast<uint64_t>(all_targets[edge]) - low < span;
    }
    for (int64_t at = 0; at < count; ++at) {
      targets[at] = all_targets[numbers[at]];
      sources[at] = all_sources ? all_sources[numbers[at]] : numbers[at];
    }
    apply(job, {targets, sources, numbers, 0, count, count}, window);
    share.next = edge;
  }
}

void reduce_rows_apart(const ReduceJob& job, Apply apply, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width, row_bytes = scatter.length * slice_bytes;
  const Route route = kept_in_cache(route_for(2 * scatter.outer * row_bytes));
  for_ranges(pool, scatter.outer, 2 * row_bytes + scatter.count * (2 * slice_bytes + 8),
             [&](int64_t begin, int64_t end) {
               for (int64_t row = begin; row < end; ++row) {
                 if (scatter.out != scatter.data) {
                   copy_by_route(scatter.out + row * row_bytes, scatter.data + row * row_bytes, row_bytes, route);
                 }
                 Share all = {0, scatter.length, 0};
                 apply_share(job, apply, row, all, [] {});
               }
             });
}

void reduce_rows_together(const ReduceJob& job, Apply apply, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width, row_bytes = scatter.length * slice_bytes;
  for (int64_t row = 0; row < scatter.outer; ++row) {
    if (scatter.out != scatter.data) {
      copy_in_parallel(pool, scatter.out + row * row_bytes, scatter.data + row * row_bytes, row_bytes,
                       route_for(2 * row_bytes));
    }
    Shares shares(scatter.positions, scatter.count, scatter.length, slice_bytes);
    for_tasks(pool, Shares::kTasks, [&](int64_t) {
      for (Share share; shares.take(share); shares.finish()) {
        apply_share(job, apply, row, share, [&] { shares.split_on_demand(share); });
      }
    });
  }
}

// A band's columns are the slices of a job with one row, provided that all of a column has one weight.
bool reduced_in_bands(const ReduceJob& job, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const Weights& weights = job.weights;
  const auto varies = [](const BatchAxis& axis) { return axis.index_stride != 0; };
  if (weights.per_element || weights.segments.size() > 1) return false;
  if (std::any_of(weights.outer.begin(), weights.outer.end(), varies)) return false;
  const Apply apply = inner_loop(job);
  const Edges all = {scatter.positions, job.source_positions, nullptr, 0, scatter.count, 0};
  const auto reduce_columns = [&](Column* targets, const Column* sources) {
    apply(job, all, {targets->bytes, sources->bytes, weights.data, kVectorBytes / scatter.width, true});
  };
  return scattered_in_bands(scatter, {job.source, job.source_length, 2, reduce_columns}, pool);
}

}  // namespace

void index_reduce(const ReduceJob& job, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width;
  if (reduced_in_bands(job, pool)) return;
  // Sorting by target gives up the order of the source. That matters if only the targets fit the cache.
  const int64_t row_bytes = scatter.length * slice_bytes;
  const bool source_flows = !job.source_positions && row_bytes <= 8 * kCachedBytes &&
                            scatter.outer * scatter.count * slice_bytes > 8 * kCachedBytes;
  const bool sorting_pays = !source_flows && row_bytes > 4 * kTile && scatter.count >= scatter.length / 2;
  if (sorting_pays && reduced_by_target(job, pool)) return;
  // Scanning for an edge on every thread pays only where the edge carries enough.
  if (scatter.outer < 4 && slice_bytes >= kChunk && scatter.count >= kBytesForThreads / 2 / slice_bytes) {
    reduce_rows_together(job, inner_loop(job), pool);
  } else {
    reduce_rows_apart(job, inner_loop(job), pool);
  }
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
