#include "two_phase/work.h"

#include <cstdlib>
#include <numeric>

#include "core/array_call.h"

namespace ascend {
namespace {

template <class Word>
Tensor scalar(const Word& word, Type type) {
  return {reinterpret_cast<const char*>(&word), type, {}};
}

// The other attributes keep their defaults.
void run(const char* name, std::string_view attribute, int64_t number, std::vector<Tensor> inputs, const View& out) {
  const Operator& op = operator_named(name);
  const Attributes attributes(op, [&](const AttributeSpec& spec) {
    return spec.name == attribute ? std::optional<AttributeValue>(number) : std::nullopt;
  });
  ArrayCall(op, std::move(inputs), out.as_tensor()).run_operator(attributes);
}

// The same elements with the axes from the widest stride to the narrowest. `axis` follows its axis.
View in_memory_order(const View& view, int64_t& axis) {
  Shape order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  const auto step = [&](int64_t each) { return view.shape[each] > 1 ? std::abs(view.strides[each]) : 0; };
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return step(a) > step(b); });
  View moved = view;
  for (int64_t place = 0; place < view.rank(); ++place) {
    moved.shape[place] = view.shape[order[place]];
    moved.strides[place] = view.strides[order[place]];
  }
  axis = std::find(order.begin(), order.end(), axis) - order.begin();
  return moved;
}

}  // namespace

uint64_t element_of(const View& view) {
  uint64_t element = 0;
  copy(view.dense_at(reinterpret_cast<char*>(&element)), view);
  return element;
}

int64_t fill_axis(int64_t dim, const View& data) {
  return axis_in_range("dim", dim, std::max<int64_t>(data.rank(), 1));
}

std::vector<int64_t> fill_positions(const Tensor& index, const View& data, int64_t axis) {
  check_index_rank("index", index);
  const auto widened = [&](auto* first) { return std::vector<int64_t>(first, first + index.size()); };
  std::vector<int64_t> positions = index.type == Type::kInt32 ? widened(reinterpret_cast<const int32_t*>(index.data))
                                                              : widened(reinterpret_cast<const int64_t*>(index.data));
  const int64_t length = data.rank() ? data.shape[axis] : 1;
  for (int64_t& position : positions) {
    if (position < -length || position >= length) reject_index(position, -length, length);
    if (position < 0) position += length;
  }
  return positions;
}

void one_hot(const View& indices, uint64_t on, uint64_t off, int64_t axis, const View& out) {
  const Tensor classes = scalar(out.shape[axis], Type::kInt64);
  run("OneHot", "axis", axis, {indices.as_tensor(), classes, scalar(on, out.type), scalar(off, out.type)}, out);
}

void fill_copy(const View& data, int64_t dim, const Tensor& index, uint64_t value, const View& out) {
  run("IndexFill", "dim", dim, {data.as_tensor(), index, scalar(value, out.type)}, out);
}

void fill_in_place(const View& data, int64_t dim, const Tensor& index, uint64_t value) {
  int64_t axis = fill_axis(dim, data);
  const View moved = in_memory_order(data, axis);
  if (moved.is_dense()) return fill_copy(moved, axis, index, value, moved);
  write_slices(moved, axis, fill_positions(index, moved, axis), reinterpret_cast<const char*>(&value));
}

}  // namespace ascend
