#include "scalar_operators.h"

#include <cmath>

namespace ascend::test {
namespace {

constexpr int64_t kStray = -1;

struct Half {
  uint16_t bits;

  explicit operator double() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double finite = exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
    const double magnitude = exponent < 31 ? finite : fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
  }
  bool operator<(Half other) const { return double(*this) < double(other); }

  static Half nearest(double value) {
    if (std::isnan(value)) return {0x7e00};
    const double magnitude = std::min(std::abs(value), 65536.0);
    const int exponent = magnitude < 0x1p-14 ? -14 : std::ilogb(magnitude);
    const int steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
    return {static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) + (exponent + 14) * 1024 + steps)};
  }
};

template <class Body>
void with_number_type(Type type, Body body) {
  if (type == Type::kFloat16) return body(Half{});
  if (type == Type::kFloat32) return body(float{});
  if (type == Type::kFloat64) return body(double{});
  if (type == Type::kInt8) return body(int8_t{});
  if (type == Type::kInt16) return body(int16_t{});
  if (type == Type::kInt32) return body(int32_t{});
  if (type == Type::kInt64) return body(int64_t{});
  if (type == Type::kUint8) return body(uint8_t{});
  if (type == Type::kUint16) return body(uint16_t{});
  if (type == Type::kUint32) return body(uint32_t{});
  body(uint64_t{});
}

template <class T>
T combined(std::string_view reduction, T old, T update) {
  if (reduction == "max") return update < old ? old : update;
  if (reduction == "min") return old < update ? old : update;
  using Exact = std::conditional_t<std::is_integral_v<T>, uint64_t, std::conditional_t<std::is_class_v<T>, double, T>>;
  const Exact result = reduction == "add" ? Exact(old) + Exact(update) : Exact(old) * Exact(update);
  if constexpr (std::is_same_v<T, Half>) {
    return Half::nearest(result);
  } else {
    return static_cast<T>(result);
  }
}

std::vector<int64_t> positions_of(const Array& indices, int64_t length, bool wrap_negative) {
  std::vector<int64_t> positions(indices.size());
  for (size_t at = 0; at < positions.size(); ++at) {
    int64_t index = indices.type == Type::kInt64   ? indices.get<int64_t>(at)
                    : indices.type == Type::kInt32 ? indices.get<int32_t>(at)
                    : indices.type == Type::kInt16 ? indices.get<int16_t>(at)
                    : indices.type == Type::kInt8  ? indices.get<int8_t>(at)
                                                   : indices.get<uint8_t>(at);
    if (index < 0 && wrap_negative) index += length;
    positions[at] = 0 <= index && index < length ? index : kStray;
  }
  return positions;
}

bool has_stray(const std::vector<int64_t>& positions) {
  return std::find(positions.begin(), positions.end(), kStray) != positions.end();
}

std::optional<Array> one_hot(const Settings& attributes, const std::vector<Array>& inputs) {
  const Array &indices = inputs[0], &on = inputs[2], &off = inputs[3];
  const int64_t classes = inputs[1].get<int64_t>(0), inner = product(indices.shape, attributes.axis);
  const auto positions = positions_of(indices, classes, attributes.wrap_negative);
  if (attributes.strict && has_stray(positions)) return {};
  Shape shape = indices.shape;
  shape.insert(shape.begin() + attributes.axis, classes);
  Array out(on.type, shape);
  for (int64_t at = 0, size = out.size(); at < size; ++at) {
    const bool hit = positions[at / inner / classes * inner + at % inner] == at / inner % classes;
    std::memcpy(out.element(at), (hit ? on : off).element(0), out.width());
  }
  return out;
}

