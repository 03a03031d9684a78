// Seeded numbers, values and indices.
#pragma once

#include <random>

#include "scalar_operators.h"

namespace ascend::test {

class RandomArrays {
 public:
  explicit RandomArrays(uint64_t seed) : random_(seed) {}

  int64_t below(uint64_t limit) { return limit ? random_() % limit : 0; }

  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

  Shape with_some_ones(Shape shape) {
    for (int64_t& size : shape) size = below(2) ? size : 1;
    return shape;
  }

  // Mostly floats of like size, whose sum shows the order of its terms; otherwise any bits.
  Array values(Type type, const Shape& shape) {
    Array array(type, shape);
    for (int64_t at = 0, size = array.size(); at < size; ++at) {
      const uint64_t bits = random_();
      const double ordinary = static_cast<int32_t>(bits >> 32) / 1e9;
      std::memcpy(array.element(at), &bits, array.width());
      if (type == Type::kFloat32 && bits % 61) array.set(at, static_cast<float>(ordinary));
      if (type == Type::kFloat64 && bits % 61) array.set(at, ordinary);
    }
    return array;
  }

  Array indices(Type type, const Shape& shape, int64_t length, bool negative, bool strays) {
    Array array(type, shape);
    const int64_t largest = INT64_MAX >> (64 - 8 * array.width()), reach = std::min(length, largest);
    const Shape edges = {length, -length - 1, largest, -largest - 1, -1};
    const int64_t size = array.size(), first = below(std::max<int64_t>(0, reach - size + 1));
    const bool consecutive = size <= reach && below(4) == 0;
    negative = negative && type != Type::kUint8 && !consecutive && below(2);
    for (int64_t at = 0; at < size; ++at) {
      int64_t index = consecutive ? first + at : below(reach);
      if (negative && below(2)) index -= reach;
      if (strays && below(4) == 0) index = one_of(edges);
      std::memcpy(array.element(at), &index, array.width());  // little-endian
    }
    return array;
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace ascend::test
