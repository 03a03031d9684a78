#include "ops/shared/scatters.h"

namespace ascend {
namespace {

void run_index_reduce(const Attributes& attributes, Call& call) {
  const Tensor& source = call.inputs[2];
  const Reduction reduction = reduction_for(attributes, source.type);
  const ScatterCall scatter(attributes.get("dim"), call);
  scatter.check_source(source, scatter.count());
  scatter.run([&](const Scatter& job) {
    kernels().reduce.run({job, source.type, reduction, source.data, job.count, nullptr, {}}, call);
  });
}

}  // namespace

Operator index_reduce_operator() {
  return {"IndexReduce",
          {{"data"}, {"index", index_types()}, {"source"}},
          {required_integer("dim"), reduction_attribute(), spelling()},
          number_types(),
          /*may_run_in_place=*/true,
          run_index_reduce,
          kernels().reduce.names()};
}

}  // namespace ascend