std::optional<Array> gather(const Settings& attributes, const Array& params, const Array& indices) {
  const int64_t axis = attributes.axis, batch_dims = attributes.batch_dims, length = params.shape[axis];
  const auto positions = positions_of(indices, length, attributes.wrap_negative);
  if (attributes.strict && has_stray(positions)) return {};
  const Shape rows(params.shape.begin(), params.shape.begin() + axis);
  Shape index_rows(indices.shape.begin(), indices.shape.begin() + batch_dims), shape = rows;
  index_rows.resize(axis, 1);
  shape.insert(shape.end(), indices.shape.begin() + batch_dims, indices.shape.end());
  shape.insert(shape.end(), params.shape.begin() + axis + 1, params.shape.end());
  const int64_t picks = product(indices.shape, batch_dims), inner = product(params.shape, axis + 1);
  Array out(params.type, shape);
  for (int64_t at = 0, size = out.size(); at < size; ++at) {
    const int64_t row = at / inner / picks;
    const int64_t position = positions[broadcast_offset(row, rows, index_rows) * picks + at / inner % picks];
    if (position == kStray) continue;
    std::memcpy(out.element(at), params.element((row * length + position) * inner + at % inner), out.width());
  }
  return out;
}

std::optional<Array> scatter(const Case& test) {
  Array out = test.inputs[0];
  const Array& source = test.inputs[2];
  const bool fills = test.op == "IndexFill", copies = test.op == "IndexCopy", gathers = test.op == "GatherReduce";
  const int64_t dim = test.attributes.axis, length = out.shape[dim], inner = product(out.shape, dim + 1);
  const auto targets = positions_of(test.inputs[1], length, true);
  const auto sources = gathers ? positions_of(test.inputs[3], source.shape[dim], true) : std::vector<int64_t>{};
  if (has_stray(targets) || has_stray(sources)) return {};
  Shape updates = out.shape;
  const int64_t count = updates[dim] = targets.size();
  for (int64_t at = 0, size = product(updates); at < size; ++at) {
    const int64_t row = at / inner / count, edge = at / inner % count;
    const int64_t to = (row * length + targets[edge]) * inner + at % inner;
    if (fills || copies) {
      std::memcpy(out.element(to), source.element(fills ? 0 : at), out.width());
      continue;
    }
    with_number_type(out.type, [&](auto zero) {
      using T = decltype(zero);
      T update = source.get<T>(gathers ? (row * source.shape[dim] + sources[edge]) * inner + at % inner : at);
      if (gathers) {
        const Array& weight = test.inputs[4];
        update = combined("mul", update, weight.get<T>(broadcast_offset(at, updates, weight.shape)));
      }
      out.set(to, combined(test.attributes.reduction, out.get<T>(to), update));
    });
  }
  return out;
}

// The running value of float16 is a float.
template <class T, class Sum>
T pooled(const Case& test, const std::vector<int64_t>& positions, int64_t begin, int64_t end, int64_t column) {
  const Array &table = test.inputs[0], &weights = test.inputs[4];
  const int64_t mode = test.attributes.mode, count = std::max<int64_t>(0, end - begin), width = table.shape[1];
  Sum result = mode == 2 ? -INFINITY : count > 16 && (count > 256 || width > 256) ? -0.0 : 0.0;
  for (int64_t at = begin; at < end; ++at) {
    Sum term = double(table.get<T>(positions[at] * width + column));
    if (test.attributes.weighted) term *= Sum(double(weights.get<T>(at)));
    result = mode != 2 ? result + term : at == begin || term > result ? term : result;
  }
  if (mode == 1 && count > 0) result /= Sum(count);
  if (mode != 2 && test.inputs[1].shape.size() > 1 && result == 0) result = 0;
  if constexpr (std::is_same_v<T, Half>) {
    return Half::nearest(result);
  } else {
    return result;
  }
}

std::optional<Array> embedding_bag(const Case& test) {
  const Array &table = test.inputs[0], &indices = test.inputs[1], &starts = test.inputs[2], &ends = test.inputs[3];
  const auto positions = positions_of(indices, table.shape[0], true);
  if (test.attributes.strict && has_stray(positions)) return {};
  const bool padded = indices.shape.size() > 1;
  const int64_t length = indices.shape.back(), width = table.shape[1];
  const auto clamped = [&](int64_t bound) {
    return bound < -length ? 0 : bound < 0 ? bound + length : std::min(bound, length);
  };
  Shape shape = padded ? Shape(indices.shape.begin(), indices.shape.end() - 1) : starts.shape;
  const int64_t bags = product(shape);
  shape.push_back(width);
  Array out(table.type, shape);
  for (int64_t bag = 0; bag < bags; ++bag) {
    const int64_t begin = padded ? bag * length : clamped(starts.get<int64_t>(bag));
    const int64_t end = padded ? begin + length : clamped(ends.get<int64_t>(bag));
    if (begin < end && has_stray({positions.begin() + begin, positions.begin() + end})) return {};
    for (int64_t column = 0, to = bag * width; column < width; ++column, ++to) {
      if (out.type == Type::kFloat16) out.set(to, pooled<Half, float>(test, positions, begin, end, column));
      if (out.type == Type::kFloat32) out.set(to, pooled<float, float>(test, positions, begin, end, column));
      if (out.type == Type::kFloat64) out.set(to, pooled<double, double>(test, positions, begin, end, column));
    }
  }
  return out;
}

