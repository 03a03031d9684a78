// One run of a node, on the tensors, the memory and the threads of its session.
#pragma once

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "bindings/ort_status.h"
#include "core/operator.h"

namespace ascend {

// onnxruntime's buffers have small pages, and translating their addresses takes much of a long copy's time. NumPy
// gives the same hint for its arrays. It covers only memory that the kernel is about to write, so none is wasted.
inline void ask_for_huge_pages([[maybe_unused]] char* data, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = (address + kHugePage - 1) / kHugePage * kHugePage,
                  end = (address + bytes) / kHugePage * kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

class SessionCall : public Call {
 public:
  // `memory` describes the processor's memory.
  SessionCall(const Operator& op, Type result, ort::Api api, ort::KernelContext* context, const ort::MemoryInfo* memory)
      : Call(op, result), api_(api), context_(context), memory_(memory), allocator_(api) {
    size_t count = inputs.size();
    if (op.is_variadic()) check(api_, api_.KernelContext_GetInputCount(context_, &count));
    inputs.resize(count);
    for (size_t at = 0; at < count; ++at) inputs[at] = read_input(at);
  }

  ~SessionCall() override {
    for (void* block : blocks_) api_.ReleaseStatus(api_.AllocatorFree(allocator_.get(), block));
  }

  void run(Task task, void* state, size_t count) const override {
    check(api_, api_.KernelContext_ParallelFor(context_, task, count, size_t{0}, state));
  }

  // From the session's arena, whose pages are in memory already.
  char* scratch(int64_t bytes) override {
    if (!allocator_.get()) check(api_, api_.KernelContext_GetAllocator(context_, memory_, allocator_.place()));
    void*& block = blocks_.emplace_back();
    check(api_, api_.AllocatorAlloc(allocator_.get(), static_cast<size_t>(std::max<int64_t>(bytes, 1)), &block));
    if (!block) throw std::bad_alloc();
    return static_cast<char*>(block);
  }

  void invoke(const ort::Op* op, const std::vector<Tensor>& arguments, const Tensor& result) const {
    std::vector<Owned<ort::Value>> owners;
    std::vector<ort::Value*> values;
    owners.reserve(arguments.size());
    for (const Tensor& argument : arguments) values.push_back(owners.emplace_back(wrap(argument)).get());
    Owned<ort::Value> output = wrap(result);
    check(api_, api_.InvokeOp(context_, op, values.data(), static_cast<int>(values.size()), output.place(), 1));
  }

 private:
  char* allocate(const Shape& shape, int64_t bytes, size_t place) override {
    ort::Value* value = nullptr;
    check(api_, api_.KernelContext_GetOutput(context_, place, shape.data(), shape.size(), &value));
    if (!value) reject("the node lacks its output");
    char* data = data_of(value);
    ask_for_huge_pages(data, bytes);
    return data;
  }

  char* data_of(ort::Value* value) const {
    void* data = nullptr;
    check(api_, api_.GetTensorMutableData(value, &data));
    return static_cast<char*>(data);
  }

  Tensor read_input(size_t at) const {
    ort::Value* value = nullptr;
    check(api_, api_.KernelContext_GetInput(context_, at, &value));
    Tensor tensor;
    if (!value) return tensor;
    tensor.data = data_of(value);
    Owned<ort::TypeAndShape> info(api_);
    check(api_, api_.GetTensorTypeAndShape(value, info.place()));
    int type = 0;
    size_t rank = 0;
    check(api_, api_.GetTensorElementType(info.get(), &type));
    check(api_, api_.GetDimensionsCount(info.get(), &rank));
    tensor.type = static_cast<Type>(type);
    tensor.shape.resize(rank);
    if (rank) check(api_, api_.GetDimensions(info.get(), tensor.shape.data(), rank));
    return tensor;
  }

  // The same memory as a tensor of onnxruntime's.
  Owned<ort::Value> wrap(const Tensor& tensor) const {
    Owned<ort::Value> value(api_);
    check(api_, api_.CreateTensorWithDataAsOrtValue(memory_, const_cast<char*>(tensor.data),
                                                    static_cast<size_t>(tensor.bytes()), tensor.shape.data(),
                                                    tensor.shape.size(), static_cast<int>(tensor.type), value.place()));
    return value;
  }

  ort::Api api_;
  ort::KernelContext* context_;
  const ort::MemoryInfo* memory_;
  Owned<ort::Allocator> allocator_;
  std::vector<void*> blocks_;
};

}  // namespace ascend
