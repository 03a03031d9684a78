// IndexReduce and GatherReduce. An update is an edge from a slice of the source to a slice of the output.
// Edges into one slice always apply in their order and on one thread, so no result depends on the thread count.
#include "target.h"
#include "arithmetic.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kBatch = 512;  // edges handed to the inner loop at once
constexpr int64_t kAhead = 12;   // edges between a prefetch and its use

// `count` edges; `targets` and `sources` may be read up to `readable`, to prefetch.
struct Edges {
  const int64_t *targets, *sources, *numbers;
  int64_t count, readable;
};

enum class Weighting { kNone, kShared, kPerElement };

template <class T, class Op, Weighting kWeighting, int kLanes>
ASCEND_INLINE void combine_lanes(T* __restrict out, const T* __restrict source, const T* __restrict weight, T shared,
                                 int64_t at) {
  T result[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    T update = source[at + lane];
    if constexpr (kWeighting == Weighting::kShared) update = Mul::apply(update, shared);
    if constexpr (kWeighting == Weighting::kPerElement) update = Mul::apply(update, weight[at + lane]);
    result[lane] = Op::apply(out[at + lane], update);
  }
  std::memcpy(out + at, result, sizeof result);
}

template <class T, class Op, Weighting kWeighting>
ASCEND_INLINE void combine(T* __restrict out, const T* __restrict source, const T* __restrict weight, int64_t size) {
  constexpr int kLanes = kChunk / sizeof(T);
  const T shared = kWeighting == Weighting::kShared ? *weight : T{};
  int64_t at = 0;
  for (; at + 2 * kLanes <= size; at += 2 * kLanes) {
    combine_lanes<T, Op, kWeighting, kLanes>(out, source, weight, shared, at);
    combine_lanes<T, Op, kWeighting, kLanes>(out, source, weight, shared, at + kLanes);
  }
  if (at == size) return;
  for (; at + kLanes / 2 <= size; at += kLanes / 2) {
    combine_lanes<T, Op, kWeighting, kLanes / 2>(out, source, weight, shared, at);
  }
  for (int step = 0; step < kLanes / 2 && at < size; ++step, ++at) {
    combine_lanes<T, Op, kWeighting, 1>(out, source, weight, shared, at);
  }
}

template <class T, class Op, Weighting kWeighting>
void apply_edges(const ReduceJob& job, int64_t row, const Edges edges, bool targets_are_cached) {
  constexpr bool kWeighted = kWeighting != Weighting::kNone;
  const int64_t inner = job.scatter.inner, edge_stride = job.weights.edge_stride;
  T* out = reinterpret_cast<T*>(job.scatter.out) + row * job.scatter.length * inner;
  const T* source = reinterpret_cast<const T*>(job.source) + row * job.source_length * inner;
  const T* weights = reinterpret_cast<const T*>(job.weights.data);
  if constexpr (kWeighted) weights += batch_offset(job.weights.outer, row);

  if (inner == 1) {
    for (int64_t at = 0; at < edges.count; ++at) {
      T update = source[edges.sources[at]];
      if constexpr (kWeighted) update = Mul::apply(update, weights[edges.numbers[at] * edge_stride]);
      out[edges.targets[at]] = Op::apply(out[edges.targets[at]], update);
    }
    return;
  }
  const int64_t* segments = job.weights.segments.data();
  const int64_t segment_count = kWeighted ? static_cast<int64_t>(job.weights.segments.size()) : 1;
  const int64_t run = inner / segment_count, lead = std::min<int64_t>(inner * sizeof(T), 512);
  for (int64_t at = 0; at < edges.count; ++at) {
    if (at + kAhead < edges.readable) {
      prefetch(address_of(source + edges.sources[at + kAhead] * inner), lead);
      if (!targets_are_cached) prefetch(address_of(out + edges.targets[at + kAhead] * inner), lead);
      if constexpr (kWeighted) prefetch(address_of(weights + edges.numbers[at + kAhead] * edge_stride));
    }
    T* to = out + edges.targets[at] * inner;
    const T* from = source + edges.sources[at] * inner;
    for (int64_t segment = 0; segment < segment_count; ++segment, to += run, from += run) {
      const T* weight = kWeighted ? weights + edges.numbers[at] * edge_stride + segments[segment] : nullptr;
      combine<T, Op, kWeighting>(to, from, weight, run);
    }
  }
}

using Apply = void (*)(const ReduceJob&, int64_t row, Edges, bool targets_are_cached);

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

// Each row takes its edges as they come. Threads share the rows.
void reduce_by_row(const ReduceJob& job, Apply apply, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width, row_bytes = scatter.length * slice_bytes;
  for_ranges(pool, scatter.outer, 2 * row_bytes + scatter.count * (2 * slice_bytes + 8),
             [&](int64_t begin, int64_t end) {
               int64_t numbers[kBatch + kAhead], numbered_from = -1;
               for (int64_t row = begin; row < end; ++row) {
                 if (scatter.out != scatter.data) {
                   copy_bytes(scatter.out + row * row_bytes, scatter.data + row * row_bytes, row_bytes);
                 }
                 for (int64_t first = 0; first < scatter.count; first += kBatch) {
                   const int64_t readable = std::min(kBatch + kAhead, scatter.count - first);
                   for (int64_t at = 0; first != numbered_from && at < readable; ++at) numbers[at] = first + at;
                   numbered_from = first;
                   apply(job, row,
                         {scatter.positions + first, job.source_positions ? job.source_positions + first : numbers,
                          numbers, std::min(kBatch, readable), readable},
                         row_bytes <= 4 * kTile);
                 }
               }
             });
}