Array arg_top_k(const Case& test) {
  const Array& data = test.inputs[0];
  const int64_t axis = test.attributes.axis, length = data.shape[axis], k = test.inputs[1].get<int64_t>(0);
  const int64_t inner = product(data.shape, axis + 1), lines = product(data.shape, 0, axis) * inner;
  Shape shape = data.shape, order(length);
  shape[axis] = k;
  Array out(Type::kInt64, shape);
  with_number_type(data.type, [&](auto number) {
    for (int64_t line = 0; line < lines; ++line) {
      const auto place = [&](int64_t at, int64_t size) { return (line / inner * size + at) * inner + line % inner; };
      const auto is_less = [&](int64_t left, int64_t right) {
        const auto a = data.get<decltype(number)>(place(left, length));
        const auto b = data.get<decltype(number)>(place(right, length));
        return a < b || (std::isnan(double(b)) && !std::isnan(double(a)));
      };
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](int64_t a, int64_t b) { return test.attributes.largest ? is_less(b, a) : is_less(a, b); });
      for (int64_t at = 0; at < k; ++at) out.set(place(at, k), order[at]);
    }
  });
  return out;
}

bool is_nan(const Array& array, int64_t at) {
  if (array.type == Type::kFloat16) return std::isnan(double(array.get<Half>(at)));
  if (array.type == Type::kFloat32) return std::isnan(array.get<float>(at));
  return array.type == Type::kFloat64 && std::isnan(array.get<double>(at));
}

}  // namespace

int64_t broadcast_offset(int64_t at, const Shape& full, const Shape& narrow) {
  int64_t offset = 0, stride = 1;
  for (size_t back = 1; back <= narrow.size(); ++back) {
    const int64_t size = narrow[narrow.size() - back], full_size = full[full.size() - back];
    if (size != 1) offset += at % full_size * stride;
    at /= full_size;
    stride *= size;
  }
  return offset;
}

std::optional<Array> expected_result(const Case& test) {
  if (test.op == "OneHot") return one_hot(test.attributes, test.inputs);
  if (test.op == "GatherV2") return gather(test.attributes, test.inputs[0], test.inputs[1]);
  if (test.op == "Fused") return gather(test.attributes, test.inputs[1], test.inputs[2]);
  if (test.op == "EmbeddingBag") return embedding_bag(test);
  if (test.op == "StridedSliceAssign") return box_write(test);
  if (test.op == "MaskedSelect") return masked_select(test);
  if (test.op == "MaskedFill" || test.op == "MaskedScatter") return masked_write(test);
  if (test.op == "RepeatInterleave") return repeat_interleave(test);
  if (test.op == "IndexMatMul") return index_mat_mul(test);
  if (!test.attributes.interpolation.empty()) return sampled(test);
  if (test.op == "ArgTopK") return arg_top_k(test);
  if (test.op == "EdgeMap" || (test.op == "EdgeReduce" && !test.edges)) return test.edges;
  if (test.op == "EdgeReduce") {
    return scatter({"IndexReduce", test.attributes, {test.inputs[0], test.inputs[1], *test.edges}});
  }
  return scatter(test);
}

bool same_bits(const Array& a, const Array& b) {
  if (a.type != b.type || a.shape != b.shape) return false;
  if (a.bytes == b.bytes) return true;
  for (int64_t at = 0, size = a.size(); at < size; ++at) {
    if (std::memcmp(a.element(at), b.element(at), a.width()) && !(is_nan(a, at) && is_nan(b, at))) return false;
  }
  return true;
}

}  // namespace ascend::test
