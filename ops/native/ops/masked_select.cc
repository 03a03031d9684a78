#include "ops/shared/masks.h"

namespace ascend {
namespace {

void run_masked_select(const Attributes& attributes, Call& call) {
  const Tensor& data = call.inputs[0];
  const int64_t axis = axis_in_range("axis", attributes.get("axis"), data.rank());
  const MaskInput mask(call, axis);
  const Ranks ranks = kernels().rank_flags(mask.flags(), mask.length(), call);
  Shape shape(data.shape.begin(), data.shape.begin() + axis);
  shape.push_back(ranks.total());
  shape.insert(shape.end(), mask.slice().begin(), mask.slice().end());
  char* out = call.output(shape);
  if (product(shape) == 0) return;
  kernels().select.run({data.data, mask.flags(), ranks, product(shape, 0, axis), mask.length(),
                        product(mask.slice()) * data.width(), out},
                       call);
}

}  // namespace

Operator masked_select_operator() {
  return {"MaskedSelect",
          {{"data"}, {"mask", {Type::kBool}}},
          {{"axis", int64_t{0}}, spelling()},
          all_types(),
          /*may_run_in_place=*/false,
          run_masked_select,
          kernels().select.names()};
}

}  // namespace ascend
