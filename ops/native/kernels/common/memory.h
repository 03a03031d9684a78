// Filling and copying bytes at the speed of memory. Part of target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

constexpr int64_t kChunk = 32, kLine = 64;
using tuning::kLookahead;
using tuning::kTile;

#if defined(ASCEND_TARGET_avx2)

constexpr int kVectorBytes = 32;
constexpr bool kCanStream = true;
struct Chunk {
  __m256i bits;
};
ASCEND_INLINE Chunk load(const char* from) { return {_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))}; }
ASCEND_INLINE void store(char* to, Chunk chunk) { _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), chunk.bits); }
ASCEND_INLINE void stream(char* to, Chunk chunk) { _mm256_stream_si256(reinterpret_cast<__m256i*>(to), chunk.bits); }
ASCEND_INLINE void finish_streaming() { _mm_sfence(); }
ASCEND_INLINE Chunk repeat(uint64_t pattern) { return {_mm256_set1_epi64x(static_cast<int64_t>(pattern))}; }
ASCEND_INLINE Chunk select(Chunk mask, Chunk yes, Chunk no) {
  return {_mm256_blendv_epi8(no.bits, yes.bits, mask.bits)};
}

template <class Lane>
ASCEND_INLINE Chunk equal(Chunk a, Chunk b) {
  if constexpr (sizeof(Lane) == 1) return {_mm256_cmpeq_epi8(a.bits, b.bits)};
  if constexpr (sizeof(Lane) == 2) return {_mm256_cmpeq_epi16(a.bits, b.bits)};
  if constexpr (sizeof(Lane) == 4) return {_mm256_cmpeq_epi32(a.bits, b.bits)};
  return {_mm256_cmpeq_epi64(a.bits, b.bits)};
}

#else

constexpr int kVectorBytes = 16;
constexpr bool kCanStream = false;
struct Chunk {
  uint64_t words[4];
};
ASCEND_INLINE Chunk load(const char* from) {
  Chunk chunk;
  std::memcpy(&chunk, from, kChunk);
  return chunk;
}
ASCEND_INLINE void store(char* to, Chunk chunk) { std::memcpy(to, &chunk, kChunk); }
ASCEND_INLINE void stream(char* to, Chunk chunk) { store(to, chunk); }
ASCEND_INLINE void finish_streaming() {}
ASCEND_INLINE Chunk repeat(uint64_t pattern) { return {{pattern, pattern, pattern, pattern}}; }
ASCEND_INLINE Chunk select(Chunk mask, Chunk yes, Chunk no) {
  for (int at = 0; at < 4; ++at) no.words[at] ^= (no.words[at] ^ yes.words[at]) & mask.words[at];
  return no;
}

template <class Lane>
ASCEND_INLINE Chunk equal(Chunk a, Chunk b) {
  Lane left[kChunk / sizeof(Lane)], right[kChunk / sizeof(Lane)];
  std::memcpy(left, &a, kChunk);
  std::memcpy(right, &b, kChunk);
  for (size_t at = 0; at < kChunk / sizeof(Lane); ++at) left[at] = left[at] == right[at] ? Lane(~Lane{0}) : Lane{0};
  return load(reinterpret_cast<const char*>(left));
}

#endif

template <bool kStreaming>
ASCEND_INLINE void write_line(char* to, Chunk first, Chunk second) {
  kStreaming ? stream(to, first) : store(to, first);
  kStreaming ? stream(to + kChunk, second) : store(to + kChunk, second);
}

// These move a vector, or one element. GCC may split a memcpy of 32 bytes in two, and a whole load then waits long
// for the two stores.
template <class Lanes>
ASCEND_INLINE void load_lanes(Lanes& lanes, const void* from) {
#if defined(ASCEND_TARGET_avx2) && defined(ASCEND_GNU)
  if constexpr (sizeof lanes == kChunk) return void(lanes = (Lanes)load(static_cast<const char*>(from)).bits);
#endif
  std::memcpy(&lanes, from, sizeof lanes);
}

template <bool kStreaming = false, class Lanes>
ASCEND_INLINE void store_lanes(void* to, const Lanes& lanes) {
#if defined(ASCEND_TARGET_avx2) && defined(ASCEND_GNU)
  if constexpr (sizeof lanes == kChunk) return (kStreaming ? stream : store)(static_cast<char*>(to), {(__m256i)lanes});
#else
  if constexpr (sizeof lanes == kChunk && kStreaming) {
    return stream(static_cast<char*>(to), load(reinterpret_cast<const char*>(&lanes)));
  }
#endif
  std::memcpy(to, &lanes, sizeof lanes);
}

// Takes an integer, because the address may lie outside any object; a prefetch never faults.
ASCEND_INLINE void prefetch([[maybe_unused]] uintptr_t address) {
#if defined(ASCEND_GNU)
  __builtin_prefetch(reinterpret_cast<const void*>(address));
#elif defined(ASCEND_TARGET_avx2)
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T0);
#endif
}

// Only into the second level.
ASCEND_INLINE void prefetch_far([[maybe_unused]] uintptr_t address) {
#if defined(ASCEND_GNU)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
#elif defined(ASCEND_TARGET_avx2)
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T1);
#endif
}

ASCEND_INLINE uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

ASCEND_INLINE void prefetch(uintptr_t address, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kLine) prefetch(address + at);
  prefetch(address + bytes - 1);  // an unaligned run reaches into one more line
}

