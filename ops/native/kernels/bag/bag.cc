// A bag's running values stay in registers, a part of the columns at a time. Each bag is pooled on one thread.
#include "kernels/common/target.h"
#include "kernels/common/arithmetic.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int kMostHeld = 8;

// Reads and writes `Lanes` of a T in the type that it is computed in.
template <class T, class Lanes>
struct Access {
  using Number = T;
  static ASCEND_INLINE void read(Lanes& lanes, const T* from) { load_lanes(lanes, from); }
  static ASCEND_INLINE void write(T* to, const Lanes& lanes) { store_lanes(to, lanes); }
};

template <class Lanes>
struct Access<Half, Lanes> {
  using Number = float;
  static ASCEND_INLINE void read(Lanes& lanes, const Half* from) { widen(lanes, from); }
  static ASCEND_NOINLINE void write(Half* to, const Lanes lanes) {
    float numbers[sizeof lanes / sizeof(float)];
    std::memcpy(numbers, &lanes, sizeof lanes);
    for (float number : numbers) *to++ = to_half(number);
  }
};

// onnxruntime starts a long sum with its first term, and a short one with 0.0. Only a sum of -0.0s shows it.
bool starts_with_first_term(int64_t count, int64_t columns) { return count > 16 && std::max(count, columns) > 256; }

// kHeld vectors of columns from `first` on. The last starts at `last`, and may overlap the one before it.
struct ColumnPart {
  bool (*pool)(const BagJob&, ColumnPart, int64_t first_bag,
               int64_t end_bag);  // returns false for an index out of range
  int64_t first, last;
};

template <class T, class Lanes, bool kMax, bool kWeighted, int kHeld>
bool pool_part(const BagJob& job, const ColumnPart part, int64_t first_bag, int64_t end_bag) {
  using Io = Access<T, Lanes>;
  using Number = typename Io::Number;
  constexpr int64_t kLanes = sizeof(Lanes) / sizeof(Number), kBytes = kHeld * kLanes * sizeof(T);
  const int64_t *const indices = job.indices, columns = job.columns, last = part.last - part.first;
  const uint64_t rows = job.rows;
  const T* const table = reinterpret_cast<const T*>(job.table) + (rows ? part.first : 0);  // null, with no row
  [[maybe_unused]] const T* const weights = reinterpret_cast<const T*>(job.weights);
  const auto column = [last](int at) { return at + 1 < kHeld ? at * kLanes : last; };
  // The rows of the next bags are asked for too. A prefetch does not mind an index that is negative or out of range.
  const auto row_at = [&](int64_t member) {
    return address_of(table) + indices[member] * static_cast<uint64_t>(columns) * sizeof(T);
  };
  const int64_t table_bytes = job.rows * job.row_bytes(), lookable = job.index_count - tuning::kFarRowsAhead;
  // Of narrow rows, the processor has many under way by itself.
  const int64_t prefetching_end = table_bytes > (kBytes <= kLine ? tuning::kNearby : tuning::kCached) ? lookable : 0;
  const auto prefetch_lists = [&](int64_t member) {
    prefetch(address_of(indices + member) + kLookahead);
    if constexpr (kWeighted) prefetch(address_of(weights + member) + kLookahead);
  };
  const bool is_far = table_bytes > tuning::kFarTableBytes;

  for (int64_t number = first_bag; number < end_bag; ++number) {
    const Bag bag = job.bags[number];
    const int64_t count = bag.end - bag.begin;
    T* out = reinterpret_cast<T*>(job.out) + number * columns + part.first;
    prefetch(address_of(out), kBytes);
    Lanes held[kHeld];
    const Number start = kMax ? -INFINITY : starts_with_first_term(count, columns) ? -0.0 : 0.0;
#pragma GCC unroll 8
    for (int at = 0; at < kHeld; ++at) spread(held[at], start);

    for (int64_t member = bag.begin; member < bag.end; ++member) {
      prefetch_lists(member);
      if (member < prefetching_end) {
        // One early line has the row's page found by the time that the others are asked for.
        if (is_far) prefetch_far(row_at(member + tuning::kFarRowsAhead));
        prefetch(row_at(member + tuning::kRowsAhead), kBytes);
      }
      uint64_t position = indices[member];
      if (!ASCEND_LIKELY(position < rows) && (position += rows) >= rows) return false;
      [[maybe_unused]] Lanes weight;
      if constexpr (kWeighted) {
        Number single;
        Access<T, Number>::read(single, weights + member);
        spread(weight, single);
      }
#pragma GCC unroll 8
      for (int at = 0; at < kHeld; ++at) {
        Lanes term;
        Io::read(term, table + position * columns + column(at));
        if constexpr (kWeighted) term *= weight;
        if constexpr (kMax) {
          // Only a first NaN stays.
          held[at] = member == bag.begin ? term : ASCEND_CHOOSE(term > held[at], term, held[at]);
        } else {
          held[at] += term;
        }
      }
    }

#pragma GCC unroll 8
    for (int at = 0; at < kHeld; ++at) {
      if (!kMax && job.pooling == Pooling::kMean && count > 0) held[at] /= static_cast<Number>(count);
      if (!kMax && job.padded) held[at] += Number{0};
      Io::write(out + column(at), held[at]);
    }
  }
  return true;
}

