#include "kernels/common/target.h"
#include "kernels/write/write.h"
#include "ops/scatters.h"

namespace ascend::ASCEND_TARGET {
namespace {

void run(const Attributes& attributes, Call& call) {
  const Tensor& source = call.inputs[2];
  const ScatterCall scatter(attributes.get("dim"), call);
  scatter.check_source(source, scatter.count());
  scatter.run([&](const Scatter& job) { kCopy.run({job, source.data}, call); });
}

}  // namespace

Operator index_copy_operator() {
  return {"IndexCopy",
          {{"data"}, {"index", index_types()}, {"source"}},
          {required_integer("dim"), spelling()},
          all_types(),
          /*may_run_in_place=*/true,
          run,
          kCopy.names()};
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
