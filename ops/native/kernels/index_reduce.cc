// IndexReduce and GatherReduce. An update is an edge from a slice of the source to a slice of the output.
// Edges into one slice always apply in their order and on one thread, so no result depends on the thread count.
#include "target.h"
#include "arithmetic.h"
#include "shares.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kBatch = 1024;         // edges handed to the inner loop at once
constexpr int64_t kLookahead = 4 << 10;  // bytes that are prefetched but not yet used

// `count` edges; they may be read up to `readable`, to prefetch. Null stands for `first`, `first + 1` and so on.
struct Edges {
  const int64_t *targets, *sources, *numbers;
  int64_t first, count, readable;

  ASCEND_INLINE int64_t source(int64_t at) const { return sources ? sources[at] : first + at; }
  ASCEND_INLINE int64_t number(int64_t at) const { return numbers ? numbers[at] : first + at; }
};

// Where a row's target slices lie, from slice `first` on, and what needs no prefetching.
struct Window {
  char* slices;
  int64_t first;
  bool targets_cached, sources_cached;
};

enum class Weighting { kNone, kShared, kPerElement };

// Combines the elements that one `Lanes`, a vector or a single element, holds.
template <class Lanes, class Op, Weighting kWeighting, class T>
ASCEND_INLINE void combine_lanes(T* out, const T* source, const T* weight, T shared, int64_t at) {
  Lanes result, update;
  std::memcpy(&result, out + at, sizeof result);
  std::memcpy(&update, source + at, sizeof update);
  if constexpr (kWeighting != Weighting::kNone) {
    Lanes factor;
    if constexpr (kWeighting == Weighting::kShared) spread(factor, shared);
    if constexpr (kWeighting == Weighting::kPerElement) std::memcpy(&factor, weight + at, sizeof factor);
    Mul::apply<T>(update, factor);
  }
  Op::template apply<T>(result, update);
  std::memcpy(out + at, &result, sizeof result);
}

template <class T, class Op, Weighting kWeighting>
ASCEND_INLINE void combine(T* out, const T* source, const T* weight, int64_t size) {
  using Wide = Vector<T, kVectorBytes>;
  using Narrow = Vector<T, 16>;
  constexpr int64_t kWide = sizeof(Wide) / sizeof(T), kNarrow = sizeof(Narrow) / sizeof(T);
  const T shared = kWeighting == Weighting::kShared ? *weight : T{};
  int64_t at = 0;
  for (; at + 2 * kWide <= size; at += 2 * kWide) {
    combine_lanes<Wide, Op, kWeighting>(out, source, weight, shared, at);
    combine_lanes<Wide, Op, kWeighting>(out, source, weight, shared, at + kWide);
  }
  if (at == size) return;
  for (; at + kNarrow <= size; at += kNarrow) combine_lanes<Narrow, Op, kWeighting>(out, source, weight, shared, at);
  for (int step = 0; step < kNarrow && at < size; ++step) {
    combine_lanes<T, Op, kWeighting>(out, source, weight, shared, at++);
  }
}

