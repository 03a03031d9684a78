#include "c_api.h"

#include <cstdio>
#include <cstring>
#include <new>

#include "operators.h"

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

// Points the tensor at a copy of its elements, which `storage` holds.
void detach(Tensor& tensor, std::vector<uint64_t>& storage) {
  if (tensor.bytes() == 0) return;
  storage.resize((tensor.bytes() + 7) / 8);
  std::memcpy(storage.data(), tensor.data, tensor.bytes());
  tensor.data = reinterpret_cast<const char*>(storage.data());
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto a_first = reinterpret_cast<uintptr_t>(a.data), b_first = reinterpret_cast<uintptr_t>(b.data);
  return a_first < b_first + b.bytes() && b_first < a_first + a.bytes();
}

class ArrayCall : public Call {
 public:
  char* allocate(const Shape& shape) override {
    if (shape != out.shape) {
      throw Error(Fault::kValue, "out has shape " + to_text(out.shape) + ", but the result has " + to_text(shape));
    }
    return const_cast<char*>(out.data);
  }

  Tensor out;
};

void run(Request request) {
  const auto number = static_cast<uint64_t>(request.word());
  if (number >= operators().size()) throw Error(Fault::kValue, "no such operator");
  const Operator& op = operators()[number];
  ArrayCall call;
  call.keep_output_on_failure = true;
  call.output_is_zero = request.word() == 1;
  Attributes attributes;
  for (const AttributeSpec& spec : op.attributes) attributes.*spec.field = request.word();
  for (size_t at = 0; at < op.inputs.size(); ++at) call.inputs[at] = request.tensor();
  call.out = request.tensor();
  check_attributes(attributes);
  check_types(op, call, call.out.type);

  std::array<std::vector<uint64_t>, kMaxInputs> copies;
  for (size_t at = 0; at < op.inputs.size(); ++at) {
    const bool in_place = at == 0 && op.may_run_in_place && call.inputs[0].data == call.out.data;
    if (!in_place && overlap(call.inputs[at], call.out)) detach(call.inputs[at], copies[at]);
  }
  op.run(attributes, call);
}

void run_in_place(Request request) {
  const int64_t dim = request.word();
  ArrayCall call;
  Tensor &data = call.inputs[0], &index = call.inputs[1], &value = call.inputs[2];
  data = request.tensor(false);
  Shape strides;
  for (int64_t axis = 0; axis < data.rank(); ++axis) strides.push_back(request.word());
  index = request.tensor();
  value = request.tensor();
  const auto is_fill = [](const Operator& op) { return std::strcmp(op.name, "IndexFill") == 0; };
  check_types(*std::find_if(operators().begin(), operators().end(), is_fill), call, data.type);
  std::vector<uint64_t> copy;
  detach(index, copy);  // it may be a view of the data
  fill_in_place(data, strides, dim, index, value);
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
