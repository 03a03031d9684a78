#include "kernels/common/target.h"
#include "kernels/common/flags.h"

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

// Gives the keys of `count` elements, which lie `apart` from element number `first` on.
template <class Key>
using KeyReader = void (*)(const TopJob& job, int64_t first, int64_t apart, int64_t count, Key* keys);

template <class T, class Key>
void read_keys(const TopJob& job, int64_t first, int64_t apart, int64_t count, Key* __restrict keys) {
  const T* __restrict elements = reinterpret_cast<const T*>(job.data) + first;
  const Key flip = job.largest ? -1 : 0;
  if (apart == 1) {
    for (int64_t at = 0; at < count; ++at) keys[at] = key_of<Key>(elements[at]) ^ flip;
  } else {
    for (int64_t at = 0; at < count; ++at) keys[at] = key_of<Key>(elements[at * apart]) ^ flip;
  }
}

// ---- Choosing among the keys of one line.

constexpr int64_t kMostRanked = tuning::kMostRankedKeys;
constexpr int64_t kBlock = 16;  // keys that are worked on together, in a few vectors

// GCC vectorises a loop over a block only if it stays a loop, and Clang best if it does not.
#if defined(__GNUC__) && !defined(__clang__)
#define ASCEND_VECTORISED _Pragma("GCC unroll 1")
#else
#define ASCEND_VECTORISED
#endif

int64_t whole_blocks(int64_t count, int64_t block = kBlock) { return (count + block - 1) / block * block; }

int64_t groups_for(int64_t k) { return whole_blocks(k + k / 2 + 1); }

bool pays_to_filter(int64_t count, int64_t k) { return 2 * count > 3 * groups_for(k); }

// Each key's place in a stable sort, by counting those before it. That takes count^2 steps, but no branch.
// Both arrays have room for whole blocks.
template <class Key>
void find_ranks(const Key* keys, int64_t count, Key* ranks) {
  for (int64_t first = 0; first < count; first += kBlock) {
    Key own[kBlock], places[kBlock], before[kBlock] = {};
    for (int lane = 0; lane < kBlock; ++lane) own[lane] = keys[first + lane], places[lane] = first + lane;
    const auto count_before = [&](int64_t begin, int64_t end, auto comes_before) ASCEND_INLINE_LAMBDA {
      for (int64_t at = begin; at < end; ++at) {
        // If the loop counted in Key, Clang would widen the count, and with it the comparison of places.
        const Key key = keys[at], place = static_cast<Key>(at);
        ASCEND_VECTORISED
        for (int lane = 0; lane < kBlock; ++lane) before[lane] += comes_before(key, place, lane);
      }
    };
    const int64_t last = std::min(count, first + kBlock);
    count_before(0, first, [&](Key key, Key, int lane) ASCEND_INLINE_LAMBDA -> Key { return key <= own[lane]; });
    count_before(first, last, [&](Key key, Key place, int lane) ASCEND_INLINE_LAMBDA -> Key {
      const Key is_earlier = place < places[lane], is_lower = key < own[lane], is_tied = key == own[lane];
      return is_lower | (is_tied & is_earlier);
    });
    count_before(last, count, [&](Key key, Key, int lane) ASCEND_INLINE_LAMBDA -> Key { return key < own[lane]; });
    std::copy_n(before, kBlock, ranks + first);
  }
}

// The k-th lowest among the minima of interleaved groups. At least k keys are this low, and in a line of no special
// order hardly more. The keys are padded to a multiple of the number of groups.
template <class Key>
Key kth_of_group_minima(const Key* keys, int64_t count, int64_t k) {
  const int64_t groups = groups_for(k);
  Key minima[kMostRanked], ranks[kMostRanked];
  for (int64_t first = 0; first < groups; first += kBlock) {
    Key lowest[kBlock];
    std::copy_n(keys + first, kBlock, lowest);
    for (int64_t at = first + groups; at < count; at += groups) {
      const Key* block = keys + at;
      ASCEND_VECTORISED
      for (int lane = 0; lane < kBlock; ++lane) lowest[lane] = block[lane] < lowest[lane] ? block[lane] : lowest[lane];
    }
    std::copy_n(lowest, kBlock, minima + first);
  }
  find_ranks(minima, groups, ranks);
  return minima[std::find(ranks, ranks + groups, k - 1) - ranks];
}

template <class Key>
Key count_up_to(Key bound, const Key* keys, int64_t count) {
  Key found = 0;
  for (int64_t at = 0; at < count; ++at) found += keys[at] <= bound;
  return found;
}

// Bit i tells whether keys[i] is the bound or lower.
template <class Key>
ASCEND_INLINE uint64_t word_up_to(Key bound, const Key* keys) {
  char flags[kWordFlags];
  ASCEND_VECTORISED
  for (int at = 0; at < kWordFlags; ++at) flags[at] = keys[at] <= bound;
  return word_of_flags(flags);
}

