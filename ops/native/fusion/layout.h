// Where a value's elements lie. Axis 0 of each list here counts the items of a tile, and the value's own axes follow.
#pragma once

#include <optional>

#include "fusion/region.h"

namespace ascend::fusion {

// In elements.
struct Layout {
  int store = -1;
  int64_t offset = 0;
  Dims strides = {};

  bool operator==(const Layout& other) const {
    return store == other.store && offset == other.offset && strides == other.strides;
  }
};

inline Dims with_items(int64_t items, const Dims& shape) {
  Dims sizes = {items};
  sizes.append(shape.begin(), shape.end());
  return sizes;
}

// The axes in their order, but for `inner`, which comes last. An axis of size 1 gets the stride 0.
inline Dims dense_strides(const Dims& sizes, int inner) {
  Dims strides(sizes.size(), 0);
  int64_t stride = sizes[inner];
  strides[inner] = stride != 1;
  for (int axis = sizes.size() - 1; axis >= 0; --axis) {
    if (axis == inner || sizes[axis] == 1) continue;
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  return strides;
}

inline Dims dense_strides(const Dims& sizes) { return dense_strides(sizes, sizes.size() - 1); }

// The source's elements, along the axes of its reader.
inline Layout aligned(const Layout& source, const Link& link) {
  Layout layout = {source.store, source.offset, {source.strides[0]}};
  for (int axis : link.axes) layout.strides.push_back(axis == Link::kRepeated ? 0 : source.strides[axis + 1]);
  return layout;
}

inline Layout viewed(const Layout& source, const Value& view) {
  Layout layout = aligned(source, view.links[0]);
  for (int axis = 0; axis < view.starts.size(); ++axis) layout.offset += view.starts[axis] * source.strides[axis + 1];
  for (int axis = 1; axis < layout.strides.size(); ++axis) layout.strides[axis] *= view.steps[axis - 1];
  return layout;
}

// Nothing if no strides describe the elements in the shape `to`. The two shapes have no axis of items.
inline std::optional<Layout> reshaped(const Layout& source, const Dims& from, const Dims& to) {
  Layout layout = {source.store, source.offset, with_items(source.strides[0], Dims(to.size(), 0))};
  if (elements(to) == 0) return layout;
  int next = from.size() - 1;
  int64_t left = 1, stride = 0;  // of the evenly spaced run that is being dealt out
  for (int axis = to.size() - 1; axis >= 0; --axis) {
    if (to[axis] == 1) continue;
    for (; left % to[axis] != 0; left *= from[next--]) {
      if (left == 1) stride = source.strides[next + 1];
      if (from[next] != 1 && source.strides[next + 1] != stride * left) return std::nullopt;
    }
    layout.strides[axis + 1] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return layout;
}

}  // namespace ascend::fusion
