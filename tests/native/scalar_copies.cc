// The operators that only move elements: boxes, masks and repeats.
#include "scalar_operators.h"

namespace ascend::test {
namespace {

Shape coordinates_of(int64_t at, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis--; at /= shape[axis]) coordinates[axis] = at % shape[axis];
  return coordinates;
}

void copy_element(Array& to, int64_t at, const Array& from, int64_t source) {
  std::memcpy(to.element(at), from.element(source), to.width());
}

// The numbers of the data's slices that the mask picks, when it lies over the axes from `axis` on.
std::optional<Shape> picked_slices(const Array& data, const Array& mask, int64_t axis) {
  Shape slices;
  for (int64_t at = 0, size = mask.size(); at < size; ++at) {
    if (!mask.bytes[at]) continue;
    int64_t slice = 0, place = axis;
    for (int64_t coordinate : coordinates_of(at, mask.shape)) {
      if (coordinate >= data.shape[place]) return {};
      slice = slice * data.shape[place++] + coordinate;
    }
    slices.push_back(slice);
  }
  return slices;
}

// With the axes from `first` to `end` as one.
Array taken(const Array& data, int64_t first, int64_t end, const Shape& slices) {
  Shape shape = data.shape;
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), slices.size());
  Array out(data.type, shape);
  const int64_t length = product(data.shape, first, end), width = product(data.shape, end), count = slices.size();
  for (int64_t at = 0, size = out.size(); at < size; ++at) {
    copy_element(out, at, data, (at / width / count * length + slices[at / width % count]) * width + at % width);
  }
  return out;
}

}  // namespace

Shape positions_in_span(int64_t length, int64_t start, int64_t end, int64_t step) {
  start = start < -length ? 0 : start < 0 ? start + length : start;
  end = end < 0 ? end + length : end;
  Shape positions;
  for (int64_t at = start; at < std::min(end, length); ++at) {
    if ((at - start) % step == 0) positions.push_back(at);
  }
  return positions;
}

std::optional<Array> box_write(const Case& test) {
  const Array &starts = test.inputs[1], &ends = test.inputs[2], &steps = test.inputs[3], &value = test.inputs[4];
  Array out = test.inputs[0];
  std::vector<Shape> positions;
  Shape box;
  for (int64_t axis = 0; axis < static_cast<int64_t>(out.shape.size()); ++axis) {
    const int64_t length = out.shape[axis];
    if (axis >= starts.size()) {
      positions.push_back(positions_in_span(length, 0, length, 1));
    } else if (const int64_t step = steps.get<int64_t>(axis); step > 0) {
      positions.push_back(positions_in_span(length, starts.get<int64_t>(axis), ends.get<int64_t>(axis), step));
    } else {
      return {};
    }
    box.push_back(positions.back().size());
  }
  for (int64_t at = 0, size = product(box); at < size; ++at) {
    int64_t place = 0, axis = 0;
    for (int64_t coordinate : coordinates_of(at, box)) {
      place = place * out.shape[axis] + positions[axis][coordinate];
      ++axis;
    }
    copy_element(out, place, value, broadcast_offset(at, box, value.shape));
  }
  return out;
}

std::optional<Array> masked_select(const Case& test) {
  const int64_t axis = test.attributes.axis;
  const auto slices = picked_slices(test.inputs[0], test.inputs[1], axis);
  if (!slices) return {};
  return taken(test.inputs[0], axis, axis + test.inputs[1].shape.size(), *slices);
}

std::optional<Array> masked_write(const Case& test) {
  Array out = test.inputs[0];
  const Array &mask = test.inputs[1], &source = test.inputs[2];
  const auto slices = picked_slices(out, mask, 0);
  if (!slices) return {};
  const int64_t width = product(out.shape, mask.shape.size());
  for (int64_t at = 0, size = slices->size() * width; at < size; ++at) {
    const int64_t place = (*slices)[at / width] * width + at % width;
    const int64_t from = test.op == "MaskedFill" ? at % source.size() : test.attributes.mode == 2 ? place : at;
    copy_element(out, place, source, from);
  }
  return out;
}

std::optional<Array> repeat_interleave(const Case& test) {
  const Array &data = test.inputs[0], &repeats = test.inputs[1];
  const int64_t axis = test.attributes.axis, length = data.shape[axis], entries = repeats.size();
  Shape slices;
  if (test.attributes.cumulative) {
    slices.resize(entries ? std::max<int64_t>(0, repeats.get<int64_t>(entries - 1)) : 0);
    for (int64_t at = 0; at < entries; ++at) {
      const int64_t first = std::max<int64_t>(0, repeats.get<int64_t>(at));
      if (first < static_cast<int64_t>(slices.size())) ++slices[first];
    }
    std::partial_sum(slices.begin(), slices.end(), slices.begin());
    if (!slices.empty() && slices.back() >= length) return {};
  } else {
    for (int64_t at = 0; at < entries; ++at) {
      if (repeats.get<int64_t>(at) < 0 || repeats.get<int64_t>(at) == INT64_MAX) return {};
    }
    for (int64_t at = 0; at < length; ++at) slices.insert(slices.end(), repeats.get<int64_t>(at % entries), at);
  }
  return taken(data, axis, axis + 1, slices);
}

}  // namespace ascend::test
