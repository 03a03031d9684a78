#include "kernels/common/target.h"
#include "kernels/common/flags.h"
#include "kernels/top/top.h"

namespace ascend::ASCEND_TARGET {
namespace {

// ---- Keys: signed integers in the wanted order, the best lowest. NaN counts as largest, and -0.0 as 0.0.

template <class Key>
constexpr Key kWorst = std::numeric_limits<Key>::max();

// `Bits` is a signed integer of the float's size, and `kInfinity` the bits of infinity.
template <class Bits, Bits kInfinity>
struct FloatBits {
  Bits bits;
};

template <class Key, class Bits, Bits kInfinity>
ASCEND_INLINE Key key_of(FloatBits<Bits, kInfinity> number) {
  const Key magnitude = number.bits & kWorst<Bits>, sign = number.bits < 0 ? -1 : 0;
  return magnitude > kInfinity ? kWorst<Key> : (magnitude ^ sign) - sign;
}

template <class Key, class Integer>
ASCEND_INLINE Key key_of(Integer number) {
  return number;
}

template <class T, class Key>
void read_keys(const TopJob& job, int64_t line, Key* __restrict keys) {
  const int64_t length = job.length, inner = job.inner;
  const T* __restrict first = reinterpret_cast<const T*>(job.data) + line / inner * length * inner + line % inner;
  const Key flip = job.largest ? -1 : 0;
  if (inner == 1) {
    for (int64_t at = 0; at < length; ++at) keys[at] = key_of<Key>(first[at]) ^ flip;
  } else {
    for (int64_t at = 0; at < length; ++at) keys[at] = key_of<Key>(first[at * inner]) ^ flip;
  }
}

// ---- Choosing among the keys of one line.

constexpr int64_t kBlock = 16;  // keys that are worked on together, in a few vectors

// GCC vectorises a loop over a block only if it stays a loop, and Clang best if it does not.
#if defined(__GNUC__) && !defined(__clang__)
#define ASCEND_VECTORISED _Pragma("GCC unroll 1")
#else
#define ASCEND_VECTORISED
#endif

int64_t whole_blocks(int64_t count, int64_t block = kBlock) { return (count + block - 1) / block * block; }

int64_t groups_for(int64_t k) { return whole_blocks(k + k / 2 + 1); }

// Each key's place in a stable sort, by counting those before it. That takes count^2 steps, but no branch.
// Both arrays have room for whole blocks.
template <class Key>
void find_ranks(const Key* keys, int64_t count, Key* ranks) {
  for (int64_t first = 0; first < count; first += kBlock) {
    Key own[kBlock], places[kBlock], before[kBlock] = {};
    for (int lane = 0; lane < kBlock; ++lane) own[lane] = keys[first + lane], places[lane] = first + lane;
    // If it counted in Key, Clang would widen the count, and with it the comparison of places.
    for (int64_t at = 0; at < count; ++at) {
      const Key key = keys[at], other = static_cast<Key>(at);
      ASCEND_VECTORISED
      for (int lane = 0; lane < kBlock; ++lane) {
        const Key is_earlier = other < places[lane], is_lower = key < own[lane], is_tied = key == own[lane];
        before[lane] += is_lower | (is_tied & is_earlier);
      }
    }
    std::copy_n(before, kBlock, ranks + first);
  }
}

// One thread's memory.
template <class Key>
class Chooser {
 public:
  Chooser(int64_t length, int64_t k, bool filters)
      : length_(length),
        k_(k),
        groups_(filters ? groups_for(k) : kBlock),
        keys_(whole_blocks(length, groups_), kWorst<Key>),
        flags_(whole_blocks(length, kWordFlags)),
        positions_(length) {}

  Key* keys() { return keys_.data(); }

  // The best k positions of all, in order.
  const int64_t* sorted() {
    std::iota(positions_.begin(), positions_.end(), 0);
    return sort_candidates(length_);
  }

  // The same, from only those keys that can be among the best.
  const int64_t* filtered() {
    const Key bound = kth_of_group_minima();
    const Key* __restrict keys = keys_.data();
    char* __restrict flags = flags_.data();
    for (int64_t at = 0, length = length_; at < length; ++at) flags[at] = keys[at] <= bound;
    int64_t count = 0, ties = 0, *positions = positions_.data();
    for_each_true(flags, 0, flags_.size(), [&, k = k_](int64_t at) ASCEND_INLINE_LAMBDA {
      positions[count] = at;
      ties += keys[at] == bound;
      count += (keys[at] < bound) | (ties <= k);
    });
    return sort_candidates(count);
  }

