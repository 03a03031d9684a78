#include "core/array_call.h"

#include <cstdlib>
#include <numeric>

#include "core/checks.h"

namespace ascend {
namespace {

class ArrayCall : public Call {
 public:
  ArrayCall(const Operator& op, const StridedArray& out) : Call(op, out.type), out_(out) { output_is_borrowed = true; }

  // Memory for a dense array like this one, which lasts as long as the call.
  StridedArray stage_for(const StridedArray& array) { return array.dense_at(scratch(array.size() * array.width())); }

  std::optional<StridedArray> staged_out;

 private:
  char* allocate(const Shape& shape, int64_t, size_t) override {
    check_out_shape(out_.shape, shape);
    if (!staged_out && !out_.is_dense()) staged_out = stage_for(out_);
    return staged_out ? staged_out->data : out_.data;
  }

  const StridedArray& out_;
};

// The same elements with the axes from the widest stride to the narrowest. `axis` follows its axis.
StridedArray in_memory_order(const StridedArray& view, int64_t& axis) {
  Shape order(view.shape.size());
  std::iota(order.begin(), order.end(), 0);
  const auto step = [&](int64_t each) { return view.shape[each] > 1 ? std::abs(view.strides[each]) : 0; };
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return step(a) > step(b); });
  StridedArray moved = view;
  for (int64_t place = 0; place < view.rank(); ++place) {
    moved.shape[place] = view.shape[order[place]];
    moved.strides[place] = view.strides[order[place]];
  }
  axis = std::find(order.begin(), order.end(), axis) - order.begin();
  return moved;
}

}  // namespace

void run_on_arrays(const Operator& op, const Attributes& attributes, const std::vector<StridedArray>& inputs,
                   const StridedArray& out, Output known) {
  ArrayCall call(op, out);
  call.inputs.clear();
  for (const StridedArray& input : inputs) {
    if (input.is_dense()) {
      call.inputs.push_back(input.as_tensor());
      continue;
    }
    // An operator that can work in place needs only one dense array for its data and its result.
    const bool becomes_result =
        call.inputs.empty() && op.may_run_in_place && input.type == out.type && input.shape == out.shape;
    const StridedArray stage = becomes_result && known == Output::kNew && out.is_dense() ? out : call.stage_for(input);
    if (becomes_result && !out.is_dense()) call.staged_out = stage;
    copy(stage, input);
    call.inputs.push_back(stage.as_tensor());
  }
  call.output_is_zero = known == Output::kZeroed && out.is_dense();
  call.run_operator(attributes);
  if (call.staged_out) copy(out, *call.staged_out);
}

void run_on_arrays(const char* name, std::string_view attribute, int64_t number,
                   const std::vector<StridedArray>& inputs, const StridedArray& out) {
  const Operator& op = operator_named(name);
  const Attributes attributes(op, [&](const AttributeSpec& spec) {
    return spec.name == attribute ? std::optional<AttributeValue>(number) : std::nullopt;
  });
  run_on_arrays(op, attributes, inputs, out);
}

int64_t fill_axis(int64_t dim, const StridedArray& data) {
  return axis_in_range("dim", dim, std::max<int64_t>(data.rank(), 1));
}

std::vector<int64_t> fill_positions(const StridedArray& index, const StridedArray& data, int64_t axis) {
  check_index_rank("index", index.as_tensor());
  std::vector<int64_t> positions(index.size());
  std::vector<int32_t> narrow(index.type == Type::kInt32 ? index.size() : 0);
  copy(index.dense_at(narrow.empty() ? reinterpret_cast<char*>(positions.data())
                                     : reinterpret_cast<char*>(narrow.data())),
       index);
  std::copy(narrow.begin(), narrow.end(), positions.begin());
  const int64_t length = data.rank() ? data.shape[axis] : 1;
  for (int64_t& position : positions) {
    if (position < -length || position >= length) reject_index(position, -length, length);
    if (position < 0) position += length;
  }
  return positions;
}

void fill_in_place(const StridedArray& data, int64_t axis, const std::vector<int64_t>& positions, uint64_t value) {
  const StridedArray moved = in_memory_order(data, axis);
  if (!moved.is_dense()) return write_slices(moved, axis, positions, reinterpret_cast<const char*>(&value));
  run_on_arrays("IndexFill", "dim", axis, {moved, as_array(positions), as_scalar(value, data.type)}, moved);
}

}  // namespace ascend
