#include "ops/shared/masks.h"

namespace ascend {
namespace {

void run_masked_fill(const Attributes&, Call& call) {
  const Tensor &data = call.inputs[0], &value = call.inputs[2];
  const MaskInput mask(call, 0);
  if (value.rank() > 0 && value.shape != mask.slice()) {
    reject("value has shape " + to_text(value.shape) + ", but needs [] or " + to_text(mask.slice()));
  }
  char* out = call.output(data.shape);
  if (data.size() == 0) return;
  const bool by_element = value.size() == 1;
  kernels().masked_write.run(
      {data.data, mask.flags(), mask.length(), product(mask.slice()) * data.width(),
       by_element ? Replacing::kByElement : Replacing::kBySlice, by_element ? nullptr : value.data,
       by_element ? scalar_pattern("value", value) : 0, nullptr, out},
      call);
}

}  // namespace

Operator masked_fill_operator() {
  return {"MaskedFill",
          {{"data"}, {"mask", {Type::kBool}}, {"value"}},
          {spelling()},
          all_types(),
          /*may_run_in_place=*/true,
          run_masked_fill,
          kernels().masked_write.names()};
}

}  // namespace ascend