 private:
  // At least k keys are this low, and in a line of no special order hardly more.
  Key kth_of_group_minima() {
    Key minima[kMostRanked], ranks[kMostRanked];
    for (int64_t first = 0; first < groups_; first += kBlock) {
      Key lowest[kBlock];
      std::copy_n(&keys_[first], kBlock, lowest);
      for (int64_t at = first + groups_; at < length_; at += groups_) {
        const Key* block = &keys_[at];
        ASCEND_VECTORISED
        for (int lane = 0; lane < kBlock; ++lane)
          lowest[lane] = block[lane] < lowest[lane] ? block[lane] : lowest[lane];
      }
      std::copy_n(lowest, kBlock, minima + first);
    }
    find_ranks(minima, groups_, ranks);
    return minima[std::find(ranks, ranks + groups_, k_ - 1) - ranks];
  }

  // The first `count` positions are the candidates, in ascending order.
  const int64_t* sort_candidates(int64_t count) {
    if (count > kMostRanked) {
      const auto is_better = [keys = keys_.data()](int64_t a, int64_t b) {
        return keys[a] < keys[b] || (keys[a] == keys[b] && a < b);
      };
      const auto first = positions_.begin();
      std::nth_element(first, first + k_ - 1, first + count, is_better);
      std::sort(first, first + k_, is_better);
      return positions_.data();
    }
    Key keys[kMostRanked], ranks[kMostRanked];
    for (int64_t at = 0; at < count; ++at) keys[at] = keys_[positions_[at]];
    std::fill(keys + count, keys + whole_blocks(count), kWorst<Key>);
    find_ranks(keys, count, ranks);
    for (int64_t at = 0; at < count; ++at) ranked_[ranks[at]] = positions_[at];
    return ranked_;
  }

  static constexpr int64_t kMostRanked = tuning::kMostRankedKeys;

  const int64_t length_, k_, groups_;
  std::vector<Key> keys_;
  std::vector<char> flags_;
  std::vector<int64_t> positions_;
  int64_t ranked_[kMostRanked];
};

template <class Key>
void choose_lines(const TopJob& job, const Pool& pool, bool filters, void (*read)(const TopJob&, int64_t, Key*)) {
  std::atomic<bool> lacks_memory{false};  // a task must not throw
  for_ranges(pool, job.outer * job.inner, tuning::kBytesPerKey * job.length, [&](int64_t begin, int64_t end) {
    try {
      Chooser<Key> chooser(job.length, job.k, filters);
      for (int64_t line = begin; line < end; ++line) {
        read(job, line, chooser.keys());
        const int64_t* best = filters ? chooser.filtered() : chooser.sorted();
        int64_t* out = job.out + line / job.inner * job.k * job.inner + line % job.inner;
        for (int64_t at = 0; at < job.k; ++at) out[at * job.inner] = best[at];
      }
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    }
  });
  if (lacks_memory) throw std::bad_alloc();
}

template <bool kFilters>
void choose(const TopJob& job, const Pool& pool) {
  const auto with = [&](auto element) {
    using Key = std::conditional_t<sizeof element == 8, int64_t, int32_t>;
    choose_lines<Key>(job, pool, kFilters, read_keys<decltype(element), Key>);
  };
  if (job.type == Type::kFloat16) return with(FloatBits<int16_t, 0x7c00>{});
  if (job.type == Type::kFloat32) return with(FloatBits<int32_t, 0x7f800000>{});
  if (job.type == Type::kFloat64) return with(FloatBits<int64_t, 0x7ff0000000000000>{});
  if (job.type == Type::kInt32) return with(int32_t{});
  with(int64_t{});
}

bool fits_filtering(const TopJob& job) { return groups_for(job.k) <= std::min(tuning::kMostRankedKeys, job.length); }

bool pays_filtered(const TopJob& job) { return job.length > 2 * groups_for(job.k); }

constexpr Strategy<TopJob> kStrategies[] = {
    {"filter", fits_filtering, pays_filtered, choose<true>},
    {"sort", always, always, choose<false>},
};

}  // namespace

const Strategies<TopJob> kTop = kStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
