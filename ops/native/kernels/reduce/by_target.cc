// Reduces one target slice at a time. Its running value stays in registers, so each output byte is written once.
#include "kernels/common/target.h"
#include "kernels/common/arithmetic.h"
#include "kernels/reduce/edges.h"
#include "kernels/reduce/sorting.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int kHeld = 8;  // vectors
constexpr int64_t kPart = kHeld * kVectorBytes;

// The edges in a stable order by target.
struct SortedEdges {
  SortedEdges(const ReduceJob& job, int64_t spare) : sources(new uint32_t[job.scatter.count + spare]) {
    const int64_t *targets = job.scatter.positions, *picks = job.source_positions, count = job.scatter.count;
    if (job.weights.data) numbers.reset(new uint32_t[count]);
    std::fill_n(sources.get() + count, spare, 0);
    starts = sort_by_key(
        count, job.scatter.length, [targets](int64_t edge) { return targets[edge]; },
        [picks, sources = sources.get(), numbers = numbers.get()](int64_t edge, uint32_t rank) {
          sources[rank] = static_cast<uint32_t>(picks ? picks[edge] : edge);
          if (numbers) numbers[rank] = static_cast<uint32_t>(edge);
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
  const int64_t width = job.scatter.width, bytes = job.scatter.inner * width;
  const std::vector<int64_t>& segments = job.weights.segments;
  std::vector<Part> parts;
  for (int64_t offset = 0; offset < bytes; offset += kPart) {
    Part part = {std::min(offset, bytes - kPart), {}};
    for (int at = 0; job.weights.data && at < kHeld; ++at) {
      const int64_t element = (part.offset + at * kVectorBytes) / width, run = job.scatter.inner / segments.size();
      part.weights[at] = segments[element / run] + (job.weights.per_element ? element % run : 0);
    }
    parts.push_back(part);
  }
  return parts;
}

struct Plan {
  const SortedEdges& edges;
  const std::vector<Part>& parts;
  int64_t bytes, edge_stride, lead;
  bool one_segment, streaming;
};

// Reduces the targets [first, last) of the row whose data starts at `data`.
template <class T, class Op, Weighting kWeighting>
void reduce_targets(const Plan plan, const Window window, const char* data, int64_t first, int64_t last) {
  using Lanes = Vector<T, kVectorBytes>;
  const uint32_t *starts = plan.edges.starts.data(), *sources = plan.edges.sources.get();
  [[maybe_unused]] const uint32_t* numbers = plan.edges.numbers.get();
  const int64_t bytes = plan.bytes;
  const Part *parts = plan.parts.data(), *parts_end = parts + plan.parts.size();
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
        prefetch(address_of(window.source) + sources[edge + plan.lead] * bytes + offset, kPart);
        const auto take = [&](auto weigh_vector) ASCEND_INLINE_LAMBDA {
#pragma GCC unroll 8
          for (int at = 0; at < kHeld; ++at) {
            Lanes update;
            load_lanes(update, source + at * kVectorBytes);
            weigh_vector(update, at);
            Op::template apply<T>(held[at], update);
          }
        };
        if constexpr (kWeighting == Weighting::kNone) {
          take([](Lanes&, int) {});
        } else {
          const T* weight = reinterpret_cast<const T*>(window.weights) + numbers[edge] * plan.edge_stride;
          if (kWeighting == Weighting::kShared && plan.one_segment) {
            take([weight](Lanes& update, int) { weigh<kWeighting>(update, weight); });
          } else {
            take([weight, part](Lanes& update, int at) { weigh<kWeighting>(update, weight + part->weights[at]); });
          }
        }
      }
      if (plan.streaming) {
#pragma GCC unroll 8
        for (int at = 0; at < kHeld; ++at) store_lanes<true>(out + offset + at * kVectorBytes, held[at]);
      } else {
#pragma GCC unroll 8
        for (int at = 0; at < kHeld; ++at) store_lanes(out + offset + at * kVectorBytes, held[at]);
      }
    }
  }
}

using ReduceTargets = void (*)(Plan, Window, const char*, int64_t, int64_t);

template <class T, class Op, Weighting kWeighting>
struct TargetLoop {
  static constexpr ReduceTargets get() {
    if constexpr (sizeof(Vector<T, kVectorBytes>) == kVectorBytes) return reduce_targets<T, Op, kWeighting>;
    return nullptr;
  }
};

}  // namespace

bool reduced_by_target(const ReduceJob& job, const Pool& pool) {
  const Scatter& scatter = job.scatter;
  const int64_t bytes = scatter.inner * scatter.width, length = scatter.length;
  const auto segments = static_cast<int64_t>(job.weights.segments.size());
  const ReduceTargets loop = loop_for<TargetLoop>(job);
  if (!loop || bytes < kPart || bytes > 8 * kTile || (segments > 1 && bytes / segments % kVectorBytes)) return false;
  const int64_t lead = (kLookahead + bytes - 1) / bytes;
  if (std::max(scatter.count + lead, job.source_length) > kMaxSorted) return false;

  const int64_t cost = (2 + scatter.count / length) * bytes;
  const bool streaming = scatter.out != scatter.data && address_of(scatter.out) % kLine == 0 && bytes % kPart == 0 &&
                         worth_streaming(scatter.outer * (2 * length + job.source_length) * bytes);
  const SortedEdges edges(job, lead);
  const std::vector<Part> parts = parts_of(job);
  const Plan plan = {edges, parts, bytes, job.weights.edge_stride, lead, segments == 1, streaming};
  for_ranges(pool, scatter.outer * length, cost, [&](int64_t begin, int64_t end) {
    for_rows(begin, end - begin, length, [&](int64_t row, int64_t first, int64_t last) {
      loop(plan, window_of(job, row), scatter.data + row * length * bytes, first, last);
    });
  });
  return true;
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