template <class T, class Op, Weighting kWeighting>
void apply_edges(const ReduceJob& job, int64_t row, const Edges edges, const Window window) {
  constexpr bool kWeighted = kWeighting != Weighting::kNone;
  const int64_t inner = job.scatter.inner, edge_stride = job.weights.edge_stride;
  T* out = reinterpret_cast<T*>(window.slices);
  const T* source = reinterpret_cast<const T*>(job.source) + row * job.source_length * inner;
  const T* weights = reinterpret_cast<const T*>(job.weights.data);
  if constexpr (kWeighted) weights += batch_offset(job.weights.outer, row);

  if (inner == 1) {
    // Threads never split single elements, so these edges are always the next ones in the list.
    const auto each_element = [&](auto source_of) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < edges.count; ++at) {
        T update = source[source_of(at)];
        if constexpr (kWeighted) Mul::apply<T>(update, weights[(edges.first + at) * edge_stride]);
        Op::template apply<T>(out[edges.targets[at]], update);
      }
    };
    if (edges.sources) return each_element([&](int64_t at) { return edges.sources[at]; });
    return each_element([&](int64_t at) { return edges.first + at; });
  }
  const int64_t* segments = job.weights.segments.data();
  const int64_t lead = std::min<int64_t>(inner * sizeof(T), 1024), ahead = kLookahead / (lead + kLine);
  // Short slices that come in order are one stream, which the processor follows by itself.
  const bool sources_arrive = window.sources_cached || (!edges.sources && lead < kLine);
  const auto each_edge = [&](auto segment_count, auto run) {
    for (int64_t at = 0; at < edges.count; ++at) {
      if (at + ahead < edges.readable) {
        if (!sources_arrive) prefetch(address_of(source + edges.source(at + ahead) * inner), lead);
        if (!window.targets_cached) prefetch(address_of(out + edges.targets[at + ahead] * inner), lead);
      }
      T* to = out + (edges.targets[at] - window.first) * inner;
      const T* from = source + edges.source(at) * inner;
      const T* weight = kWeighted ? weights + edges.number(at) * edge_stride : nullptr;
      combine<T, Op, kWeighting>(to, from, weight, run);
      for (int64_t segment = 1; segment < segment_count; ++segment) {
        combine<T, Op, kWeighting>(to + segment * run, from + segment * run, weight + segments[segment], run);
      }
    }
  };
  const auto segment_count = static_cast<int64_t>(job.weights.segments.size());
  if constexpr (kWeighted) {
    if (segment_count > 1) return each_edge(segment_count, inner / segment_count);
  }
  constexpr std::integral_constant<int64_t, 1> kWhole;
  // One value per attention head, or a few classes: the loops in `combine` would cost more than the arithmetic.
  if constexpr (std::is_same_v<T, float>) {
    if (inner == 4) return each_edge(kWhole, std::integral_constant<int64_t, 4>{});
    if (inner == 8) return each_edge(kWhole, std::integral_constant<int64_t, 8>{});
    if (inner == 16) return each_edge(kWhole, std::integral_constant<int64_t, 16>{});
  }
  each_edge(kWhole, inner);
}

using Apply = void (*)(const ReduceJob&, int64_t row, Edges, Window);

template <class T, class Op>
Apply for_weighting(const Weights& weights) {
  if (!weights.data) return apply_edges<T, Op, Weighting::kNone>;
  return weights.per_element ? apply_edges<T, Op, Weighting::kPerElement> : apply_edges<T, Op, Weighting::kShared>;
}

template <class Op>
Apply for_type(const ReduceJob& job) {
  if (job.type == Type::kFloat32) return for_weighting<float, Op>(job.weights);
  if (job.type == Type::kFloat64) return for_weighting<double, Op>(job.weights);
  // Only comparisons care about an integer's sign.
  if constexpr (std::is_same_v<Op, Max> || std::is_same_v<Op, Min>) {
    if (job.type == Type::kFloat16) return for_weighting<Half, Op>(job.weights);
    if (job.type == Type::kInt8) return for_weighting<int8_t, Op>(job.weights);
    if (job.type == Type::kInt16) return for_weighting<int16_t, Op>(job.weights);
    if (job.type == Type::kInt32) return for_weighting<int32_t, Op>(job.weights);
    if (job.type == Type::kInt64) return for_weighting<int64_t, Op>(job.weights);
  }
  return with_lane(job.scatter.width, [&](auto lane) { return for_weighting<decltype(lane), Op>(job.weights); });
}

Apply inner_loop(const ReduceJob& job) {
  if (job.reduction == Reduction::kAdd) return for_type<Add>(job);
  if (job.reduction == Reduction::kMul) return for_type<Mul>(job);
  return job.reduction == Reduction::kMax ? for_type<Max>(job) : for_type<Min>(job);
}

