// Reduces one target slice at a time. Its running value stays in registers, so each output byte is written once.
#include "kernels/common/target.h"
#include "kernels/reduce/edges.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int kHeld = 8;  // vectors
constexpr int64_t kPart = kHeld * kVectorBytes;

// Edges are numbered in 32 bits, which halves the sort's traffic.
constexpr int64_t kMaxSorted = UINT32_MAX - 2;
constexpr int64_t kMostRuns = 8;

// The edges in a stable order by target: those into target t are [starts[t], starts[t + 1]).
struct SortedEdges {
  SortedEdges(const ReduceJob& job, int64_t spare, const Pool& pool)
      : sources(new uint32_t[job.count + spare]), starts(job.length + 1) {
    const int64_t *targets = job.positions, *picks = job.source_positions, count = job.count, length = job.length;
    if (job.weights.data) numbers.reset(new uint32_t[count]);
    uint32_t *const sorted_sources = sources.get(), *const sorted_numbers = numbers.get();
    std::fill_n(sorted_sources + count, spare, 0);
    // Each run of edges is counted and placed by one task, which has a slot for each target.
    const int64_t least_run = std::max(tuning::kSortedRunEdges, tuning::kSortedRunEdgesPerTarget * length);
    int64_t runs = 1;
    while (runs < kMostRuns && 2 * runs * least_run <= count) runs *= 2;
    std::vector<uint32_t> slots(runs * length);
    const auto for_edges = [&](auto body) {
      for_tasks(pool, runs, [&](int64_t run) {
        uint32_t* const own = slots.data() + run * length;
        for (int64_t edge = run * count / runs, end = (run + 1) * count / runs; edge < end; ++edge) {
          body(edge, own[targets[edge]]);
        }
      });
    };
    for_edges([](int64_t, uint32_t& slot) { ++slot; });
    uint32_t rank = 0;
    for (int64_t target = 0; target < length; starts[++target] = rank) {
      for (int64_t at = target; at < runs * length; at += length) rank += std::exchange(slots[at], rank);
    }
    for_edges([=](int64_t edge, uint32_t& slot) {
      const uint32_t place = slot++;
      sorted_sources[place] = static_cast<uint32_t>(picks ? picks[edge] : edge);
      if (sorted_numbers) sorted_numbers[place] = static_cast<uint32_t>(edge);
    });
  }

  std::unique_ptr<uint32_t[]> sources, numbers;
  std::vector<uint32_t> starts;
};

// kPart bytes of a slice, and where each of its vectors finds its weight.
struct Part {
  int64_t offset, weights[kHeld];
};

// A remainder is covered by one more part, which overlaps the one before it.
std::vector<Part> parts_of(const ReduceJob& job) {
  const int64_t width = job.width, bytes = job.inner * width;
  const std::vector<int64_t>& segments = job.weights.segments;
  std::vector<Part> parts;
  for (int64_t offset = 0; offset < bytes; offset += kPart) {
    Part part = {std::min(offset, bytes - kPart), {}};
    for (int at = 0; job.weights.data && at < kHeld; ++at) {
      const int64_t element = (part.offset + at * kVectorBytes) / width, run = job.inner / segments.size();
      part.weights[at] = segments[element / run] + (job.weights.per_element ? element % run : 0);
    }
    parts.push_back(part);
  }
  return parts;
}

struct Work {
  const ReduceJob& job;
  const SortedEdges& edges;
  const std::vector<Part>& parts;
  int64_t bytes, edge_stride, lead;
  bool one_segment, streaming;
};

