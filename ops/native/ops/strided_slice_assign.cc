#include "kernels/common/thresholds.h"
#include "ops/shared/indices.h"

namespace ascend {
namespace {

struct Span {
  int64_t start, count, step;
};

int64_t entry(const Tensor& vector, int64_t at) { return reinterpret_cast<const int64_t*>(vector.data)[at]; }

// One for each axis of the data.
std::vector<Span> spans_of(const Call& call) {
  const Tensor &data = call.inputs[0], &starts = call.inputs[1], &ends = call.inputs[2], &steps = call.inputs[3];
  if (starts.rank() != 1 || ends.shape != starts.shape || steps.shape != starts.shape) {
    reject("starts, ends and steps must be vectors of one length");
  }
  check_within("the length of starts", starts.size(), 1, data.rank());
  std::vector<Span> spans;
  for (int64_t size : data.shape) spans.push_back({0, size, 1});
  for (int64_t axis = 0; axis < starts.size(); ++axis) {
    const int64_t step = entry(steps, axis), size = data.shape[axis];
    if (step < 1) reject("steps holds " + std::to_string(step) + ", and each must be positive");
    const int64_t start = slice_bound(entry(starts, axis), size), end = slice_bound(entry(ends, axis), size);
    spans[axis] = {start, start < end ? (end - start - 1) / step + 1 : 0, step};
  }
  return spans;
}

// The value's shape, with as many axes as the box.
Shape aligned_shape(const Shape& value, const Shape& box, bool broadcast) {
  Shape shape = value;
  if (broadcast && shape.size() < box.size()) shape.insert(shape.begin(), box.size() - shape.size(), 1);
  const auto fits = [&](int64_t own, int64_t wanted) { return own == wanted || (broadcast && own == 1); };
  if (!std::equal(shape.begin(), shape.end(), box.begin(), box.end(), fits)) {
    reject("value has shape " + to_text(value) + ", but the box has " + to_text(box));
  }
  return shape;
}

// Neighbouring axes become one wherever a single stride describes both, and the innermost become the piece.
void add_axes(BoxJob& job, const Shape& data, const std::vector<Span>& spans, const Shape& value) {
  for (size_t axis = 0; axis < data.size(); ++axis) {
    const auto [start, count, step] = spans[axis];
    const int64_t stride = product(data, axis + 1) * job.width;
    job.first += start * stride;
    if (count == 1) continue;
    BoxAxis own = {count, step * stride, value[axis] == 1 ? 0 : product(value, axis + 1) * job.width};
    if (!job.axes.empty() && job.axes.back().data_stride == count * own.data_stride &&
        job.axes.back().value_stride == count * own.value_stride) {
      own.count *= job.axes.back().count;
      job.axes.pop_back();
    }
    job.axes.push_back(own);
  }
  if (!job.axes.empty() && job.axes.back().data_stride == job.width && job.axes.back().value_stride == job.width) {
    job.piece_bytes *= job.axes.back().count;
    job.axes.pop_back();
  }
  if (job.axes.empty() || job.piece_bytes >= tuning::kWideSlice)
    job.axes.push_back({1, job.piece_bytes, job.piece_bytes});
}

void run_strided_slice_assign(const Attributes& attributes, Call& call) {
  const Tensor &data = call.inputs[0], &value = call.inputs[4];
  const std::vector<Span> spans = spans_of(call);
  Shape box;
  for (const Span& span : spans) box.push_back(span.count);
  const Shape value_shape = aligned_shape(value.shape, box, attributes.get("broadcast"));
  char* out = call.output(data.shape);
  if (product(box) == 0) {
    if (out != data.data) kernels().copy_in_parallel(call, out, data.data, data.bytes());
    return;
  }
  BoxJob job = {data.data, data.bytes(), 0, {}, value.data, data.width(), data.width(), out};
  add_axes(job, data.shape, spans, value_shape);
  kernels().box.run(job, call);
}

}  // namespace

Operator strided_slice_assign_operator() {
  return {"StridedSliceAssign",
          {{"data"}, {"starts", {Type::kInt64}}, {"ends", {Type::kInt64}}, {"steps", {Type::kInt64}}, {"value"}},
          {flag("broadcast", 1), spelling()},
          all_types(),
          /*may_run_in_place=*/true,
          run_strided_slice_assign,
          kernels().box.names()};
}

}  // namespace ascend
