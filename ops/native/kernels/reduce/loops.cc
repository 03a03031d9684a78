// The loops that combine slices, for each type, reduction and kind of weight.
#include "kernels/common/target.h"
#include "kernels/reduce/edges.h"

namespace ascend::ASCEND_TARGET {
namespace {

// Combines the elements that one `Lanes`, a vector or a single element, holds.
template <class Lanes, class Op, Weighting kWeighting, class T>
ASCEND_INLINE void combine_lanes(Op op, T* out, const T* source, const T* weight, int64_t at) {
  Lanes result, update;
  load_lanes(result, out + at);
  load_lanes(update, source + at);
  if constexpr (kWeighting != Weighting::kNone) {
    weigh<kWeighting>(update, kWeighting == Weighting::kShared ? weight : weight + at);
  }
  op.template apply<T>(result, update);
  store_lanes(out + at, result);
}

// Meanwhile asks for as many lines of a later target and source.
template <class T, class Op, Weighting kWeighting>
ASCEND_INLINE void combine(Op op, T* out, const T* source, const T* weight, int64_t size, uintptr_t later_out,
                           uintptr_t later_source) {
  using Wide = Vector<T, kVectorBytes>;
  using Narrow = Vector<T, 16>;
  constexpr int64_t kWide = sizeof(Wide) / sizeof(T), kNarrow = sizeof(Narrow) / sizeof(T),
                    kPerLine = kLine / sizeof(T);
  const T shared = kWeighting == Weighting::kShared ? *weight : T{};
  if constexpr (kWeighting == Weighting::kShared) weight = &shared;  // so that no store can seem to change it
  int64_t at = 0;
  for (; at + kPerLine <= size; at += kPerLine) {
    prefetch(later_out + at * sizeof(T));
    prefetch(later_source + at * sizeof(T));
#pragma GCC unroll 4
    for (int64_t step = 0; step < kPerLine; step += kWide)
      combine_lanes<Wide, Op, kWeighting>(op, out, source, weight, at + step);
  }
  if (at == size) return;
  prefetch(later_out + at * sizeof(T));
  prefetch(later_source + at * sizeof(T));
  for (; at + kNarrow <= size; at += kNarrow) combine_lanes<Narrow, Op, kWeighting>(op, out, source, weight, at);
  for (; at < size; ++at) combine_lanes<T, Op, kWeighting>(op, out, source, weight, at);
}

template <class T, class Op, Weighting kWeighting>
void apply_edges(const ReduceJob& job, const EdgeBatch edges, const Window window) {
  const Op op(job);
  constexpr bool kWeighted = kWeighting != Weighting::kNone;
  const int64_t inner = window.inner, edge_stride = job.weights.edge_stride;
  T* out = reinterpret_cast<T*>(window.slices);
  const T* source = reinterpret_cast<const T*>(window.source);
  const T* weights = reinterpret_cast<const T*>(window.weights);

  if (inner == 1) {
    // Threads never split single elements, so these edges are always the next ones in the list.
    const auto each_element = [&](auto source_of) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < edges.count; ++at) {
        T update = source[source_of(at)];
        if constexpr (kWeighted) Mul::apply<T>(update, weights[(edges.first + at) * edge_stride]);
        op.template apply<T>(out[edges.targets[at]], update);
      }
    };
    if (edges.sources) return each_element([&](int64_t at) { return edges.sources[at]; });
    return each_element([&](int64_t at) { return edges.first + at; });
  }
  // Slices of a few vectors: a band's columns, attention heads, a few classes. The loops of `combine` would cost
  // more than the arithmetic.
  const auto segment_count = kWeighted ? static_cast<int64_t>(job.weights.segments.size()) : 1;
  const int64_t bytes = inner * sizeof(T), lead = std::max<int64_t>(1, kLookahead / (bytes + kChunk));
  const auto each_short_slice = [&](auto lanes, auto vectors) {
    constexpr int64_t kStep = sizeof lanes / sizeof(T), kSize = kStep * vectors();
    const int64_t prefetched = window.cached ? 0 : edges.readable - lead;
    for (int64_t at = 0; at < edges.count; ++at) {
      if (at < prefetched) {
        prefetch(address_of(source + edges.source(at + lead) * kSize), kSize * sizeof(T));
        prefetch(address_of(out + edges.targets[at + lead] * kSize), kSize * sizeof(T));
      }
      T* to = out + edges.targets[at] * kSize;
      const T *from = source + edges.source(at) * kSize,
              *weight = kWeighted ? weights + edges.number(at) * edge_stride : nullptr;
#pragma GCC unroll 4
      for (int64_t first = 0; first < kSize; first += kStep)
        combine_lanes<decltype(lanes), Op, kWeighting>(op, to, from, weight, first);
    }
  };
  using Wide = Vector<T, kVectorBytes>;
  constexpr std::integral_constant<int, 1> kOne;
  if (segment_count == 1 && bytes == sizeof(Wide)) return each_short_slice(Wide{}, kOne);
  if constexpr (std::is_same_v<T, float>) {
    if (segment_count == 1 && bytes == sizeof(Vector<T, 16>)) return each_short_slice(Vector<T, 16>{}, kOne);
    if (segment_count == 1 && bytes == 2 * sizeof(Wide))
      return each_short_slice(Wide{}, std::integral_constant<int, 2>{});
    if (segment_count == 1 && bytes == 4 * sizeof(Wide))
      return each_short_slice(Wide{}, std::integral_constant<int, 4>{});
  }

  const int64_t *segments = job.weights.segments.data(), run = inner / segment_count;
  for (int64_t at = 0; at < edges.count; ++at) {
    T* to = out + edges.targets[at] * inner;
    const T* from = source + edges.source(at) * inner;
    uintptr_t later_to = address_of(to) + kLookahead, later_from = address_of(from) + kLookahead;
    if (!window.cached && bytes <= 2 * kLookahead && at + lead < edges.readable) {
      later_to = address_of(out + edges.targets[at + lead] * inner);
      later_from = address_of(source + edges.source(at + lead) * inner);
      prefetch(later_to + bytes - 1);  // an unaligned slice has one line more
      prefetch(later_from + bytes - 1);
    }
    for (int64_t segment = 0, first = 0; segment < segment_count; ++segment, first += run) {
      const T* weight = kWeighted ? weights + edges.number(at) * edge_stride + segments[segment] : nullptr;
      combine<T, Op, kWeighting>(op, to + first, from + first, weight, run, later_to + first * sizeof(T),
                                 later_from + first * sizeof(T));
    }
  }
}

template <class T, class Op, Weighting kWeighting>
struct EdgeLoop {
  static constexpr Apply get() { return apply_edges<T, Op, kWeighting>; }
};

}  // namespace

Apply inner_loop(const ReduceJob& job) { return loop_for<EdgeLoop>(job); }

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
