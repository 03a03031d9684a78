#include "random_cases.h"

#include "random_edges.h"
#include "random_samples.h"

namespace ascend::test {
namespace {

class RandomCases : RandomArrays {
 public:
  using RandomArrays::RandomArrays;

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

  Case make(const Operator& op, Type type, const Geometry& geometry, bool strays) {
    Case test{op.name, {}, {}};
    const auto& [shape, dim, count] = geometry;
    Settings& attributes = test.attributes;
    attributes.axis = dim;
    if (test.op == "StridedSliceAssign") return with_box(test, values(type, shape), strays);
    if (test.op.rfind("Masked", 0) == 0) return with_mask(test, values(type, shape), strays);
    if (test.op == "RepeatInterleave") return with_repeats(test, values(type, shape), strays);
    if (test.op == "ArgTopK") return with_k(test, values(type, shape), count);
    if (test.op == "IndexMatMul") return with_matrices(test, type, geometry, strays);
    if (test.op == "GridSampler" || test.op == "DeformableAttention" || test.op == "RoiSampler") {
      return RandomSamples(*this, geometry).make(test.op, strays);
    }
    if (test.op == "Fused") {  // the edge programs take the engine through its other steps
      attributes.wrap_negative = attributes.strict = 1;
      attributes.program = "Gather x0 x1 axis=" + std::to_string(dim) + "; Return t0";
      test.inputs = {values(type, {}), values(type, shape),
                     indices(one_of(index_types()), {count}, shape[dim], true, strays)};
      return test;
    }
    const bool scatters = op.may_run_in_place;
    attributes.wrap_negative = scatters || below(2);
    attributes.strict = below(2);
    const char* const reductions[] = {"add", "mul", "max", "min"};
    attributes.reduction = reductions[type == Type::kFloat16 ? 2 + below(2) : below(4)];
    if (test.op.rfind("Edge", 0) == 0) return RandomEdges(*this, geometry, strays).completed(test);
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
  static Array vector_of(const Shape& numbers) {
    Array array(Type::kInt64, {static_cast<int64_t>(numbers.size())});
    for (size_t at = 0; at < numbers.size(); ++at) array.set(at, numbers[at]);
    return array;
  }

  Case with_box(Case test, const Array& data, bool strays) {
    Shape starts, ends, steps, box = data.shape;
    for (size_t axis = 0, cut = 1 + below(box.size()); axis < cut; ++axis) {
      const int64_t length = box[axis], margin = length / 3 + 1;
      starts.push_back(one_of<int64_t>({0, INT64_MIN, below(margin), below(margin) - length, below(length + 2)}));
      ends.push_back(one_of<int64_t>({length, INT64_MAX, length - below(margin), -1 - below(margin)}));
      steps.push_back(below(40) ? one_of<int64_t>({1, 1, 1, 2, 3}) : INT64_MAX);
      box[axis] = positions_in_span(length, starts[axis], ends[axis], steps[axis]).size();
    }
    if (strays && below(2)) steps[below(steps.size())] = -below(2);
    test.attributes.broadcast = below(2);
    if (test.attributes.broadcast) box = with_some_ones({box.begin() + below(box.size() + 1), box.end()});
    test.inputs = {data, vector_of(starts), vector_of(ends), vector_of(steps), values(data.type, box)};
    test.fault = Fault::kValue;
    return test;
  }

  Case with_mask(Case test, const Array& data, bool strays) {
    const bool selects = test.op == "MaskedSelect";
    const int64_t dim = test.attributes.axis, axis = selects && below(2) ? dim : 0;
    const auto end = below(2) ? data.shape.end() : data.shape.begin() + dim + 1;
    Shape sizes(data.shape.begin() + axis, end), slice(end, data.shape.end());
    if (int64_t& size = sizes[below(sizes.size())]; strays) size += size && below(2) ? -1 : 1;
    Array mask(Type::kBool, sizes);
    const int64_t percent = one_of<int64_t>({0, 2, 50, 50, 50, 98, 100}), run = one_of<int64_t>({1, 1, 100});
    for (int64_t at = 0, size = mask.size(); at < size; ++at) {
      mask.bytes[at] = at % run ? mask.bytes[at - 1] : below(100) < percent;
    }
    test.attributes.axis = axis;
    test.attributes.mode = below(3);
    const int64_t needed = std::count(mask.bytes.begin(), mask.bytes.end(), 1) * product(slice);
    const Shape sources[] = {{needed + below(3)}, {needed}, data.shape};
    test.inputs = {data, mask};
    if (test.op == "MaskedFill") test.inputs.push_back(values(data.type, below(2) ? slice : Shape{}));
    if (test.op == "MaskedScatter") test.inputs.push_back(values(data.type, sources[test.attributes.mode]));
    return test;
  }

  Case with_repeats(Case test, const Array& data, bool strays) {
    const bool cumulative = below(3) == 0;
    test.attributes.cumulative = cumulative;
    const int64_t most = data.size() < 2000 ? one_of<int64_t>({1, 4, 9, 70}) : 4;
    Shape counts(cumulative || below(2) ? data.shape[test.attributes.axis] + (cumulative && strays) : 1);
    for (int64_t& count : counts) count = below(most + 1) - (cumulative && strays);
    if (cumulative) {
      std::partial_sum(counts.begin(), counts.end(), counts.begin());
    } else if (strays && !counts.empty()) {
      counts[below(counts.size())] = counts.size() > 1 && below(2) ? INT64_MAX : -1;
      test.fault = Fault::kValue;
    }
    test.inputs = {data, vector_of(counts)};
    return test;
  }

  // Large geometries get matrices that are just too small for the host to divide, so that our own tasks are used.
  Case with_matrices(Case test, Type type, const Geometry& geometry, bool strays) {
    const bool is_large = product(geometry.shape) > 20'000, on_left = below(2);
    const int64_t height = is_large ? 96 : one_of<int64_t>({1, 5, 16, 64, 272});
    const int64_t width = is_large ? 100 : one_of<int64_t>({1, 7, 33, 260});
    const int64_t count = 1 + below(5), other = is_large || below(2) ? 1 : below(4);
    const Shape batch = {is_large ? 30 : geometry.count % 9, 1 + below(2)};
    Shape x_shape = below(4) ? batch : with_some_ones(batch);
    x_shape.insert(x_shape.end(), {on_left ? width : other, on_left ? other : height});
    test.attributes.on_left = on_left;
    test.attributes.reorder = below(3) == 0;
    test.inputs = {values(type, {count, height, width}),
                   indices(one_of(index_types()), below(4) ? batch : with_some_ones(batch), count, true, strays),
                   values(type, x_shape), Array(Type::kAbsent, {})};
    return test;
  }

  Case with_k(Case test, Array data, int64_t count) {
    // Copies of a few elements make ties.
    for (int64_t at = 9, size = below(2) ? data.size() : 0; at < size; ++at) {
      std::memcpy(data.element(at), data.element(below(9)), data.width());
    }
    test.attributes.largest = below(2);
    const int64_t k = std::min(below(2) ? count : below(40), data.shape[test.attributes.axis]);
    test.inputs = {data, vector_of({k})};
    return test;
  }
};

RandomCases cases(0);

}  // namespace

void seed_cases(uint64_t seed) { cases = RandomCases(seed); }

Geometry random_geometry() { return cases.geometry(); }

Case random_case(const Operator& op, Type type, const Geometry& geometry, bool strays) {
  return cases.make(op, type, geometry, strays);
}

}  // namespace ascend::test
