// Reads the programs of EdgeMap and EdgeReduce, which docs/operators.md defines, for the engine.
#pragma once

#include "fusion/plan.h"

namespace ascend::fusion {

// For an EdgeReduce, `attributes` also say how the result is scattered.
std::unique_ptr<Prepared> edge_program(const Attributes& attributes, bool scatters);

inline InputSpec edge_operands() {
  return {"operands", {Type::kFloat32, Type::kInt64, Type::kInt32}, /*optional=*/false, /*variadic=*/true};
}

constexpr int kEdgeProgramNames = 32;

}  // namespace ascend::fusion
