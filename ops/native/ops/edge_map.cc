#include "ops/shared/edge_program.h"

namespace ascend {
namespace {

void run_edge_map(const Attributes& attributes, Call& call) {
  EdgeProgram program(attributes.get<std::string>("program"), call, 0);
  const Shape shape = program.result().shape();
  program.plan.write(program.result());
  char* out = call.output(shape);
  const EdgeJob job = program.job(shape[0], out, product(shape) * sizeof(float));
  if (product(shape) > 0) kernels().edge_map.run(job, call);
}

}  // namespace

Operator edge_map_operator() {
  Operator op = {"EdgeMap",
                 {edge_operands()},
                 {program_attribute(), spelling()},
                 {Type::kFloat32},
                 /*may_run_in_place=*/false,
                 run_edge_map,
                 kernels().edge_map.names()};
  op.name_count = kProgramNames;
  return op;
}

}  // namespace ascend
