// Walking the rows of a block. Include after target.h.
#pragma once

#include "kernels/common/arithmetic.h"

namespace ascend::ASCEND_TARGET {

template <class T>
ASCEND_INLINE T* row_at(const Stream& stream, int64_t row) {
  const int64_t picked = stream.positions[row * stream.position_row_step] * stream.scale;
  return reinterpret_cast<T*>(stream.data + row * stream.row_step + picked);
}

// For a stream of any kind.
template <class T>
ASCEND_INLINE T& element_at(const Stream& stream, int64_t row, int64_t at) {
  const int64_t picked = stream.positions[row * stream.position_row_step + at * stream.position_step] * stream.scale;
  return *reinterpret_cast<T*>(stream.data + row * stream.row_step + at * stream.step + picked);
}

// Goes down a stream's rows. On short rows, the arithmetic of `row_at` would take longer than the work.
template <bool kMayBePicked>
class Cursor {
 public:
  ASCEND_INLINE Cursor(const Stream& stream, int64_t first)
      : stream_(stream), data_(stream.data + first * stream.step), positions_(stream.positions) {}

  ASCEND_INLINE char* next() {
    char* row = kMayBePicked ? data_ + *positions_ * stream_.scale : data_;
    data_ += stream_.row_step;
    positions_ += stream_.position_row_step;
    return row;
  }

 private:
  const Stream& stream_;
  char* data_;
  const int64_t* positions_;
};

// The elements of one row. Unless it moves, its first element serves for all.
template <class T, bool kMoves>
struct Side {
  ASCEND_INLINE explicit Side(const char* row) : first(reinterpret_cast<const T*>(row)), only(kMoves ? T{} : *first) {}

  // An element, or a vector of them.
  template <class Lanes = T>
  ASCEND_INLINE Lanes read(int64_t at) const {
    Lanes lanes;
    kMoves ? load_lanes(lanes, first + at) : spread(lanes, only);
    return lanes;
  }

  const T* first;
  T only;
};

// Only an update writes to rows that positions pick.
enum class Writes { kInOrder, kAnywhere };

// Calls body(out, sides...) for each row, from its element `first` on.
template <Writes kWrites, class Out, class... Sides, class Body, size_t... kPlaces>
ASCEND_INLINE void down_the_rows(const Block& block, int64_t first, Body body, std::index_sequence<kPlaces...>) {
  Cursor<kWrites == Writes::kAnywhere> out(block.streams[0], first);
  Cursor<true> inputs[] = {{block.streams[kPlaces + 1], first}...};
  for (int64_t left = block.rows; left > 0; --left) {
    body(reinterpret_cast<Out*>(out.next()), Sides(inputs[kPlaces].next())...);
  }
}

// Calls body(out, inputs...) for each element of a block whose rows are dense. The compiler vectorises that.
template <Writes kWrites, class Out, class... Sides, class Body>
ASCEND_INLINE void for_elements(const Block& given, Body&& body) {
  const Block block = given;  // a copy, which no store can change
  const auto take = [&](Out* __restrict out, Sides... sides) ASCEND_INLINE_LAMBDA {
    for (int64_t at = 0; at < block.length; ++at) body(out[at], sides.read(at)...);
  };
  down_the_rows<kWrites, Out, Sides...>(block, 0, take, std::index_sequence_for<Sides...>{});
}

// A whole vector, or as much of one as `kCount` floats fill.
template <int kCount>
using SomeFloats = std::conditional_t<kCount == 1, float, Vector<float, std::min<int>(4 * kCount, kVectorBytes)>>;

template <int kCount, class Body, class... Sides>
ASCEND_INLINE void for_piece(float* out, int64_t first, Body& body, Sides... sides) {
  using Lanes = SomeFloats<kCount>;
#pragma GCC unroll 8
  for (int at = 0; at < kCount; at += sizeof(Lanes) / sizeof(float)) {
    Lanes lanes;
    load_lanes(lanes, out + first + at);  // the compiler drops this where the body only writes
    body(lanes, sides.template read<Lanes>(first + at)...);
    store_lanes(out + first + at, lanes);
  }
}

template <Writes kWrites, class... Sides, class Body>
ASCEND_INLINE void in_vectors(const Block& given, Body& body) {
  const Block block = given;
  constexpr std::index_sequence_for<Sides...> kPlaces;
  int64_t done = block.length & ~31;
  const auto take_most = [&](float* out, Sides... sides) ASCEND_INLINE_LAMBDA {
    for (int64_t at = 0; at < done; at += 32) for_piece<32>(out, at, body, sides...);
  };
  if (done > 0) down_the_rows<kWrites, float, Sides...>(block, 0, take_most, kPlaces);
  // What is left goes down the rows piece by piece, so that short rows need no branch each.
  const auto down = [&](auto count) ASCEND_INLINE_LAMBDA {
    const auto take = [&](float* out, Sides... sides)
                          ASCEND_INLINE_LAMBDA { for_piece<decltype(count)::value>(out, 0, body, sides...); };
    for (; done + count <= block.length; done += count)
      down_the_rows<kWrites, float, Sides...>(block, done, take, kPlaces);
  };
  down(std::integral_constant<int, 16>{});
  down(std::integral_constant<int, 8>{});
  down(std::integral_constant<int, 4>{});
  down(std::integral_constant<int, 1>{});
}

// As `for_elements`, for a body that takes vectors too. With floats, those are written out here, because the compiler's
// own loops take several times as long on short rows.
template <Writes kWrites, class Out, class... Sides, class Body>
ASCEND_INLINE void for_vectors(const Block& block, Body&& body) {
#if defined(ASCEND_GNU)
  if constexpr (std::is_same_v<Out, float>)
    return in_vectors<kWrites, Sides...>(block, body);
  else
#endif
    for_elements<kWrites, Out, Sides...>(block, body);
}

}  // namespace ascend::ASCEND_TARGET
