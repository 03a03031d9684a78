// This instruction set's table. CMake lists the files in ops/, of which each NAME.cc defines NAME_operator().
#include "kernels/common/target.h"

#define ASCEND_QUOTE(name) #name
#define ASCEND_NAME(name) ASCEND_QUOTE(name)

namespace ascend::ASCEND_TARGET {

#define ASCEND_OPERATOR(name) Operator name##_operator();
#include "operator_list.h"
#undef ASCEND_OPERATOR

static std::vector<Operator> make_operators() {
  std::vector<Operator> table;
#define ASCEND_OPERATOR(name) table.push_back(name##_operator());
#include "operator_list.h"
  return table;
}

extern const Target kTarget;
const Target kTarget = {ASCEND_NAME(ASCEND_TARGET), make_operators};

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
