// A bag's running values stay in registers, a part of the columns at a time. Each bag is pooled on one thread.
#include "kernels/common/target.h"
#include "kernels/bag/bag.h"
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
  static ASCEND_INLINE void write(Half* to, const Lanes& lanes) {
    float numbers[sizeof lanes / sizeof(float)];
    std::memcpy(numbers, &lanes, sizeof lanes);
    for (float number : numbers) *to++ = to_half(number);
  }
};

// onnxruntime starts a long sum with its first term, and a short one with 0.0. Only a sum of -0.0s shows it.
bool starts_with_first_term(int64_t count, int64_t columns) { return count > 16 && std::max(count, columns) > 256; }

// Pools kHeld vectors of columns. The last starts at `last`, and may overlap the one before it.
template <class T, class Lanes, bool kMax, int kHeld>
void pool_part(const BagJob& job, Bag bag, int64_t first, int64_t last, char* out) {
  using Io = Access<T, Lanes>;
  using Number = typename Io::Number;
  constexpr int64_t kLanes = sizeof(Lanes) / sizeof(Number);
  const int64_t *const indices = job.indices, rows = job.rows, columns = job.columns, count = bag.end - bag.begin;
  const T *const table = reinterpret_cast<const T*>(job.table), *const weights =
                                                                    reinterpret_cast<const T*>(job.weights);
  const auto column = [&](int at) { return at + 1 < kHeld ? first + at * kLanes : last; };

  Lanes held[kHeld];
  const Number start = kMax ? -INFINITY : starts_with_first_term(count, columns) ? -0.0 : 0.0;
#pragma GCC unroll 8
  for (int at = 0; at < kHeld; ++at) spread(held[at], start);

  const auto take = [&](int64_t number, auto combine) ASCEND_INLINE_LAMBDA {
    const T* row = table + position_of(indices[number], rows) * columns;
    Lanes weight{};
    if (weights) {
      Number single;
      Access<T, Number>::read(single, weights + number);
      spread(weight, single);
    }
    const auto each_vector = [&](auto weigh) ASCEND_INLINE_LAMBDA {
#pragma GCC unroll 8
      for (int at = 0; at < kHeld; ++at) {
        Lanes term;
        Io::read(term, row + column(at));
        weigh(term);
        combine(held[at], term);
      }
    };
    weights ? each_vector([&](Lanes& term) { term *= weight; }) : each_vector([](Lanes&) {});
  };
  const auto combine = [](Lanes& old, const Lanes& term) { old = kMax ? (term > old ? term : old) : old + term; };

  int64_t number = bag.begin;
  if (kMax && count > 0) take(number++, [](Lanes& old, const Lanes& term) { old = term; });  // a first NaN stays
  // The rows of the next bags are asked for too. Their indices may be unchecked, which a prefetch does not mind.
  constexpr int64_t kBytes = kHeld * kLanes * sizeof(T), kLead = std::min(kLookahead / kBytes, tuning::kMostRowsAhead);
  const int64_t prefetching_end = rows * columns * sizeof(T) > tuning::kCached ? job.index_count - kLead : 0;
  for (const int64_t end = std::min(bag.end, prefetching_end); number < end; ++number) {
    prefetch(address_of(table + first) + position_of(indices[number + kLead], rows) * columns * sizeof(T), kBytes);
    take(number, combine);
  }
  for (; number < bag.end; ++number) take(number, combine);

#pragma GCC unroll 8
  for (int at = 0; at < kHeld; ++at) {
    if (job.pooling == Pooling::kMean && count > 0) held[at] /= static_cast<Number>(count);
    if (!kMax && job.padded) held[at] += Number{0};
    Io::write(reinterpret_cast<T*>(out) + column(at), held[at]);
  }
}

struct Part {
  void (*pool)(const BagJob&, Bag, int64_t first, int64_t last, char* out);
  int64_t first, last;
};

// Divides the columns evenly among the fewest parts.
template <class T, class Lanes, int... kHeld>
std::vector<Part> parts_of(const BagJob& job, std::integer_sequence<int, kHeld...>) {
  constexpr decltype(Part::pool) kSums[] = {pool_part<T, Lanes, false, kHeld + 1>...},
                                 kMaxima[] = {pool_part<T, Lanes, true, kHeld + 1>...};
  constexpr int64_t kLanes = sizeof(Lanes) / sizeof(typename Access<T, Lanes>::Number), kMost = sizeof...(kHeld);
  const int64_t vectors = (job.columns + kLanes - 1) / kLanes, count = (vectors + kMost - 1) / kMost;
  std::vector<Part> parts;
  for (int64_t part = 0; part < count; ++part) {
    const int64_t begin = part * vectors / count, end = (part + 1) * vectors / count;
    const int64_t last = std::min((end - 1) * kLanes, job.columns - kLanes);
    const auto pool = (job.pooling == Pooling::kMax ? kMaxima : kSums)[end - begin - 1];
    parts.push_back({pool, std::min(begin * kLanes, last), last});
  }
  return parts;
}

template <bool kVectors, class T>
std::vector<Part> parts_for(const BagJob& job) {
  using Number = typename Access<T, T>::Number;
  using Lanes = std::conditional_t<kVectors, Vector<Number, kVectorBytes>, Number>;
  return parts_of<T, Lanes>(job, std::make_integer_sequence < int, kVectors ? kMostHeld : kMostHeld / 2 > ());
}

template <bool kVectors>
void pool_bags(const BagJob& job, const Pool& pool) {
  const std::vector<Part> parts = job.type == Type::kFloat32   ? parts_for<kVectors, float>(job)
                                  : job.type == Type::kFloat64 ? parts_for<kVectors, double>(job)
                                                               : parts_for<kVectors, Half>(job);
  const int64_t bags = job.bags.size(), bytes = job.row_bytes();
  // A row costs a line at least, and more if it comes from far.
  const int64_t row_cost = (bytes + kLine) * (job.rows * bytes > tuning::kNearby ? tuning::kFarRowCost : 1);
  for_ranges(pool, bags, (job.index_count / bags + 1) * row_cost, [&](int64_t begin, int64_t end) {
    for (int64_t bag = begin; bag < end; ++bag) {
      for (const Part& part : parts) part.pool(job, job.bags[bag], part.first, part.last, job.out + bag * bytes);
    }
  });
}

bool has_a_vector_of_columns(const BagJob& job) {
  return job.columns * std::max<int64_t>(width_of(job.type), sizeof(float)) >= kVectorBytes;
}

constexpr Strategy<BagJob> kStrategies[] = {
    {"vectors", has_a_vector_of_columns, always, pool_bags<true>},
    {"columns", always, always, pool_bags<false>},
};

}  // namespace

const Strategies<BagJob> kBag = kStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
