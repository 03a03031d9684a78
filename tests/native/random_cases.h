// Seeded, well-formed cases for every operator.
#pragma once

#include <random>

#include "scalar_operators.h"

namespace ascend::test {

// A tensor's shape, its indexed axis, and the number of indices.
struct Geometry {
  Shape shape;
  int64_t dim, count;
};

class RandomCases {
 public:
  explicit RandomCases(uint64_t seed) : random_(seed) {}

  Geometry geometry() {
    const Shape sizes = {0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 9, 16, 17, 33, 64, 67, 130, 257, 1031};
    for (;;) {
      Shape shape(1 + below(4));
      for (int64_t& size : shape) size = one_of(sizes);
      const int64_t dim = below(shape.size()), count = one_of(sizes);
      if (product(shape, 0, dim) * std::max(shape[dim], count) * product(shape, dim + 1) < 20'000) {
        return {shape, dim, count};
      }
    }
  }

  // With `strays`, some indices are out of range.
  Case make(const Operator& op, Type type, const Geometry& geometry, bool strays) {
    Case test{op.name, {}, {}};
    const auto& [shape, dim, count] = geometry;
    Settings& attributes = test.attributes;
    attributes.axis = dim;
    const bool scatters = op.may_run_in_place;
    attributes.wrap_negative = scatters || below(2);
    attributes.strict = below(2);
    const char* const reductions[] = {"add", "mul", "max", "min"};
    attributes.reduction = reductions[type == Type::kFloat16 ? 2 + below(2) : below(4)];
    const auto index_input = [&](size_t at, const Shape& sizes, int64_t length) {
      return indices(one_of(op.inputs[at].types), sizes, length, attributes.wrap_negative, strays);
    };

    if (test.op == "OneHot") {
      Shape others = shape;
      others.erase(others.begin() + dim);
      test.inputs = {index_input(0, others, shape[dim]), Array(Type::kInt64, {}), values(type, {}), values(type, {})};
      test.inputs[1].set(0, shape[dim]);
      if (below(2)) test.inputs[3] = Array(type, {});  // an off_value of 0 takes other paths
      return test;
    }
    if (test.op == "EmbeddingBag") {
      attributes.mode = below(3);
      attributes.weighted = below(2);
      const int64_t bags = below(40), rows = shape[dim];
      const Shape sizes = below(3) ? Shape{count} : Shape{bags, count / (bags + 1)};
      Array starts(Type::kInt64, {sizes.size() == 1 ? bags : 0}), ends = starts;
      for (int64_t at = 0; at < starts.size(); ++at) {
        starts.set<int64_t>(at, below(9) ? at * count / bags : below(3 * count + 1) - 2 * count);
        ends.set<int64_t>(at, below(9) ? (at + 1) * count / bags : below(3 * count + 1) - count);
      }
      test.inputs = {values(type, {rows, product(shape, dim + 1)}),
                     indices(one_of(index_types()), sizes, rows, true, strays), starts, ends,
                     values(type, attributes.weighted ? sizes : Shape{0})};
      return test;
    }
    if (test.op == "GatherV2") {
      attributes.batch_dims = below(dim + 1);
      attributes.broadcast_batch = below(2);
      Shape sizes(shape.begin(), shape.begin() + attributes.batch_dims);
      if (attributes.broadcast_batch) sizes = with_some_ones(sizes);
      sizes.push_back(count);
      test.inputs = {values(type, shape), index_input(1, sizes, shape[dim])};
      return test;
    }
    Shape updates = shape, source = shape;
    updates[dim] = count;
    source[dim] = test.op == "GatherReduce" ? shape[dim] / 2 + below(3) + 1 : count;
    test.inputs = {values(type, shape), index_input(1, {count}, shape[dim]),
                   values(type, test.op == "IndexFill" ? Shape{} : source)};
    if (test.op == "GatherReduce") {
      test.inputs.push_back(index_input(3, {count}, source[dim]));
      const int64_t dropped_axes = below(2) ? 0 : below(updates.size() + 1);
      test.inputs.push_back(values(type, with_some_ones({updates.begin() + dropped_axes, updates.end()})));
    }
    return test;
  }

 private:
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

  std::mt19937_64 random_;
};

}  // namespace ascend::test
