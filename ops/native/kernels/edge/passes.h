// An edge program as passes over rows, one row per edge.
// Gathering, slicing and repeating only change where a row is found. Every other step is a pass into a scratch row.
#pragma once

#include <optional>

#include "core/tensor.h"

namespace ascend {

enum class Action { kCopy, kNeg, kAbs, kRelu, kLeakyRelu, kSum, kAdd, kSub, kMul, kDiv, kMax, kMin };

// Memory that has a row for each edge.
struct Store {
  enum Kind { kOperand, kScratch, kOutput } kind;
  int64_t width;                     // elements from one row to the next; 0 where all edges share a row
  size_t operand = 0;                // its place among the call's inputs
  std::optional<size_t> index = {};  // the input that picks each edge's row of an operand
};

// A value of the program: `count` rows, each a strided part of its store's.
struct Rows {
  size_t store;
  int64_t count, offset;
  Shape sizes, strides;

  int64_t size() const { return product(sizes); }
  Shape shape() const;
  bool is_dense() const;
  Rows sliced(size_t axis, int64_t start, int64_t end) const;  // the axis counts within a row
  Rows expanded(const Shape& wider) const;
};

// `right` is read only by the actions from kAdd on. For kSum, `left` has one more axis than `out`.
struct Pass {
  Action action;
  Rows out, left, right;
  float slope = 0;
};

class PassList {
 public:
  // `count` rows of the shape `sizes`, in one of the call's inputs.
  Rows operand(size_t place, int64_t count, const Shape& sizes);
  // `table` must lie in an operand.
  Rows gathered(const Rows& table, size_t index, int64_t count);
  Rows reshaped(const Rows& rows, const Shape& sizes);
  Rows mapped(Action action, const Rows& rows, float slope = 0);
  Rows combined(Action action, const Rows& left, const Rows& right, int64_t count, const Shape& sizes);
  Rows joined(const std::vector<Rows>& parts, size_t axis, const Shape& sizes);
  Rows summed(const Rows& rows);

  // One of these two ends the list.
  void write(const Rows& result);
  void reduce(Action action, const Rows& result);

  std::vector<Store> stores;
  std::vector<Pass> passes;

 private:
  Rows add(const Store& store, int64_t count, const Shape& sizes);
  Rows scratch(int64_t count, const Shape& sizes) { return add({Store::kScratch, product(sizes)}, count, sizes); }
  Rows dense(const Rows& rows) { return rows.is_dense() ? rows : mapped(Action::kCopy, rows); }
};

}  // namespace ascend
