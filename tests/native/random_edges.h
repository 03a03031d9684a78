// Builds an edge program at random, and works out each step's value as it goes, one element at a time.
#pragma once

#include <cmath>
#include <utility>

#include "random_arrays.h"
#include "random_cases.h"

namespace ascend::test {

class RandomEdges {
 public:
  RandomEdges(RandomArrays& random, const Geometry& geometry, bool strays)
      : random_(random), strays_(strays), length_(geometry.shape[geometry.dim]) {
    Shape shape = geometry.shape;
    shape.erase(shape.begin() + geometry.dim);
    shape.insert(shape.begin(), geometry.count);
    last_ = gathered(shape);
    for (int64_t left = random_.below(4); left > 0; --left) add_step();
  }

  Case completed(Case test) {
    test.attributes.program = program_;
    test.attributes.axis = 0;
    test.inputs = operands_;
    if (!has_stray_) test.edges = last_.array;
    if (test.op == "EdgeMap") return test;
    Shape shape = last_.array.shape;
    const Array targets = indices(std::exchange(shape[0], length_));
    test.inputs.insert(test.inputs.begin(), {random_.values(Type::kFloat32, shape), targets});
    return test;
  }

 private:
  struct Value {
    std::string name;
    Array array = {Type::kFloat32, {}};

    float operator[](int64_t at) const { return array.get<float>(at); }
  };

  Array indices(int64_t count) {
    return random_.indices(random_.one_of(index_types()), {count}, length_, true, strays_);
  }

  Value operand(const Array& array) {
    operands_.push_back(array);
    return {" x" + std::to_string(operands_.size() - 1), array};
  }

  Value floats(const Shape& shape) { return operand(random_.values(Type::kFloat32, shape)); }

  template <class Element>
  Value step(const std::string& text, const Shape& numbers, const Shape& shape, Element element) {
    program_ += text;
    for (int64_t number : numbers) program_ += " " + std::to_string(number);
    program_ += ";";
    Array array(Type::kFloat32, shape);
    for (int64_t at = 0, size = array.size(); at < size; ++at) array.set<float>(at, element(at));
    return {" t" + std::to_string(steps_++), array};
  }

  Value gathered(const Shape& shape) {
    Shape sizes = shape;
    sizes[0] = length_;
    const Value table = floats(sizes), index = operand(indices(shape[0]));
    Shape rows;
    for (int64_t at = 0; at < shape[0]; ++at) {
      const int64_t row = index.array.width() == 8 ? index.array.get<int64_t>(at) : index.array.get<int32_t>(at);
      has_stray_ |= row < -length_ || row >= length_;
      rows.push_back(row < 0 ? row + length_ : row);
    }
    const int64_t width = product(shape, 1);
    return step("Gather" + table.name + index.name, {}, shape,
                [&](int64_t at) { return has_stray_ ? 0 : table[rows[at / width] * width + at % width]; });
  }

  Value arithmetic(const Value& left, const Value& right) {
    const Shape& shape = last_.array.shape;
    const char* const names[] = {"Add", "Sub", "Mul", "Div"};
    const int64_t kind = random_.below(4);
    return step(names[kind] + left.name + right.name, {}, shape, [&](int64_t at) {
      const float a = left[broadcast_offset(at, shape, left.array.shape)];
      const float b = right[broadcast_offset(at, shape, right.array.shape)];
      return kind == 0 ? a + b : kind == 1 ? a - b : kind == 2 ? a * b : a / b;
    });
  }

  Value activation() {
    const int64_t kind = random_.below(5);
    const Value low = kind == 4 ? floats({}) : Value(), high = kind == 4 ? floats({}) : Value();
    const char* const names[] = {"Neg", "Abs", "Relu", "LeakyRelu", "Clip"};
    const std::string text = names[kind] + last_.name + (kind == 3 ? " 0.3" : low.name + high.name);
    return step(text, {}, last_.array.shape, [&](int64_t at) {
      const float x = last_[at];
      if (kind == 4) return std::min(std::max(x, low[0]), high[0]);
      return kind == 0 ? -x : kind == 1 ? std::fabs(x) : !(x < 0) ? x : kind == 2 ? 0 : x * 0.3f;
    });
  }

  Value sum() {
    const int64_t length = last_.array.shape.back();
    const Shape shape(last_.array.shape.begin(), last_.array.shape.end() - 1);
    return step("ReduceSum" + last_.name, {static_cast<int64_t>(shape.size())}, shape, [&](int64_t at) {
      float sums[8] = {};
      for (int64_t term = 0; term < length / 8 * 8; ++term) sums[term % 8] += last_[at * length + term];
      for (int half : {4, 2, 1}) {
        for (int lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
      }
      for (int64_t term = length / 8 * 8; term < length; ++term) sums[0] += last_[at * length + term];
      return sums[0];
    });
  }

  Value part_or_pair(bool is_part) {
    Shape shape = last_.array.shape;
    const int64_t axis = 1 + random_.below(shape.size() - 1), length = shape[axis], inner = product(shape, axis + 1);
    const int64_t start = is_part ? random_.below(length) : 0;
    const int64_t size = shape[axis] = is_part ? random_.below(length - start + 1) : 2 * length;
    const auto element = [&](int64_t at) {
      return last_[(at / inner / size * length + (start + at / inner % size) % length) * inner + at % inner];
    };
    if (is_part) return step("Slice" + last_.name, {axis, start, start + size}, shape, element);
    return step("Concat" + last_.name + last_.name, {axis}, shape, element);
  }

  void add_step() {
    const Shape shape = last_.array.shape;
    const int64_t kind = random_.below(shape.size() > 1 ? 7 : 4);
    if (kind == 0) last_ = arithmetic(last_, gathered(shape));
    if (kind == 1) last_ = arithmetic(last_, floats(random_.with_some_ones(shape)));
    if (kind == 2) last_ = arithmetic(floats(random_.with_some_ones({shape.begin() + 1, shape.end()})), last_);
    if (kind == 3) last_ = activation();
    if (kind == 4) last_ = sum();
    if (kind > 4) last_ = part_or_pair(kind == 5);
  }

  RandomArrays& random_;
  const bool strays_;
  const int64_t length_;
  bool has_stray_ = false;
  int steps_ = 0;
  std::string program_;
  std::vector<Array> operands_;
  Value last_;
};

}  // namespace ascend::test
