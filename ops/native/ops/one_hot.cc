#include "ops/shared/indices.h"

namespace ascend {
namespace {

void run_one_hot(const Attributes& attributes, Call& call) {
  const Tensor& indices = call.inputs[0];
  check_within("axis", attributes.get("axis"), -1, indices.rank());
  const int64_t axis = attributes.get("axis") < 0 ? indices.rank() : attributes.get("axis");
  const auto classes = static_cast<int64_t>(scalar_pattern("num_classes", call.inputs[1]));
  if (classes < 0) reject("num_classes is " + std::to_string(classes) + ", and must not be negative");
  const uint64_t on = scalar_pattern("on_value", call.inputs[2]), off = scalar_pattern("off_value", call.inputs[3]);
  Shape shape = indices.shape;
  shape.insert(shape.begin() + axis, classes);
  run_checked(attributes, call, indices, classes, shape, [&](char* out, Strays& strays) {
    kernels().one_hot.run(
        {raw_indices(indices), product(shape, 0, axis), classes, product(shape, axis + 1), call.inputs[2].width(), on,
         off, attributes.get("wrap_negative") != 0, call.output_is_zero && off == 0, out, strays},
        call);
  });
}

}  // namespace

Operator one_hot_operator() {
  return {"OneHot",
          {{"indices", index_types()}, {"num_classes", {Type::kInt64}}, {"on_value"}, {"off_value"}},
          {{"axis", int64_t{-1}}, flag("wrap_negative", 0), flag("strict", 0), spelling()},
          all_types(),
          /*may_run_in_place=*/false,
          run_one_hot,
          kernels().one_hot.names()};
}

}  // namespace ascend