// `traffic` is the bytes read and written.
inline bool worth_streaming(int64_t traffic) { return kCanStream && traffic >= streaming_threshold(); }

// Whether pieces of this size, laid end to end from `out`, are nearly all whole cache lines. A line that is written
// partly past the cache and partly through it is slower than either.
inline bool streams_well(const char* out, int64_t piece_bytes) {
  return (address_of(out) | piece_bytes) % kLine == 0 || piece_bytes >= 64 * kLine;
}

// Writes `bytes` >= kChunk bytes, taking those at each offset from `chunk_at`. Offsets keep `to`'s element alignment.
template <class Source>
ASCEND_INLINE void write_chunks(char* to, int64_t bytes, bool streaming, Source chunk_at) {
  int64_t at = 0;
  const auto misalignment = static_cast<int64_t>(address_of(to) % kLine);
  if (streaming && (bytes >= 8 * kLine || (misalignment | bytes % kLine) == 0)) {
    if (misalignment) {
      at = kLine - misalignment;
      const int64_t second = std::max<int64_t>(0, at - kChunk);
      store(to, chunk_at(0));
      store(to + second, chunk_at(second));
    }
    for (; at + kLine <= bytes; at += kLine) {
      stream(to + at, chunk_at(at));
      stream(to + at + kChunk, chunk_at(at + kChunk));
    }
  } else {
    if (misalignment % kChunk && bytes > 8 * kLine) {
      at = kChunk - misalignment % kChunk;
      store(to, chunk_at(0));
    }
    for (; at + 4 * kChunk <= bytes; at += 4 * kChunk) {
      for (int64_t step = 0; step < 4 * kChunk; step += kChunk) store(to + at + step, chunk_at(at + step));
    }
  }
  for (; at + kChunk <= bytes; at += kChunk) store(to + at, chunk_at(at));
  const int64_t last = std::max<int64_t>(0, bytes - kChunk);
  if (at < bytes) store(to + last, chunk_at(last));
}

// Covers `bytes` in [N, 2N) with two moves that may overlap.
template <int N>
ASCEND_INLINE void copy_ends(char* to, const char* from, int64_t bytes) {
  const int64_t tail = bytes & (N - 1);
  std::memcpy(to, from, N);
  std::memcpy(to + tail, from + tail, N);
}

ASCEND_INLINE void copy_short(char* to, const char* from, int64_t bytes) {
  if (bytes >= 16) return copy_ends<16>(to, from, bytes);
  if (bytes >= 8) return copy_ends<8>(to, from, bytes);
  if (bytes >= 4) return copy_ends<4>(to, from, bytes);
  if (bytes >= 2) return copy_ends<2>(to, from, bytes);
  if (bytes == 1) *to = *from;
}

ASCEND_INLINE void copy_bytes(char* to, const char* from, int64_t bytes, bool streaming = false) {
  if (bytes < kChunk) return copy_short(to, from, bytes);
  // The C library knows this processor's string instructions, which win on long copies.
  if (!streaming && bytes >= tuning::kLibraryCopy) return static_cast<void>(std::memcpy(to, from, bytes));
  write_chunks(to, bytes, streaming, [from](int64_t at) { return load(from + at); });
}

// `pattern` is one element repeated to 64 bits, and `to` is aligned for that element.
ASCEND_INLINE void fill_bytes(char* to, uint64_t pattern, int64_t bytes, bool streaming = false) {
  if (bytes >= kChunk) return write_chunks(to, bytes, streaming, [pattern](int64_t) { return repeat(pattern); });
  const uint64_t patterns[4] = {pattern, pattern, pattern, pattern};
  copy_short(to, reinterpret_cast<const char*>(patterns), bytes);
}

// Whether slices of this size can be read as integers, at each of the addresses that were or-ed together.
inline bool is_a_lane(int64_t bytes, uintptr_t addresses) { return 8 % bytes == 0 && addresses % bytes == 0; }

// Calls `body` with an unsigned integer of `width` bytes.
template <class Body>
ASCEND_INLINE auto with_lane(int64_t width, Body body) {
  if (width == 1) return body(uint8_t{});
  if (width == 2) return body(uint16_t{});
  if (width == 4) return body(uint32_t{});
  return body(uint64_t{});
}

// Calls `body` with `bytes` as a constant where it is a small power of two, and with 0 otherwise.
template <class Body>
ASCEND_INLINE auto with_fixed_size(int64_t bytes, Body body) {
  if (bytes == 1) return body(std::integral_constant<int, 1>{});
  if (bytes == 2) return body(std::integral_constant<int, 2>{});
  if (bytes == 4) return body(std::integral_constant<int, 4>{});
  if (bytes == 8) return body(std::integral_constant<int, 8>{});
  if (bytes == 16) return body(std::integral_constant<int, 16>{});
  return body(std::integral_constant<int, 0>{});
}

template <int Fixed>
ASCEND_INLINE void copy_slice(char* to, const char* from, int64_t bytes) {
  if constexpr (Fixed > 0) {
    std::memcpy(to, from, Fixed);
  } else if (bytes >= kLine && bytes <= 8 * kLine) {
    // The last line may overlap the one before it.
    for (int64_t at = 0; at < bytes - kLine; at += kLine)
      write_line<false>(to + at, load(from + at), load(from + at + kChunk));
    write_line<false>(to + bytes - kLine, load(from + bytes - kLine), load(from + bytes - kChunk));
  } else {
    copy_bytes(to, from, bytes);
  }
}

}  // namespace ascend::ASCEND_TARGET
