#include "kernels/edge/passes.h"

namespace ascend {
namespace {

Shape dense_strides(const Shape& sizes) {
  Shape strides(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) strides[axis] = product(sizes, axis + 1);
  return strides;
}

}  // namespace

Shape Rows::shape() const {
  Shape whole = {count};
  whole.insert(whole.end(), sizes.begin(), sizes.end());
  return whole;
}

bool Rows::is_dense() const {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1 && strides[axis] != product(sizes, axis + 1)) return false;
  }
  return true;
}

Rows Rows::sliced(size_t axis, int64_t start, int64_t end) const {
  Rows part = *this;
  part.offset += start * strides[axis];
  part.sizes[axis] = end - start;
  return part;
}

Rows Rows::expanded(const Shape& wider) const {
  Rows repeated = {store, count, offset, wider, Shape(wider.size())};
  const size_t added = wider.size() - sizes.size();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    repeated.strides[added + axis] = sizes[axis] == 1 ? 0 : strides[axis];
  }
  return repeated;
}

Rows PassList::add(const Store& store, int64_t count, const Shape& sizes) {
  stores.push_back(store);
  return {stores.size() - 1, count, 0, sizes, dense_strides(sizes)};
}

Rows PassList::operand(size_t place, int64_t count, const Shape& sizes) {
  return add({Store::kOperand, count == 1 ? 0 : product(sizes), place}, count, sizes);
}

Rows PassList::gathered(const Rows& table, size_t index, int64_t count) {
  Store picked = stores[table.store];
  picked.index = index;
  stores.push_back(picked);
  return {stores.size() - 1, count, table.offset, table.sizes, table.strides};
}

Rows PassList::reshaped(const Rows& rows, const Shape& sizes) {
  const Rows source = dense(rows);
  return {source.store, source.count, source.offset, sizes, dense_strides(sizes)};
}

Rows PassList::mapped(Action action, const Rows& rows, float slope) {
  const Rows out = scratch(rows.count, rows.sizes);
  passes.push_back({action, out, rows, rows, slope});
  return out;
}

Rows PassList::combined(Action action, const Rows& left, const Rows& right, int64_t count, const Shape& sizes) {
  const Rows out = scratch(count, sizes);
  passes.push_back({action, out, left.expanded(sizes), right.expanded(sizes)});
  return out;
}

Rows PassList::joined(const std::vector<Rows>& parts, size_t axis, const Shape& sizes) {
  const Rows out = scratch(parts[0].count, sizes);
  int64_t start = 0;
  for (const Rows& part : parts) {
    passes.push_back({Action::kCopy, out.sliced(axis, start, start + part.sizes[axis]), part, part});
    start += part.sizes[axis];
  }
  return out;
}

Rows PassList::summed(const Rows& rows) {
  const Rows terms = dense(rows), out = scratch(rows.count, {rows.sizes.begin(), rows.sizes.end() - 1});
  passes.push_back({Action::kSum, out, terms, terms});
  return out;
}

void PassList::write(const Rows& result) {
  const Store store = stores[result.store];
  const bool fills_scratch = store.kind == Store::kScratch && result.is_dense() && result.size() == store.width;
  stores[fills_scratch ? result.store : mapped(Action::kCopy, result).store].kind = Store::kOutput;
}

void PassList::reduce(Action action, const Rows& result) {
  const Rows targets = add({Store::kOutput, result.size()}, result.count, result.sizes);
  passes.push_back({action, targets, targets, result});
}

}  // namespace ascend