// Divides the columns evenly among the fewest parts.
template <class T, class Lanes, bool kMax, bool kWeighted, int... kHeld>
std::vector<ColumnPart> parts_of(const BagJob& job, std::integer_sequence<int, kHeld...>) {
  constexpr decltype(ColumnPart::pool) kLoops[] = {pool_part<T, Lanes, kMax, kWeighted, kHeld + 1>...};
  constexpr int64_t kLanes = sizeof(Lanes) / sizeof(typename Access<T, Lanes>::Number), kMost = sizeof...(kHeld);
  const int64_t vectors = (job.columns + kLanes - 1) / kLanes, count = (vectors + kMost - 1) / kMost;
  std::vector<ColumnPart> parts;
  for (int64_t part = 0; part < count; ++part) {
    const int64_t begin = part * vectors / count, end = (part + 1) * vectors / count;
    const int64_t last = std::min((end - 1) * kLanes, job.columns - kLanes);
    parts.push_back({kLoops[end - begin - 1], std::min(begin * kLanes, last), last});
  }
  return parts;
}

template <bool kVectors, class T>
std::vector<ColumnPart> parts_for(const BagJob& job) {
  using Number = typename Access<T, T>::Number;
  using Lanes = std::conditional_t<kVectors, Vector<Number, kVectorBytes>, Number>;
  constexpr std::make_integer_sequence<int, kVectors ? kMostHeld : kMostHeld / 2> kCounts;
  if (job.pooling != Pooling::kMax) {
    return job.weights ? parts_of<T, Lanes, false, true>(job, kCounts) : parts_of<T, Lanes, false, false>(job, kCounts);
  }
  if (!job.weights) return parts_of<T, Lanes, true, false>(job, kCounts);
  // No exporter writes a maximum with weights, so one loop serves it.
  return parts_of<T, Lanes, true, true>(job, std::make_integer_sequence<int, 1>());
}

template <bool kVectors>
void pool_bags(const BagJob& job, const Pool& pool) {
  const std::vector<ColumnPart> parts = job.type == Type::kFloat32   ? parts_for<kVectors, float>(job)
                                        : job.type == Type::kFloat64 ? parts_for<kVectors, double>(job)
                                                                     : parts_for<kVectors, Half>(job);
  const int64_t bags = job.bags.size(), bytes = job.row_bytes();
  // A row costs a line at least, and more if it comes from far.
  const int64_t row_cost = (bytes + kLine) * (job.rows * bytes > tuning::kFarTableBytes ? tuning::kFarRowCost : 1);
  for_ranges(pool, bags, (job.index_count / bags + 1) * row_cost, [&](int64_t begin, int64_t end) {
    // The parts take turns by bag, so that the later ones find the rest of each row nearby.
    for (int64_t bag = begin, step = parts.size() > 1 ? 1 : end - begin; bag < end; bag += step) {
      for (const ColumnPart& part : parts) job.strays.note(part.pool(job, part, bag, bag + step));
    }
  });
}

bool has_a_vector_of_columns(const BagJob& job) {
  return job.columns * std::max<int64_t>(width_of(job.type), sizeof(float)) >= kVectorBytes;
}

constexpr Strategy<BagJob> kBagStrategies[] = {
    {"vectors", has_a_vector_of_columns, always, pool_bags<true>},
    {"columns", always, always, pool_bags<false>},
};

}  // namespace

extern const Strategies<BagJob> kBag = kBagStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
