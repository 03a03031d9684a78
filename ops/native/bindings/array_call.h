// Runs an operator on memory that the caller owns, on the caller's thread.
#pragma once

#include "core/operators.h"

namespace ascend {

// Writes to `out`, which may overlap the inputs in any way, or nothing if it throws.
class ArrayCall : public Call {
 public:
  ArrayCall() { keep_output_on_failure = true; }

  char* allocate(const Shape& shape) override;
  void execute(const Operator& op, const Attributes& attributes);

  // IndexFill on input 0 itself, whose `strides` are in bytes.
  void execute_fill_in_place(int64_t dim, const Shape& strides);

  Tensor out;
};

// The operator at this place in operators().
const Operator& operator_number(int64_t number);

}  // namespace ascend
