#include "bindings/array_call.h"

#include <cstring>

namespace ascend {

char* ArrayCall::allocate(const Shape& shape) {
  if (shape != out.shape) {
    throw Error(Fault::kValue, "out has shape " + to_text(out.shape) + ", but the result has " + to_text(shape));
  }
  return const_cast<char*>(out.data);
}

void ArrayCall::execute(const Operator& op, const Attributes& attributes) {
  check_attributes(attributes);
  run_operator(op, attributes, out.type);
}

void ArrayCall::execute_fill_in_place(int64_t dim, const Shape& strides) {
  static const Operator& fill = *std::find_if(operators().begin(), operators().end(),
                                              [](const Operator& op) { return !std::strcmp(op.name, "IndexFill"); });
  check_types(fill, *this, inputs[0].type);
  detach(1);  // it may be a view of the data
  fill_in_place(inputs[0], strides, dim, inputs[1], inputs[2]);
}

const Operator& operator_number(int64_t number) {
  if (static_cast<uint64_t>(number) >= operators().size()) throw Error(Fault::kValue, "no such operator");
  return operators()[number];
}

}  // namespace ascend