// The edges in a stable order by block of target slices. A block fits the cache, and belongs to one thread.
class Blocks {
 public:
  struct Edge {
    uint32_t target, source, number;
  };

  Blocks(const ReduceJob& job, const Pool& pool) : edges_(new Edge[job.scatter.count]) {
    const Scatter& scatter = job.scatter;
    constexpr int64_t kBlockBytes = 128 << 10, kMaxBlocks = 256, kEdgesPerPart = 8192, kMaxParts = 32;
    while ((scatter.inner * scatter.width << (shift_ + 1)) <= kBlockBytes || scatter.length >> shift_ >= kMaxBlocks) {
      ++shift_;
    }
    const int shift = shift_;
    const int64_t blocks = ((scatter.length - 1) >> shift) + 1;
    const int64_t parts = std::clamp<int64_t>(scatter.count / kEdgesPerPart, 1, kMaxParts);
    const int64_t *targets = scatter.positions, *sources = job.source_positions;
    const auto part_start = [&](int64_t part) { return scatter.count * part / parts; };

    // Each part of the edge list counts its edges per block, and then knows where to put them.
    std::vector<uint32_t> cursors(parts * kMaxBlocks);
    for_tasks(pool, parts, [&](int64_t part) {
      uint32_t* counts = &cursors[part * kMaxBlocks];
      for (int64_t at = part_start(part), end = part_start(part + 1); at < end; ++at) ++counts[targets[at] >> shift];
    });
    uint32_t total = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      starts_.push_back(total);
      for (int64_t part = 0; part < parts; ++part) {
        const uint32_t count = cursors[part * kMaxBlocks + block];
        cursors[part * kMaxBlocks + block] = total;
        total += count;
      }
    }
    starts_.push_back(total);
    for_tasks(pool, parts, [&, targets, sources, shift](int64_t part) {
      uint32_t* next = &cursors[part * kMaxBlocks];
      Edge* edges = edges_.get();
      for (int64_t at = part_start(part), end = part_start(part + 1); at < end; ++at) {
        const int64_t target = targets[at];
        edges[next[target >> shift]++] = {static_cast<uint32_t>(target),
                                          static_cast<uint32_t>(sources ? sources[at] : at), static_cast<uint32_t>(at)};
      }
    });
  }

  int64_t count() const { return static_cast<int64_t>(starts_.size()) - 1; }
  int64_t first_slice(int64_t block) const { return block << shift_; }
  const Edge* begin(int64_t block) const { return edges_.get() + starts_[block]; }
  const Edge* end(int64_t block) const { return begin(block + 1); }

 private:
  int shift_ = 0;
  std::unique_ptr<Edge[]> edges_;
  std::vector<uint32_t> starts_;
};

void reduce_by_block(const ReduceJob& job, Apply apply, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width;
  const Blocks blocks(job, pool);
  for_tasks(pool, scatter.outer * blocks.count(), [&](int64_t task) {
    const int64_t row = task / blocks.count(), block = task % blocks.count();
    const int64_t first = blocks.first_slice(block), last = std::min(scatter.length, blocks.first_slice(block + 1));
    const int64_t offset = (row * scatter.length + first) * slice_bytes;
    if (scatter.out != scatter.data)
      copy_bytes(scatter.out + offset, scatter.data + offset, (last - first) * slice_bytes);
    int64_t targets[kBatch + kAhead], sources[kBatch + kAhead], numbers[kBatch + kAhead];
    for (int64_t done = 0, total = blocks.end(block) - blocks.begin(block); done < total; done += kBatch) {
      const Blocks::Edge* edges = blocks.begin(block) + done;
      const int64_t readable = std::min(kBatch + kAhead, total - done);
      for (int64_t at = 0; at < readable; ++at) {
        targets[at] = edges[at].target, sources[at] = edges[at].source, numbers[at] = edges[at].number;
      }
      apply(job, row, {targets, sources, numbers, std::min(kBatch, readable), readable}, scatter.out != scatter.data);
    }
  });
}

bool worth_sorting(const ReduceJob& job) {
  const Scatter& scatter = job.scatter;
  const int64_t slice_bytes = scatter.inner * scatter.width;
  const bool fits = std::max({scatter.length, scatter.count, job.source_length}) <= int64_t{UINT32_MAX};
  return fits && scatter.outer < 8 && slice_bytes >= kLine && scatter.length * slice_bytes >= kBytesForThreads;
}

}  // namespace

void index_reduce(const ReduceJob& job, const Pool& pool) {
  (worth_sorting(job) ? reduce_by_block : reduce_by_row)(job, inner_loop(job), pool);
}

}  // namespace ascend::ASCEND_TARGET

#include "end_target.h"
