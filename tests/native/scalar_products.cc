// IndexMatMul as plain loops.
#include "scalar_operators.h"

namespace ascend::test {
namespace {

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

template <class Real>
void multiply(const Tensor& left, const Tensor& right, const Tensor& result) {
  const int64_t rows = left.shape[left.rank() - 2], depth = left.shape.back(), columns = right.shape.back();
  const Shape batch = batch_of(result.shape);
  Real* out = reinterpret_cast<Real*>(const_cast<char*>(result.data));
  for (int64_t at = 0; at < product(batch); ++at) {
    const Real* a =
        reinterpret_cast<const Real*>(left.data) + broadcast_offset(at, batch, batch_of(left.shape)) * rows * depth;
    const Real* b = reinterpret_cast<const Real*>(right.data) +
                    broadcast_offset(at, batch, batch_of(right.shape)) * depth * columns;
    for (int64_t place = 0; place < rows * columns; ++place) {
      Real sum = 0;
      for (int64_t term = 0; term < depth; ++term)
        sum += a[place / columns * depth + term] * b[term * columns + place % columns];
      *out++ = sum;
    }
  }
}

Shape result_shape(const Tensor& left, const Tensor& right) {
  Shape shape = broadcast_shape(batch_of(left.shape), batch_of(right.shape));
  shape.insert(shape.end(), {left.shape[left.rank() - 2], right.shape.back()});
  return shape;
}

}  // namespace

void mat_mul(const std::vector<Tensor>& inputs, const Tensor& result) {
  const Tensor &left = inputs[0], &right = inputs[1];
  if (left.shape.back() != right.shape[right.rank() - 2] || result.shape != result_shape(left, right)) {
    throw std::logic_error("the host was lent tensors that do not fit");
  }
  (left.type == Type::kFloat32 ? multiply<float> : multiply<double>)(left, right, result);
}

std::optional<Array> index_mat_mul(const Case& test) {
  Case gather = {"GatherV2", {}, {test.inputs[0], test.inputs[1]}};
  gather.attributes.strict = gather.attributes.wrap_negative = 1;
  const std::optional<Array> picked = expected_result(gather);
  if (!picked) return std::nullopt;
  const Tensor left = (test.attributes.on_left ? *picked : test.inputs[2]).tensor();
  const Tensor right = (test.attributes.on_left ? test.inputs[2] : *picked).tensor();
  Array result(left.type, result_shape(left, right));
  mat_mul({left, right}, result.tensor());
  return result;
}

}  // namespace ascend::test
