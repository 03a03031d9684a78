// Turns a band of rows into columns of one vector each, and back. Include after target.h.
#pragma once

#include "kernels/common/arithmetic.h"
#include "kernels/common/bands.h"

namespace ascend::ASCEND_TARGET {

// Asks for the lines of some rows a few at a time, so that they arrive while other work is done.
class RowPrefetcher {
 public:
  RowPrefetcher(uintptr_t first, int64_t rows, int64_t row_bytes, int64_t stride, int64_t steps)
      : next_(first), rows_left_(stride == row_bytes ? 1 : rows), stride_(stride) {
    row_bytes_ = stride == row_bytes ? rows * row_bytes : row_bytes;
    lines_per_step_ = (rows_left_ * (row_bytes_ + kLine - 1) / kLine + steps - 1) / steps;
  }

  ASCEND_INLINE void step() {
    if (rows_left_ == 0) return;
    for (int64_t line = 0; line < lines_per_step_; ++line, done_ += kLine) prefetch(next_ + done_);
    if (done_ >= row_bytes_) next_ += stride_, done_ = 0, --rows_left_;
  }

 private:
  uintptr_t next_ = 0;
  int64_t rows_left_ = 0, stride_ = 0, row_bytes_ = 0, lines_per_step_ = 0, done_ = 0;
};

// Up to kRows rows of slices of `Width` bytes, `stride` bytes apart. Each has at least kBlock slices.
template <int Width>
class Band {
 public:
  static constexpr int kRows = band_rows(Width), kBlock = band_block(Width);

  // A short band repeats its last row.
  Band(const char* first, int64_t rows, int64_t stride) {
    for (int64_t row = 0; row < kRows; ++row) rows_[row] = const_cast<char*>(first) + std::min(row, rows - 1) * stride;
  }

  static int64_t steps(int64_t count) { return (count + kStep - 1) / kStep; }

  // The columns that it writes lie `apart` columns apart.
  ASCEND_NOINLINE void read(Column* columns, int64_t count, RowPrefetcher ahead, int64_t apart = 1) const {
    for_blocks(count, ahead, [&](int64_t at) ASCEND_INLINE_LAMBDA {
      Lanes block[kBlock];
#pragma GCC unroll 16
      for (int row = 0; row < kBlock; ++row) block[row] = load_pieces(row, at * Width);
      transpose(block);
#pragma GCC unroll 16
      for (int column = 0; column < kBlock; ++column) store_lanes(columns + (at + column) * apart, block[column]);
    });
  }

  // `column_at(i)` points to the column to write at slice i.
  template <class ColumnAt>
  ASCEND_NOINLINE void write(int64_t count, RowPrefetcher ahead, ColumnAt column_at) const {
    for_blocks(count, ahead, [&](int64_t at) ASCEND_INLINE_LAMBDA {
      Lanes block[kBlock];
#pragma GCC unroll 16
      for (int column = 0; column < kBlock; ++column) load_lanes(block[column], column_at(at + column));
      transpose(block);
#pragma GCC unroll 16
      for (int row = 0; row < kBlock; ++row) store_pieces(row, at * Width, block[row]);
    });
  }

 private:
  static constexpr int kStep = 16;  // columns between two turns of prefetching

  // The last block overlaps the one before it.
  template <class Body>
  static ASCEND_INLINE void for_blocks(int64_t count, RowPrefetcher& ahead, Body body) {
    for (int64_t first = 0; first < count; first += kStep) {
      ahead.step();
      for (int64_t at = first, end = std::min(first + kStep, count); at < end; at += kBlock) {
        body(std::min(at, count - kBlock));
      }
    }
  }

  // A vector holds 16 bytes of one row in each of its halves, and the halves are transposed side by side.
  // `interleave` takes lanes in turn from the first (0) or second (1) part of each half of `a` and `b`.
#if defined(ASCEND_TARGET_avx2)
  using Lanes = __m256i;
  ASCEND_INLINE Lanes load_pieces(int row, int64_t offset) const {
    const auto piece = [&](int each) { return _mm_loadu_si128(reinterpret_cast<__m128i*>(rows_[each] + offset)); };
    return _mm256_inserti128_si256(_mm256_castsi128_si256(piece(row)), piece(row + kBlock), 1);
  }
  ASCEND_INLINE void store_pieces(int row, int64_t offset, const Lanes& lanes) const {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(rows_[row] + offset), _mm256_castsi256_si128(lanes));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(rows_[row + kBlock] + offset), _mm256_extracti128_si256(lanes, 1));
  }

  template <int Part, class Positions>
  static ASCEND_INLINE void interleave(Lanes& out, const Lanes& a, const Lanes& b, Positions) {
    if constexpr (Width == 1) out = Part ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
    if constexpr (Width == 2) out = Part ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
    if constexpr (Width == 4) out = Part ? _mm256_unpackhi_epi32(a, b) : _mm256_unpacklo_epi32(a, b);
    if constexpr (Width == 8) out = Part ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
  }
#else
  using Lane = std::conditional_t<
      Width == 1, uint8_t,
      std::conditional_t<Width == 2, uint16_t, std::conditional_t<Width == 4, uint32_t, uint64_t> > >;
#if defined(ASCEND_GNU)
  using Lanes = Vector<Lane, kVectorBytes>;
#else
  using Lanes = std::array<Lane, kRows>;
#endif
  ASCEND_INLINE Lanes load_pieces(int row, int64_t offset) const {
    Lanes lanes;
    std::memcpy(&lanes, rows_[row] + offset, sizeof lanes);
    return lanes;
  }
  ASCEND_INLINE void store_pieces(int row, int64_t offset, const Lanes& lanes) const {
    std::memcpy(rows_[row] + offset, &lanes, sizeof lanes);
  }

  // Where lane `at` of an interleaving comes from, counting through both vectors.
  static constexpr int origin(int at, int part) {
    return at % 2 * kRows + at / kBlock * kBlock + part * kBlock / 2 + at % kBlock / 2;
  }

  template <int Part, int... At>
  static ASCEND_INLINE void interleave(Lanes& out, const Lanes& a, const Lanes& b, std::integer_sequence<int, At...>) {
#if !defined(ASCEND_GNU)
    out = {(At % 2 ? b : a)[origin(At, Part) % kRows]...};
#elif defined(__clang__)
    out = __builtin_shufflevector(a, b, origin(At, Part)...);
#else
    out = __builtin_shuffle(a, b, Lanes{origin(At, Part)...});
#endif
  }
#endif

  static ASCEND_INLINE void transpose(Lanes (&block)[kBlock]) {
    constexpr auto kLanes = std::make_integer_sequence<int, kRows>{};
#pragma GCC unroll 4
    for (int stage = 1; stage < kBlock; stage *= 2) {
      Lanes next[kBlock];
#pragma GCC unroll 8
      for (int at = 0; at < kBlock / 2; ++at) {
        interleave<0>(next[2 * at], block[at], block[at + kBlock / 2], kLanes);
        interleave<1>(next[2 * at + 1], block[at], block[at + kBlock / 2], kLanes);
      }
#pragma GCC unroll 16
      for (int at = 0; at < kBlock; ++at) block[at] = next[at];
    }
  }

  char* rows_[kRows];
};

}  // namespace ascend::ASCEND_TARGET
