// A run on the caller's thread and memory. It writes nothing if it throws.
#pragma once

#include "core/checks.h"
#include "core/operator.h"

namespace ascend {

class ArrayCall : public Call {
 public:
  ArrayCall(const Operator& op, std::vector<Tensor> given, const Tensor& out) : Call(op, out.type), out_(out) {
    inputs = std::move(given);
    output_is_borrowed = true;
  }

 private:
  char* allocate(const Shape& shape, int64_t) override {
    check_out_shape(out_.shape, shape);
    return const_cast<char*>(out_.data);
  }

  const Tensor out_;
};

}  // namespace ascend
