// Bytes that stand for true or false, read 64 at a time. Any byte but 0 is true. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

constexpr int64_t kWordFlags = 64;

// Bit i tells whether flags[i] is true.
ASCEND_INLINE uint64_t word_of_flags(const char* flags) {
#if defined(ASCEND_TARGET_avx2)
  const auto falses = [](const char* from) ASCEND_INLINE_LAMBDA {
    return uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(equal<uint8_t>(load(from), repeat(0)).bits))};
  };
  return ~(falses(flags) | falses(flags + kChunk) << kChunk);
#else
  constexpr uint64_t kLowBits = 0x7f7f7f7f7f7f7f7f, kGatherTopBits = 0x0002040810204081;
  uint64_t word = 0;
  for (int at = 0; at < kWordFlags; at += 8) {
    uint64_t bytes;
    std::memcpy(&bytes, flags + at, sizeof bytes);
    const uint64_t top_bits = (((bytes & kLowBits) + kLowBits) | bytes) & ~kLowBits;
    word |= (top_bits * kGatherTopBits >> 56) << at;
  }
  return word;
#endif
}

// The same for the first `count` flags, where more may not be read.
ASCEND_INLINE uint64_t word_of_flags(const char* flags, int64_t count) {
  if (ASCEND_LIKELY(count >= kWordFlags)) return word_of_flags(flags);
  char padded[kWordFlags] = {};
  std::memcpy(padded, flags, count);
  return word_of_flags(padded);
}

ASCEND_INLINE int64_t count_bits(uint64_t word) { return static_cast<int64_t>(std::bitset<64>(word).count()); }

ASCEND_INLINE int64_t lowest_bit(uint64_t word) {
#if defined(ASCEND_GNU)
  return __builtin_ctzll(word);
#else
  return count_bits(~word & (word - 1));
#endif
}

// Calls body(position) for each true flag in [begin, end), in order. It mispredicts once per word, not once per flag.
template <class Body>
ASCEND_INLINE void for_each_true(const char* flags, int64_t begin, int64_t end, Body body) {
  for (int64_t first = begin; first < end; first += kWordFlags) {
    for (uint64_t word = word_of_flags(flags + first, end - first); word; word &= word - 1) {
      body(first + lowest_bit(word));
    }
  }
}

inline int64_t count_true(const char* flags, int64_t begin, int64_t end) {
  int64_t count = 0;
  for (int64_t first = begin; first < end; first += kWordFlags) {
    count += count_bits(word_of_flags(flags + first, end - first));
  }
  return count;
}

}  // namespace ascend::ASCEND_TARGET
