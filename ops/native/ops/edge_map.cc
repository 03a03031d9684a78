#include "fusion/edge_program.h"

namespace ascend {

Operator edge_map_operator() {
  Operator op = {"EdgeMap",
                 {fusion::edge_operands()},
                 {fusion::program_attribute(), spelling()},
                 {Type::kFloat32},
                 /*may_run_in_place=*/false,
                 fusion::run_program,
                 {}};
  op.name_count = fusion::kEdgeProgramNames;
  op.prepare = [](const Attributes& attributes, const Host&, Type) { return fusion::edge_program(attributes, false); };
  return op;
}

}  // namespace ascend