// One thread's memory. It reads a line piece by piece, and keeps only the keys that can still be among the best.
template <class Key>
class Chooser {
 public:
  struct Candidate {
    bool operator<(const Candidate& other) const {
      return key < other.key || (key == other.key && position < other.position);
    }

    Key key;
    int64_t position;
  };

  Chooser(const TopJob& job, KeyReader<Key> read, bool filters)
      : job_(job),
        read_(read),
        filters_(filters),
        piece_(std::min(job.length, tuning::kKeysAtOnce)),
        keys_(piece_ + kMostRanked),
        candidates_(new Candidate[std::min(job.length, 2 * job.k + piece_)]) {}

  // The best k of the line that starts at element number `start`, in order.
  const Candidate* choose(int64_t start) {
    count_ = 0, bound_ = kWorst<Key>, is_settled_ = false;
    for (int64_t first = 0; first < job_.length && !is_settled_; first += piece_) {
      if (count_ >= 2 * job_.k) {
        keep_the_best();
        exclude_from(candidates_[job_.k - 1].key);
      }
      const int64_t count = std::min(piece_, job_.length - first);
      read_(job_, start + first * job_.inner, job_.inner, count, keys_.data());
      const int64_t hopeful = first == 0 ? count : count_up_to(bound_, keys_.data(), count);
      if (filters_ && pays_to_filter(hopeful, job_.k)) tighten_bound(count);
      if (hopeful > 0) collect(first, count);
    }
    keep_the_best();
    return candidates_.get();
  }

 private:
  void tighten_bound(int64_t count) {
    std::fill(&keys_[count], &keys_[whole_blocks(count, groups_for(job_.k))], kWorst<Key>);
    bound_ = std::min(bound_, kth_of_group_minima(keys_.data(), count, job_.k));
  }

  // For when k candidates are this good. A later one that ties with them loses.
  void exclude_from(Key key) {
    is_settled_ = key == std::numeric_limits<Key>::min();
    if (!is_settled_) bound_ = std::min<Key>(bound_, key - 1);
  }

  // The keys are those of the positions from `first` on.
  void collect(int64_t first, int64_t count) {
    const Key* const keys = keys_.data();
    Candidate* next = &candidates_[count_];
    for (int64_t word_at = 0, ties = 0; word_at < count && !is_settled_; word_at += kWordFlags) {
      const Key bound = bound_;
      uint64_t word = word_up_to(bound, keys + word_at);
      if (count - word_at < kWordFlags) word &= (uint64_t{1} << (count - word_at)) - 1;
      for (; word; word &= word - 1) {
        const int64_t at = word_at + lowest_bit(word);
        *next = {keys[at], first + at};
        ties += keys[at] == bound;
        next += (keys[at] < bound) | (ties <= job_.k);
      }
      if (ties >= job_.k) exclude_from(bound), ties = 0;
    }
    count_ = next - candidates_.get();
  }

  // Leaves k candidates, in order. Those with equal keys already stand in the order of their positions.
  void keep_the_best() {
    Candidate* const first = candidates_.get();
    const int64_t k = job_.k, count = std::exchange(count_, k);
    if (count > kMostRanked) {
      std::nth_element(first, first + k - 1, first + count);
      return std::sort(first, first + k);
    }
    Key keys[kMostRanked + kBlock], ranks[kMostRanked];
    int64_t positions[kMostRanked];
    for (int64_t at = 0; at < count; ++at) keys[at] = first[at].key, positions[at] = first[at].position;
    std::fill_n(keys + count, kBlock, kWorst<Key>);
    find_ranks(keys, count, ranks);
    for (int64_t at = 0; at < count; ++at) first[ranks[at]] = {keys[at], positions[at]};
  }

  const TopJob job_;
  const KeyReader<Key> read_;
  const bool filters_;
  const int64_t piece_;
  std::vector<Key> keys_;  // of one piece, with room for padding
  const std::unique_ptr<Candidate[]> candidates_;
  int64_t count_ = 0;        // of the candidates
  Key bound_ = 0;            // no higher key can be among the best
  bool is_settled_ = false;  // no later key can
};

template <class Key>
void choose_lines(const TopJob& job, const Pool& pool, bool filters, KeyReader<Key> read) {
  std::atomic<bool> lacks_memory{false};  // a task must not throw
  for_ranges(pool, job.outer * job.inner, tuning::kBytesPerKey * job.length, [&](int64_t begin, int64_t end) {
    try {
      Chooser<Key> chooser(job, read, filters);
      for (int64_t line = begin; line < end; ++line) {
        const int64_t outer = line / job.inner, inner = line % job.inner;
        const auto* best = chooser.choose(outer * job.length * job.inner + inner);
        int64_t* out = job.out + outer * job.k * job.inner + inner;
        for (int64_t at = 0; at < job.k; ++at) out[at * job.inner] = best[at].position;
      }
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    }
  });
  if (lacks_memory) throw std::bad_alloc();
}

