#include "ops/shared/scatters.h"

namespace ascend {
namespace {

bool is_one(const Tensor& weight) {
  if (weight.size() != 1) return false;
  const uint64_t bits = scalar_pattern("weight", weight) >> (64 - 8 * weight.width());
  if (weight.type == Type::kFloat16) return bits == 0x3c00;
  if (weight.type == Type::kFloat32) return bits == 0x3f800000;
  return bits == (weight.type == Type::kFloat64 ? 0x3ff0000000000000 : 1);
}

// The weight's shape at the rank of the messages that it multiplies.
Shape aligned_weight_shape(const Tensor& weight, const Shape& messages) {
  Shape shape = weight.shape;
  bool fits = shape.size() <= messages.size();
  if (fits) shape.insert(shape.begin(), messages.size() - shape.size(), 1);
  for (size_t at = 0; fits && at < shape.size(); ++at) fits = shape[at] == 1 || shape[at] == messages[at];
  if (!fits) reject("weight " + to_text(weight.shape) + " does not broadcast to " + to_text(messages));
  return shape;
}

Weights weights_for(const char* data, const Shape& shape, const Shape& messages, size_t dim) {
  const auto stride = [&](size_t at) { return shape[at] == 1 ? 0 : product(shape, at + 1); };
  Weights weights;
  weights.data = data;
  weights.edge_stride = stride(dim);
  std::vector<BatchAxis> inner;
  for (size_t at = 0; at < shape.size(); ++at) {
    if (at != dim) push_axis(at < dim ? weights.outer : inner, messages[at], stride(at));
  }
  if (!inner.empty()) {
    weights.per_element = inner.back().stride != 0;
    inner.pop_back();
  }
  int64_t segments = 1;
  for (const BatchAxis& axis : inner) segments *= axis.size;
  for (int64_t segment = 0; segment < segments; ++segment) weights.segments.push_back(batch_offset(inner, segment));
  return weights;
}

void run_gather_reduce(const Attributes& attributes, Call& call) {
  const Tensor &source = call.inputs[2], &source_index = call.inputs[3], &weight = call.inputs[4];
  const Reduction reduction = reduction_for(attributes, source.type);
  const ScatterCall scatter(attributes.get("dim"), call);
  check_index_rank("source_index", source_index);
  if (source_index.size() != scatter.count()) {
    reject("index has " + std::to_string(scatter.count()) + " entries, but source_index has " +
           std::to_string(source_index.size()));
  }
  const Shape source_shape = at_least_1d(source.shape), messages = scatter.shape_with(scatter.count());
  const int64_t source_length = source_shape.size() == messages.size() ? source_shape[scatter.dim()] : 0;
  scatter.check_source(source, source_length);
  const Shape weight_shape = aligned_weight_shape(weight, messages);
  if (call.inputs[0].size() == 0) kernels().check_range(raw_indices(source_index), source_length, true);
  scatter.run([&](const Scatter& job) {
    const Positions picks(source_index, source_length);
    const bool weighted = job.count > 0 && !is_one(weight);
    kernels().reduce.run({job, source.type, reduction, source.data, source_length, picks.data(),
                          weighted ? weights_for(weight.data, weight_shape, messages, scatter.dim()) : Weights{}},
                         call);
  });
}

}  // namespace

Operator gather_reduce_operator() {
  return {"GatherReduce",
          {{"data"}, {"index", index_types()}, {"source"}, {"source_index", index_types()}, {"weight"}},
          {required_integer("dim"), reduction_attribute(), spelling()},
          number_types(),
          /*may_run_in_place=*/true,
          run_gather_reduce,
          kernels().reduce.names()};
}

}  // namespace ascend