// Applies to one row the edges of a share, and calls `between_batches`, which may shrink the share.
template <class Pause>
void apply_share(const ReduceJob& job, Apply apply, int64_t row, Share& share, Pause between_batches) {
  const Scatter& scatter = job.scatter;
  const int64_t *all_targets = scatter.positions, *all_sources = job.source_positions;
  const int64_t slice_bytes = scatter.inner * scatter.width, row_bytes = scatter.length * slice_bytes;
  const Window window = {scatter.out + row * row_bytes, 0, row_bytes <= kCachedBytes / 2,
                         job.source_length * slice_bytes <= kCachedBytes / 2};
  int64_t targets[kBatch], sources[kBatch], numbers[kBatch];
  while (share.next < scatter.count) {
    between_batches();
    const int64_t first = share.next, left = scatter.count - first;
    if (share.high - share.low == scatter.length) {
      const int64_t count = std::min(left, kBatch);
      apply(job, row, {all_targets + first, all_sources ? all_sources + first : nullptr, nullptr, first, count, left},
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
    apply(job, row, {targets, sources, numbers, 0, count, count}, window);
    share.next = edge;
  }
}

void reduce_rows_apart(const ReduceJob& job, Apply apply, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width, row_bytes = scatter.length * slice_bytes;
  for_ranges(pool, scatter.outer, 2 * row_bytes + scatter.count * (2 * slice_bytes + 8),
             [&](int64_t begin, int64_t end) {
               for (int64_t row = begin; row < end; ++row) {
                 if (scatter.out != scatter.data) {
                   copy_bytes(scatter.out + row * row_bytes, scatter.data + row * row_bytes, row_bytes);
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
                       worth_streaming(2 * row_bytes));
    }
    Shares shares(scatter.positions, scatter.count, scatter.length, slice_bytes);
    for_tasks(pool, Shares::kTasks, [&](int64_t) {
      for (Share share; shares.take(share); shares.finish()) {
        apply_share(job, apply, row, share, [&] { shares.split_on_demand(share); });
      }
    });
  }
}

// The edges in a stable order by target.
struct SortedEdges {
  explicit SortedEdges(const ReduceJob& job)
      : starts(job.scatter.length + 2), targets(job.scatter.count), sources(targets.size()), numbers(targets.size()) {
    const int64_t* positions = job.scatter.positions;
    for (int64_t edge = 0; edge < job.scatter.count; ++edge) ++starts[positions[edge] + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t edge = 0; edge < job.scatter.count; ++edge) {
      const int64_t at = starts[positions[edge] + 1]++;
      targets[at] = positions[edge], numbers[at] = edge;
      sources[at] = job.source_positions ? job.source_positions[edge] : edge;
    }
  }

  std::vector<int64_t> starts, targets, sources, numbers;
};

// Finishes a tile of targets at a time, so that each output byte goes to memory once.
void reduce_by_target(const ReduceJob& job, Apply apply, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t bytes = scatter.inner * scatter.width, length = scatter.length;
  const int64_t cost = (2 + scatter.count / length) * bytes;
  const bool in_place = scatter.out == scatter.data;
  const bool streaming = !in_place && worth_streaming(3 * scatter.outer * length * bytes);
  const SortedEdges sorted(job);
  for_ranges(pool, scatter.outer * length, cost, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / length, start = row * length; start < end; ++row, start += length) {
      const auto compose = [&](char* tile, int64_t first, int64_t last) {
        if (!in_place) copy_bytes(tile, scatter.data + (start + first) * bytes, (last - first) * bytes);
        const int64_t at = sorted.starts[first];
        const Edges edges = {sorted.targets.data() + at, sorted.sources.data() + at, sorted.numbers.data() + at, 0,
                             sorted.starts[last] - at,   scatter.count - at};
        apply(job, row, edges, {tile, first, true, false});
      };
      for_tiles(scatter.out + start * bytes, std::max<int64_t>(begin - start, 0), std::min(end - start, length), bytes,
                streaming, compose);
    }
  });
}

}  // namespace

void index_reduce(const ReduceJob& job, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width;
  // Sorting an edge, or scanning for it on every thread, pays only where the edge carries enough.
  const bool heavy = slice_bytes >= 2 * kLine && scatter.outer * slice_bytes >= 1024;
  if (heavy && scatter.length * slice_bytes > 4 * kTile && scatter.count >= scatter.length / 2) {
    reduce_by_target(job, inner_loop(job), pool);
  } else if (scatter.outer < 4 && slice_bytes >= kChunk && scatter.count >= kBytesForThreads / 2 / slice_bytes) {
    reduce_rows_together(job, inner_loop(job), pool);
  } else {
    reduce_rows_apart(job, inner_loop(job), pool);
  }
}

}  // namespace ascend::ASCEND_TARGET

#include "end_target.h"
