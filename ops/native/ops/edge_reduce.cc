#include "fusion/edge_program.h"
#include "ops/shared/scatters.h"

namespace ascend {

Operator edge_reduce_operator() {
  Operator op = {"EdgeReduce",
                 {{"data"}, {"index", index_types()}, fusion::edge_operands()},
                 {fusion::program_attribute(), reduction_attribute(), flag("broadcast", 0), spelling()},
                 {Type::kFloat32},
                 /*may_run_in_place=*/true,
                 fusion::run_program,
                 {}};
  op.name_count = fusion::kEdgeProgramNames;
  op.prepare = [](const Attributes& attributes, const Host&, Type) { return fusion::edge_program(attributes, true); };
  return op;
}

}  // namespace ascend
