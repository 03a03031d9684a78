#include "ops/shared/scatters.h"

namespace ascend {
namespace {

void run_index_fill(const Attributes& attributes, Call& call) {
  const uint64_t value = scalar_pattern("value", call.inputs[2]);
  ScatterCall(attributes.get("dim"), call).run([&](const Scatter& job) {
    kernels().fill.run({job, value, job.in_place() && call.output_is_borrowed}, call);
  });
}

}  // namespace

Operator index_fill_operator() {
  const std::vector<Type> any_index = {Type::kInt64, Type::kInt32, Type::kInt16, Type::kInt8, Type::kUint8};
  return {"IndexFill",
          {{"data"}, {"index", any_index}, {"value"}},
          {required_integer("dim"), spelling()},
          all_types(),
          /*may_run_in_place=*/true,
          run_index_fill,
          kernels().fill.names()};
}

}  // namespace ascend
