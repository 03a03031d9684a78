#include "ops/shared/indices.h"

namespace ascend {
namespace {

void run_arg_top_k(const Attributes& attributes, Call& call) {
  const Tensor& data = call.inputs[0];
  const int64_t axis = axis_in_range("axis", attributes.get("axis"), data.rank()), length = data.shape[axis];
  const auto k = static_cast<int64_t>(scalar_pattern("k", call.inputs[1]));
  check_within("k", k, 0, length);
  Shape shape = data.shape;
  shape[axis] = k;
  auto* out = reinterpret_cast<int64_t*>(call.output(shape));
  if (product(shape) == 0) return;
  kernels().top.run({data.type, data.data, product(shape, 0, axis), length, product(shape, axis + 1), k,
                     attributes.get("largest") != 0, out},
                    call);
}

}  // namespace

Operator arg_top_k_operator() {
  return {"ArgTopK",
          {{"data"}, {"k", {Type::kInt64}}},
          {{"axis", int64_t{-1}}, flag("largest", 1)},
          {Type::kFloat32, Type::kFloat64, Type::kFloat16, Type::kInt32, Type::kInt64},
          /*may_run_in_place=*/false,
          run_arg_top_k,
          kernels().top.names(),
          /*result=*/Type::kInt64};
}

}  // namespace ascend
