#include "ops/shared/scatters.h"

namespace ascend {
namespace {

void run_index_copy(const Attributes& attributes, Call& call) {
  const Tensor& source = call.inputs[2];
  const ScatterCall scatter(attributes.get("dim"), call);
  scatter.check_source(source, scatter.count());
  scatter.run([&](const Scatter& job) { kernels().copy.run({job, source.data}, call); });
}

}  // namespace

Operator index_copy_operator() {
  return {"IndexCopy",
          {{"data"}, {"index", index_types()}, {"source"}},
          {required_integer("dim"), spelling()},
          all_types(),
          /*may_run_in_place=*/true,
          run_index_copy,
          kernels().copy.names()};
}

}  // namespace ascend
