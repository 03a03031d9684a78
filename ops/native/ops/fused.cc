#include "fusion/program.h"

namespace ascend {

Operator fused_operator() {
  Operator op = {"Fused",
                 {{"like"}, {"operands", all_types(), /*optional=*/false, /*variadic=*/true}},
                 {fusion::program_attribute()},
                 all_types(),
                 /*may_run_in_place=*/false,
                 fusion::run_program,
                 {}};
  op.name_count = 512;
  op.has_many_outputs = true;
  op.prepare = [](const Attributes& attributes, const Host& host, Type) -> std::unique_ptr<Prepared> {
    return std::make_unique<fusion::Program>(attributes.get<std::string>("program"), host);
  };
  return op;
}

}  // namespace ascend
