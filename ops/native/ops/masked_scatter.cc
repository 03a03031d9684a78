#include "ops/shared/masks.h"

namespace ascend {
namespace {

enum Taking : int64_t { kFirst, kAll, kMasked };

void check_count(const Tensor& source, int64_t needed, bool takes_all) {
  if (source.size() == needed || (source.size() > needed && !takes_all)) return;
  reject("source has " + std::to_string(source.size()) + " elements, but the mask asks for " + std::to_string(needed));
}

void run_masked_scatter(const Attributes& attributes, Call& call) {
  const Tensor &data = call.inputs[0], &source = call.inputs[2];
  const MaskInput mask(call, 0);
  const int64_t slice = data.size() ? product(mask.slice()) : 0;
  std::optional<Ranks> ranks;
  if (attributes.get("mode") != kMasked) {
    ranks = kernels().rank_flags(mask.flags(), mask.length(), call);
    check_count(source, ranks->total() * slice, attributes.get("mode") == kAll);
  } else if (source.shape != data.shape) {
    reject("source has shape " + to_text(source.shape) + ", but needs " + to_text(data.shape));
  }
  char* out = call.output(data.shape);
  if (data.size() == 0) return;
  kernels().masked_write.run(
      {data.data, mask.flags(), mask.length(), slice * data.width(),
       ranks ? Replacing::kInOrder : Replacing::kByOwnSlice, source.data, 0, ranks ? &*ranks : nullptr, out},
      call);
}

}  // namespace

Operator masked_scatter_operator() {
  return {"MaskedScatter",
          {{"data"}, {"mask", {Type::kBool}}, {"source"}},
          {{"mode", int64_t{kFirst}, false, {int64_t{kFirst}, int64_t{kAll}, int64_t{kMasked}}}, spelling()},
          all_types(),
          /*may_run_in_place=*/true,
          run_masked_scatter,
          kernels().masked_write.names()};
}

}  // namespace ascend
