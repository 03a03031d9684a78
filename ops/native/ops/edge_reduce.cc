#include "ops/shared/edge_program.h"
#include "ops/shared/scatters.h"

namespace ascend {
namespace {

Action action_for(Reduction reduction) {
  if (reduction == Reduction::kAdd) return Action::kAdd;
  if (reduction == Reduction::kMul) return Action::kMul;
  return reduction == Reduction::kMax ? Action::kMax : Action::kMin;
}

void run_edge_reduce(const Attributes& attributes, Call& call) {
  const Tensor& data = call.inputs[0];
  if (data.rank() == 0) reject("data must have an axis");
  const ScatterCall scatter(0, call);
  EdgeProgram program(attributes.get<std::string>("program"), call, 2);
  const Shape shape = program.result().shape();
  const Shape wanted = scatter.shape_with(attributes.get("broadcast") ? 1 : scatter.count());
  if (shape != wanted) reject("the program gives shape " + to_text(shape) + ", but data needs " + to_text(wanted));
  program.plan.reduce(action_for(reduction_for(attributes, data.type)), program.result());

  char* out = call.output(data.shape);
  const Positions targets(call.inputs[1], scatter.length());
  EdgeJob job = program.job(scatter.count(), out, data.bytes(), targets.data());
  job.targets = scatter.length();
  if (out != data.data) kernels().copy_in_parallel(call, out, data.data, data.bytes());
  if (data.size() > 0 && job.count > 0) kernels().edge_reduce.run(job, call);
}

}  // namespace

Operator edge_reduce_operator() {
  Operator op = {"EdgeReduce",
                 {{"data"}, {"index", index_types()}, edge_operands()},
                 {program_attribute(), reduction_attribute(), flag("broadcast", 0), spelling()},
                 {Type::kFloat32},
                 /*may_run_in_place=*/true,
                 run_edge_reduce,
                 kernels().edge_reduce.names()};
  op.name_count = kProgramNames;
  return op;
}

}  // namespace ascend