// Reduces the targets [first, last) of the row whose data starts at `data`.
template <class T, class Op, Weighting kWeighting>
void reduce_targets(const Work work, const Window window, const char* data, int64_t first, int64_t last) {
  using Lanes = Vector<T, kVectorBytes>;
  const Op op(work.job);
  const uint32_t *starts = work.edges.starts.data(), *sources = work.edges.sources.get();
  [[maybe_unused]] const uint32_t* numbers = work.edges.numbers.get();
  const int64_t bytes = work.bytes;
  const Part *parts = work.parts.data(), *parts_end = parts + work.parts.size();
  alignas(kLine) char overlap[kPart];
  for (int64_t target = first; target < last; ++target) {
    const char* old = data + target * bytes;
    char* out = window.slices + target * bytes;
    // In place, the part before the last one overwrites the start of that.
    const bool keeps_end = old == out && bytes % kPart;
    if (keeps_end) std::memcpy(overlap, old + bytes - kPart, kPart);
    const uint32_t begin = starts[target], end = starts[target + 1];
    for (const Part* part = parts; part < parts_end; ++part) {
      const int64_t offset = part->offset;
      const char* start = keeps_end && part + 1 == parts_end ? overlap : old + offset;
      Lanes held[kHeld];
      for (int64_t line = 0; line < kPart; line += kLine) prefetch(address_of(start) + kLookahead + line);
#pragma GCC unroll 8
      for (int at = 0; at < kHeld; ++at) load_lanes(held[at], start + at * kVectorBytes);
      for (uint32_t edge = begin; edge < end; ++edge) {
        const char* source = window.source + sources[edge] * bytes + offset;
        prefetch(address_of(window.source) + sources[edge + work.lead] * bytes + offset, kPart);
        const auto take = [&](auto weigh_vector) ASCEND_INLINE_LAMBDA {
#pragma GCC unroll 8
          for (int at = 0; at < kHeld; ++at) {
            Lanes update;
            load_lanes(update, source + at * kVectorBytes);
            weigh_vector(update, at);
            op.template apply<T>(held[at], update);
          }
        };
        if constexpr (kWeighting == Weighting::kNone) {
          take([](Lanes&, int) {});
        } else {
          const T* weight = reinterpret_cast<const T*>(window.weights) + numbers[edge] * work.edge_stride;
          if (kWeighting == Weighting::kShared && work.one_segment) {
            take([weight](Lanes& update, int) { weigh<kWeighting>(update, weight); });
          } else {
            take([weight, part](Lanes& update, int at) { weigh<kWeighting>(update, weight + part->weights[at]); });
          }
        }
      }
      if (work.streaming) {
#pragma GCC unroll 8
        for (int at = 0; at < kHeld; ++at) store_lanes<true>(out + offset + at * kVectorBytes, held[at]);
      } else {
#pragma GCC unroll 8
        for (int at = 0; at < kHeld; ++at) store_lanes(out + offset + at * kVectorBytes, held[at]);
      }
    }
  }
}

using ReduceTargets = void (*)(Work, Window, const char*, int64_t, int64_t);

template <class T, class Op, Weighting kWeighting>
struct TargetLoop {
  static constexpr ReduceTargets get() {
    if constexpr (sizeof(Vector<T, kVectorBytes>) == kVectorBytes) return reduce_targets<T, Op, kWeighting>;
    return nullptr;
  }
};

// How many edges ahead a source is asked for.
int64_t lead_of(const ReduceJob& job) { return (kLookahead + job.slice_bytes() - 1) / job.slice_bytes(); }

}  // namespace

bool fits_by_target(const ReduceJob& job) {
  const int64_t bytes = job.slice_bytes(), segments = job.weights.segments.size();
  const bool vectors_share_weights = segments <= 1 || bytes / segments % kVectorBytes == 0;
  return bytes >= kPart && vectors_share_weights && loop_for<TargetLoop>(job) &&
         std::max(job.count + lead_of(job), job.source_length) <= kMaxSorted;
}

void reduce_by_target(const ReduceJob& job, const Pool& pool) {
  const int64_t bytes = job.slice_bytes(), length = job.length;
  const bool streaming = !job.in_place() && address_of(job.out) % kLine == 0 && bytes % kPart == 0 &&
                         worth_streaming(job.outer * (2 * length + job.source_length) * bytes);
  const SortedEdges edges(job, lead_of(job), pool);
  const std::vector<Part> parts = parts_of(job);
  const bool one_segment = job.weights.segments.size() == 1;
  const Work work = {job, edges, parts, bytes, job.weights.edge_stride, lead_of(job), one_segment, streaming};
  const ReduceTargets loop = loop_for<TargetLoop>(job);
  for_ranges(pool, job.outer * length, (2 + job.count / length) * bytes, [&](int64_t begin, int64_t end) {
    for_rows(begin, end - begin, length, [&](int64_t row, int64_t first, int64_t last) {
      loop(work, window_of(job, row), job.data + row * job.row_bytes(), first, last);
    });
  });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
