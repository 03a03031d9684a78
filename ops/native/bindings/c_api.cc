#include "bindings/c_api.h"

#include <cstdio>
#include <cstring>
#include <new>

#include "bindings/array_call.h"

namespace ascend {
namespace {

thread_local char last_error[512];

template <class Body>
int guarded(Body body) noexcept {
  try {
    body();
    return 0;
  } catch (const Error& error) {
    std::snprintf(last_error, sizeof last_error, "%s", error.what());
    return static_cast<int>(error.fault);
  } catch (...) {
    std::snprintf(last_error, sizeof last_error, "out of memory");
    return static_cast<int>(Fault::kMemory);
  }
}

class Request {
 public:
  Request(const int64_t* words, int64_t count) : next_(words), left_(count) {}

  int64_t word() {
    if (left_ <= 0) throw Error(Fault::kValue, "the request is cut short");
    --left_;
    int64_t value;
    std::memcpy(&value, next_++, sizeof value);
    return value;
  }

  Tensor tensor(bool aligned = true) {
    Tensor tensor;
    const int64_t address = word(), type = word(), rank = word();
    tensor.data = reinterpret_cast<const char*>(address);
    tensor.type = static_cast<Type>(std::clamp<int64_t>(type, 0, 255));
    if (tensor.width() == 0) throw Error(Fault::kType, "ONNX type " + std::to_string(type) + " is not supported");
    for (int64_t axis = 0; axis < rank; ++axis) {
      tensor.shape.push_back(word());
      if (tensor.shape.back() < 0) throw Error(Fault::kValue, "a size is negative");
    }
    if (tensor.size() > 0 && aligned && address % tensor.width()) throw Error(Fault::kValue, "a tensor is unaligned");
    return tensor;
  }

 private:
  const int64_t* next_;
  int64_t left_;
};

void run(Request request) {
  const Operator& op = operator_number(request.word());
  ArrayCall call;
  call.output_is_zero = request.word() == 1;
  Attributes attributes;
  for (const AttributeSpec& spec : op.attributes) attributes.*spec.field = request.word();
  for (size_t at = 0; at < op.inputs.size(); ++at) call.inputs[at] = request.tensor();
  call.out = request.tensor();
  call.execute(op, attributes);
}

void run_in_place(Request request) {
  const int64_t dim = request.word();
  ArrayCall call;
  call.inputs[0] = request.tensor(false);
  Shape strides;
  for (int64_t axis = 0; axis < call.inputs[0].rank(); ++axis) strides.push_back(request.word());
  call.inputs[1] = request.tensor();
  call.inputs[2] = request.tensor();
  call.execute_fill_in_place(dim, strides);
}

}  // namespace
}  // namespace ascend

int ascend_run(const int64_t* words, int64_t count) {
  return ascend::guarded([&] { ascend::run({words, count}); });
}

int ascend_fill_in_place(const int64_t* words, int64_t count) {
  return ascend::guarded([&] { ascend::run_in_place({words, count}); });
}

const char* ascend_last_error(void) { return ascend::last_error; }

const char* ascend_instruction_set(void) {
  const char* name = nullptr;
  ascend::guarded([&] { name = ascend::kernels().name; });
  return name;
}
