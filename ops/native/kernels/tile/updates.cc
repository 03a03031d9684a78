// The steps that change what their output holds already: scatters and reductions.
#include "kernels/common/target.h"
#include "kernels/tile/rows.h"

namespace ascend::ASCEND_TARGET {

TileLoop tile_map(Operation operation, Type type, Type result, unsigned fixed);

namespace {

struct Assign {
  template <class T, class Lanes>
  static ASCEND_INLINE void apply(Lanes& old, const Lanes& update) {
    old = update;
  }
};

// Whole rows go into one element each.
template <class Reduction, class T, class Term>
void reduce_rows(const Block& block) {
  // Flags are counted in bytes, of which a vector holds many, for as long as a byte cannot overflow.
  constexpr bool kCounts = !std::is_same_v<T, Term>;
  constexpr int64_t kLongest = kCounts ? 224 : INT32_MAX;
  for (int64_t row = 0; row < block.rows; ++row) {
    const Term* terms = row_at<Term>(block.streams[1], row);
    T& out = *row_at<T>(block.streams[0], row);
    for (int64_t left = block.length; left > 0; left -= kLongest, terms += left > 0 ? kLongest : 0) {
      Term total = kCounts ? 0 : terms[0];
      for (int64_t at = 0, count = std::min(left, kLongest); at < count; ++at) {
        Reduction::template apply<Term>(total, terms[at]);
      }
      Reduction::template apply<T>(out, static_cast<T>(total));
    }
  }
}

template <class Reduction, class T, class Term = T>
void update_loop(const Block& block) {
  const Stream to = block.streams[0], from = block.streams[1];
  const auto apply = [](auto& old, auto term) ASCEND_INLINE_LAMBDA {
    Reduction::template apply<T>(old, static_cast<std::remove_reference_t<decltype(old)>>(term));
  };
  if (to.position_step == 0 && to.step == sizeof(T)) {
    if (from.step == sizeof(Term)) return for_vectors<Writes::kAnywhere, T, Side<Term, true>>(block, apply);
    if (from.step == 0) return for_vectors<Writes::kAnywhere, T, Side<Term, false>>(block, apply);
  }
  constexpr bool kIsExtreme = std::is_same_v<Reduction, Max> || std::is_same_v<Reduction, Min>;
  if constexpr (std::is_integral_v<T> && (kIsExtreme || !std::is_same_v<T, Term>)) {
    const bool reduces = to.position_step == 0 && to.step == 0 && from.step == sizeof(Term);
    if (reduces) return reduce_rows<Reduction, T, Term>(block);
  }
  for (int64_t row = 0, rows = block.rows, length = block.length; row < rows; ++row) {
    char* out = to.data + row * to.row_step;
    const char* term = row_at<char>(from, row);
    const int64_t* position = to.positions + row * to.position_row_step;
    for (int64_t at = 0; at < length; ++at) {
      apply(*reinterpret_cast<T*>(out + at * to.step + position[at * to.position_step] * to.scale),
            *reinterpret_cast<const Term*>(term + at * from.step));
    }
  }
}

template <class T>
TileLoop update_for(Update update) {
  if (update == Update::kAdd) return update_loop<Add, T>;
  if (update == Update::kMul) return update_loop<Mul, T>;
  return update == Update::kMax ? update_loop<Max, T> : update_loop<Min, T>;
}

TileLoop tile_update(Update update, Type type) {
  if (update == Update::kAssign) {
    return with_lane(width_of(type), [](auto lane) -> TileLoop { return update_loop<Assign, decltype(lane)>; });
  }
  if (update == Update::kCount) return update_loop<Add, int64_t, uint8_t>;
  if (type == Type::kFloat32) return update_for<float>(update);
  if (type == Type::kFloat64) return update_for<double>(update);
  if (type == Type::kInt32) return update_for<int32_t>(update);
  return type == Type::kInt64 ? update_for<int64_t>(update) : nullptr;
}

// The sum of whole groups of eight terms: eight running sums, which are then halved three times.
ASCEND_INLINE float sum_of_groups(const float* terms, int64_t count) {
  using Wide = Vector<float, kVectorBytes>;
  using Narrow = Vector<float, 16>;
  constexpr int64_t kWide = sizeof(Wide) / sizeof(float), kPerHalf = 16 / sizeof(Narrow);
  Wide running[8 / kWide] = {};
  for (int64_t at = 0; at < count; at += 8) {
    for (int64_t part = 0; part < 8 / kWide; ++part) {
      Wide more;
      load_lanes(more, terms + at + part * kWide);
      running[part] += more;
    }
  }
  Narrow halves[2 * kPerHalf];
  std::memcpy(halves, running, sizeof halves);
  for (int64_t part = 0; part < kPerHalf; ++part) halves[part] += halves[kPerHalf + part];
  float four[4];
  std::memcpy(four, halves, sizeof four);
  return (four[0] + four[2]) + (four[1] + four[3]);
}

void sum_in_lanes(const Block& given) {
  const Block block = given;
  const int64_t grouped = block.length - block.length % 8;
  const auto sum_row = [&](float* out, Side<float, true> terms) ASCEND_INLINE_LAMBDA {
    float total = sum_of_groups(terms.first, grouped);
    for (int64_t at = grouped; at < block.length; ++at) total += terms.read(at);
    *out = total;
  };
  down_the_rows<Writes::kInOrder, float, Side<float, true>>(block, 0, sum_row, std::index_sequence<0>{});
}

}  // namespace

extern const TileLoops kTileLoops = {tile_map, tile_update, sum_in_lanes};

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
