#include "kernels/common/target.h"
#include "kernels/write/write.h"
#include "ops/scatters.h"

namespace ascend::ASCEND_TARGET {
namespace {

void run(const Attributes& attributes, Call& call) {
  const uint64_t value = scalar_pattern("value", call.inputs[2]);
  ScatterCall(attributes.get("dim"), call).run([&](const Scatter& job) {
    kFill.run({job, value, job.in_place() && call.output_is_borrowed}, call);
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
          run,
          kFill.names()};
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