// ---- Short lines: each takes one lane, so that a block of them is ranked at once.

constexpr int64_t kShortLine = tuning::kShortLine;

// `keys[at][lane]` is a key of the lane's line.
template <class Key>
void rank_lanes(const Key (*keys)[kBlock], int64_t length, Key (*ranks)[kBlock]) {
  for (int64_t at = 0; at < length; ++at) {
    Key before[kBlock] = {};
    for (int64_t other = 0; other < at; ++other) {
      ASCEND_VECTORISED
      for (int lane = 0; lane < kBlock; ++lane) before[lane] += keys[other][lane] <= keys[at][lane];
    }
    for (int64_t other = at + 1; other < length; ++other) {
      ASCEND_VECTORISED
      for (int lane = 0; lane < kBlock; ++lane) before[lane] += keys[other][lane] < keys[at][lane];
    }
    std::copy_n(before, kBlock, ranks[at]);
  }
}

template <class Key>
void choose_short_lines(const TopJob& job, const Pool& pool, KeyReader<Key> read) {
  const int64_t length = job.length, inner = job.inner, k = job.k;
  // The lines of a block lie equally far apart: along the inner axis if that is long enough, else along the outer.
  const bool along_inner = inner >= std::min(kBlock, job.outer);
  const int64_t run = along_inner ? inner : job.outer;
  const int64_t data_apart = along_inner ? 1 : length * inner, out_apart = along_inner ? 1 : k * inner;
  const auto choose_block = [&](int64_t outer, int64_t column, int64_t lanes) {
    Key keys[kShortLine][kBlock], ranks[kShortLine][kBlock];
    for (int64_t at = 0; at < length; ++at) {
      std::fill_n(keys[at], kBlock, 0);
      read(job, (outer * length + at) * inner + column, data_apart, lanes, keys[at]);
    }
    rank_lanes(keys, length, ranks);
    int32_t order[kShortLine][kBlock];
    for (int32_t at = 0; at < length; ++at) {
      for (int64_t lane = 0; lane < lanes; ++lane) order[ranks[at][lane]][lane] = at;
    }
    int64_t* const out = job.out + outer * k * inner + column;
    for (int64_t at = 0; at < k; ++at) {
      for (int64_t lane = 0; lane < lanes; ++lane) out[at * inner + lane * out_apart] = order[at][lane];
    }
  };
  for_ranges(pool, job.outer * inner, tuning::kBytesPerKey * length, [&](int64_t begin, int64_t end) {
    for_rows(begin, end - begin, run, [&](int64_t other, int64_t first, int64_t last) {
      for (; first < last; first += kBlock) {
        choose_block(along_inner ? other : first, along_inner ? first : other, std::min(kBlock, last - first));
      }
    });
  });
}

enum class Way { kShortLines, kFilter, kSort };

template <Way kWay>
void choose(const TopJob& job, const Pool& pool) {
  const auto with = [&](auto element) {
    using Key = std::conditional_t<sizeof element == 8, int64_t, int32_t>;
    const KeyReader<Key> read = read_keys<decltype(element), Key>;
    kWay == Way::kShortLines ? choose_short_lines(job, pool, read)
                             : choose_lines(job, pool, kWay == Way::kFilter, read);
  };
  if (job.type == Type::kFloat16) return with(FloatBits<int16_t, 0x7c00>{});
  if (job.type == Type::kFloat32) return with(FloatBits<int32_t, 0x7f800000>{});
  if (job.type == Type::kFloat64) return with(FloatBits<int64_t, 0x7ff0000000000000>{});
  if (job.type == Type::kInt32) return with(int32_t{});
  with(int64_t{});
}

bool has_short_lines(const TopJob& job) { return job.length <= kShortLine; }

bool has_many_lines(const TopJob& job) { return std::max(job.outer, job.inner) >= kBlock / 2; }

bool fits_filtering(const TopJob& job) { return groups_for(job.k) <= std::min(tuning::kMostRankedKeys, job.length); }

bool pays_filtered(const TopJob& job) { return pays_to_filter(job.length, job.k); }

constexpr Strategy<TopJob> kTopStrategies[] = {
    {"short_lines", has_short_lines, has_many_lines, choose<Way::kShortLines>},
    {"filter", fits_filtering, pays_filtered, choose<Way::kFilter>},
    {"sort", always, always, choose<Way::kSort>},
};

}  // namespace

extern const Strategies<TopJob> kTop = kTopStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
