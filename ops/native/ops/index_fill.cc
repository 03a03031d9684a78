#include "kernels/common/target.h"
#include "kernels/write/write.h"
#include "ops/scatters.h"

namespace ascend::ASCEND_TARGET {
namespace {

void run(const Attributes& attributes, Call& call) {
  const uint64_t value = scalar_pattern("value", call.inputs[2]);
  ScatterCall(attributes.get("dim"), call).run([&](const Scatter& job) { kFill.run({job, value}, call); });
}

}  // namespace

Operator index_fill_operator() {
  const std::vector<Type> any_index = {Type::kInt64, Type::kInt32, Type::kInt16, Type::kInt8, Type::kUint8};
  return {"IndexFill",
          {{"data"}, {"index", any_index}, {"value"}},
          {required_integer("dim")},
          all_types(),
          /*may_run_in_place=*/true,
          run,
          kFill.names()};
}

void fill_in_place(Call& call, int64_t dim, const Shape& strides) {
  call.check_types();
  call.detach(1);  // the index may be a view of the data
  const Tensor& data = call.inputs[0];
  const ScatterCall scatter(dim, call);
  const uint64_t value = scalar_pattern("value", call.inputs[2]);
  const Positions positions(call.inputs[1], scatter.length());
  if (data.size() == 0 || scatter.count() == 0) return;
  std::vector<StridedAxis> axes;
  // The stride of an axis of length 1 is never taken, and may be any number.
  for (int64_t size : at_least_1d(data.shape)) axes.push_back({size, size == 1 ? 0 : strides[axes.size()]});
  strided_fill({const_cast<char*>(data.data), std::move(axes), static_cast<size_t>(scatter.dim()), positions.data(),
                scatter.count(), data.width(), value});
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
