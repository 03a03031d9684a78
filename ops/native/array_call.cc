#include "array_call.h"

#include <cstring>

namespace ascend {
namespace {

// Points the tensor at a copy of its elements, which `storage` holds.
void detach(Tensor& tensor, std::vector<uint64_t>& storage) {
  if (tensor.bytes() == 0) return;
  storage.resize((tensor.bytes() + 7) / 8);
  std::memcpy(storage.data(), tensor.data, tensor.bytes());
  tensor.data = reinterpret_cast<const char*>(storage.data());
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto a_first = reinterpret_cast<uintptr_t>(a.data), b_first = reinterpret_cast<uintptr_t>(b.data);
  return a_first < b_first ? b_first < a_first + a.bytes() : a_first < b_first + b.bytes();
}

}  // namespace

char* ArrayCall::allocate(const Shape& shape) {
  if (shape != out.shape) {
    throw Error(Fault::kValue, "out has shape " + to_text(out.shape) + ", but the result has " + to_text(shape));
  }
  return const_cast<char*>(out.data);
}

void ArrayCall::execute(const Operator& op, const Attributes& attributes) {
  check_attributes(attributes);
  check_types(op, *this, out.type);
  std::array<std::vector<uint64_t>, kMaxInputs> copies;
  for (size_t at = 0; out.data && at < op.inputs.size(); ++at) {
    const bool in_place = at == 0 && op.may_run_in_place && inputs[0].data == out.data;
    if (!in_place && overlap(inputs[at], out)) detach(inputs[at], copies[at]);
  }
  op.run(attributes, *this);
}

void ArrayCall::execute_fill_in_place(int64_t dim, const Shape& strides) {
  static const Operator& fill = *std::find_if(operators().begin(), operators().end(),
                                              [](const Operator& op) { return !std::strcmp(op.name, "IndexFill"); });
  check_types(fill, *this, inputs[0].type);
  std::vector<uint64_t> copy;
  detach(inputs[1], copy);  // it may be a view of the data
  fill_in_place(inputs[0], strides, dim, inputs[1], inputs[2]);
}

const Operator& operator_number(int64_t number) {
  if (static_cast<uint64_t>(number) >= operators().size()) throw Error(Fault::kValue, "no such operator");
  return operators()[number];
}

}  // namespace ascend
