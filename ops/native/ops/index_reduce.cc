#include "kernels/common/target.h"
#include "ops/scatters.h"

namespace ascend::ASCEND_TARGET {
namespace {

void run(const Attributes& attributes, Call& call) {
  const Tensor& source = call.inputs[2];
  const Reduction reduction = reduction_for(attributes, source.type);
  const ScatterCall scatter(attributes.get("dim"), call);
  scatter.check_source(source, scatter.count());
  scatter.run([&](const Scatter& job) {
    kReduce.run({job, source.type, reduction, source.data, job.count, nullptr, {}}, call);
  });
}

}  // namespace

Operator index_reduce_operator() {
  return {"IndexReduce",
          {{"data"}, {"index", index_types()}, {"source"}},
          {required_integer("dim"), reduction_attribute(), spelling()},
          number_types(),
          /*may_run_in_place=*/true,
          run,
          kReduce.names()};
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
