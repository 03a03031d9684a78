// Moves elements from one layout to another: runs, repeats, strides, picks and transpositions.
#include "kernels/common/target.h"
#include "kernels/tile/rows.h"

namespace ascend::ASCEND_TARGET {
namespace {

// Where each column of the source is dense, four rows take their elements from eight columns at once.
// Returns how many rows it has written.
int64_t transpose_words([[maybe_unused]] const Block& block) {
  int64_t row = 0;
#if defined(ASCEND_TARGET_avx2)
  const Stream to = block.streams[0], from = block.streams[1];
  const int64_t rows = block.rows, length = block.length;
  if (length < 8 || to.step != 4 || from.row_step != 4 || from.position_row_step != 0) return 0;
  for (; row + 4 <= rows; row += 4) {
    for (int64_t next = 0; next < length; next += 8) {
      const int64_t first = std::min(next, length - 8);  // the last block overlaps the one before it
      __m256 pairs[4];
      for (int at = 0; at < 4; ++at) {
        const __m128 low = _mm_loadu_ps(&element_at<float>(from, row, first + at));
        const __m128 high = _mm_loadu_ps(&element_at<float>(from, row, first + at + 4));
        pairs[at] = _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
      }
      const __m256 a = _mm256_unpacklo_ps(pairs[0], pairs[1]), b = _mm256_unpacklo_ps(pairs[2], pairs[3]);
      const __m256 c = _mm256_unpackhi_ps(pairs[0], pairs[1]), d = _mm256_unpackhi_ps(pairs[2], pairs[3]);
      char* out = to.data + row * to.row_step + first * 4;
      _mm256_storeu_ps(reinterpret_cast<float*>(out), _mm256_shuffle_ps(a, b, 0x44));
      _mm256_storeu_ps(reinterpret_cast<float*>(out + to.row_step), _mm256_shuffle_ps(a, b, 0xee));
      _mm256_storeu_ps(reinterpret_cast<float*>(out + 2 * to.row_step), _mm256_shuffle_ps(c, d, 0x44));
      _mm256_storeu_ps(reinterpret_cast<float*>(out + 3 * to.row_step), _mm256_shuffle_ps(c, d, 0xee));
    }
  }
#endif
  return row;
}

// Four at a time, all read before any is written, so that no load waits behind a store.
template <class Lane, class Source>
ASCEND_INLINE void write_row(char* out, int64_t step, int64_t length, Source element) {
  int64_t at = 0;
  for (; at + 4 <= length; at += 4, out += 4 * step) {
    const Lane four[] = {element(at), element(at + 1), element(at + 2), element(at + 3)};
#pragma GCC unroll 4
    for (int place = 0; place < 4; ++place) *reinterpret_cast<Lane*>(out + place * step) = four[place];
  }
  for (; at < length; ++at, out += step) *reinterpret_cast<Lane*>(out) = element(at);
}

template <class Lane>
void copy_elements(const Block& block) {
  constexpr int64_t kWidth = sizeof(Lane);
  const Stream to = block.streams[0], from = block.streams[1];
  const int64_t length = block.length;
  const bool picks_from_a_list = to.step == kWidth && from.step == 0 && from.position_step == 1 && from.scale == kWidth;
  for (int64_t row = kWidth == 4 ? transpose_words(block) : 0; row < block.rows; ++row) {
    char* out = to.data + row * to.row_step;
    if (from.position_step == 0) {
      const char* first = row_at<char>(from, row);
      write_row<Lane>(out, to.step, length, [&](int64_t at) ASCEND_INLINE_LAMBDA {
        return *reinterpret_cast<const Lane*>(first + at * from.step);
      });
    } else if (picks_from_a_list) {
      const Lane* list = reinterpret_cast<const Lane*>(from.data + row * from.row_step);
      const int64_t* positions = from.positions + row * from.position_row_step;
      write_row<Lane>(out, kWidth, length, [&](int64_t at) ASCEND_INLINE_LAMBDA { return list[positions[at]]; });
    } else {
      write_row<Lane>(out, to.step, length,
                      [&](int64_t at) ASCEND_INLINE_LAMBDA { return element_at<Lane>(from, row, at); });
    }
  }
}

void copy_runs(const Block& block, int64_t bytes) {
  const Stream to = block.streams[0], from = block.streams[1];
  with_fixed_size(bytes, [&, rows = block.rows](auto fixed) ASCEND_INLINE_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      copy_slice<decltype(fixed)::value>(to.data + row * to.row_step, row_at<char>(from, row), bytes);
    }
  });
}

// The commonest stride, which the compiler vectorises if it knows it.
template <class Lane>
void copy_every_other(const Block& given) {
  const Block block = given;
  for (int64_t row = 0; row < block.rows; ++row) {
    Lane* __restrict out = row_at<Lane>(block.streams[0], row);
    const Lane* __restrict from = row_at<Lane>(block.streams[1], row);
    for (int64_t at = 0; at < block.length; ++at) out[at] = from[2 * at];
  }
}

template <class Lane>
void copy_loop(const Block& block) {
  const Stream &to = block.streams[0], &from = block.streams[1];
  if (to.data == from.data) return;  // a scatter in place starts with a copy of its data onto itself
  if (to.step == sizeof(Lane) && from.position_step == 0) {
    if (from.step == sizeof(Lane)) return copy_runs(block, block.length * sizeof(Lane));
    if (from.step == 2 * sizeof(Lane)) return copy_every_other<Lane>(block);
    if (from.step == 0) {
      return for_elements<Writes::kInOrder, Lane, Side<Lane, false>>(
          block, [](Lane& out, Lane each) ASCEND_INLINE_LAMBDA { out = each; });
    }
  }
  copy_elements<Lane>(block);
}

}  // namespace

TileLoop tile_copy(int64_t width) {
  return with_lane(width, [](auto lane) -> TileLoop { return copy_loop<decltype(lane)>; });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
