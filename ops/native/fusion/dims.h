// Sizes, strides and lists of axes. A plan makes many of them, so they need no allocation.
#pragma once

#include <utility>

#include "core/checks.h"

namespace ascend::fusion {

constexpr int kMostAxes = 16;

template <class Item>
class Short {
 public:
  Short() = default;
  Short(int count, Item each) {
    while (count_ < count) push_back(each);
  }
  Short(std::initializer_list<Item> items) : Short(items.begin(), items.end()) {}
  explicit Short(const Shape& items) : Short(items.data(), items.data() + items.size()) {}
  Short(const Item* first, const Item* end) { append(first, end); }

  int size() const { return count_; }
  Item& operator[](int at) { return items_[at]; }
  const Item& operator[](int at) const { return items_[at]; }
  const Item& back() const { return items_[count_ - 1]; }
  const Item* begin() const { return items_; }
  const Item* end() const { return items_ + count_; }

  void push_back(Item item) {
    if (count_ == kMostAxes) reject("a value has too many axes");
    items_[count_++] = item;
  }
  void append(const Item* first, const Item* end) {
    for (; first != end; ++first) push_back(*first);
  }
  // The place of the item, or -1.
  int find(Item item) const {
    const Item* found = std::find(begin(), end(), item);
    return found == end() ? -1 : static_cast<int>(found - begin());
  }

  bool operator==(const Short& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }
  bool operator!=(const Short& other) const { return !(*this == other); }

 private:
  Item items_[kMostAxes] = {};
  int count_ = 0;
};

using Dims = Short<int64_t>;
using Axes = Short<int8_t>;

inline Shape as_shape(const Dims& sizes) { return {sizes.begin(), sizes.end()}; }

// In the axes [first, end). Region has checked that this cannot overflow.
inline int64_t elements(const Dims& sizes, int first = 0, int end = kMostAxes) {
  int64_t count = 1;
  for (int axis = first; axis < std::min(end, sizes.size()); ++axis) count *= sizes[axis];
  return count;
}

inline Axes in_order(int rank) {
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(static_cast<int8_t>(axis));
  return axes;
}

[[noreturn]] inline void reject_shapes(const Dims& left, const Dims& right) {
  reject("the shapes " + to_text(as_shape(left)) + " and " + to_text(as_shape(right)) + " do not fit");
}

}  // namespace ascend::fusion
