// Lends onnxruntime's own kernels to our operators.
#pragma once

#include "bindings/ort_call.h"

namespace ascend {

class SessionKernel : public HostKernel {
 public:
  SessionKernel(ort::Api api, const ort::KernelInfo* node, const HostOperator& wanted) : node_(api), op_(api) {
    std::vector<Owned<ort::OpAttr>> owners;
    std::vector<const ort::OpAttr*> attributes;
    for (const auto& [name, value] : wanted.attributes) {
      attributes.push_back(owners.emplace_back(attribute(api, name, value)).get());
    }
    std::vector<const char*> constraints;
    std::vector<int> types;
    for (const auto& [name, type] : wanted.constraints) {
      constraints.push_back(name);
      types.push_back(static_cast<int>(type));
    }
    check(api, api.CopyKernelInfo(node, node_.place()));
    check(api, api.CreateOp(node_.get(), wanted.name, wanted.domain, wanted.version, constraints.data(), types.data(),
                            static_cast<int>(types.size()), attributes.data(), static_cast<int>(attributes.size()),
                            static_cast<int>(wanted.input_count), 1, op_.place()));
  }

  void run(const Call& call, const std::vector<Tensor>& inputs, const Tensor& output) const override {
    static_cast<const SessionCall&>(call).invoke(op_.get(), inputs, output);
  }

 private:
  static Owned<ort::OpAttr> attribute(ort::Api api, const char* name, const AttributeValue& value) {
    Owned<ort::OpAttr> made(api);
    const auto make = [&](const void* data, size_t length, int type) {
      check(api, api.CreateOpAttr(name, data, static_cast<int>(length), type, made.place()));
    };
    if (const auto* integer = std::get_if<int64_t>(&value)) make(integer, 1, ort::kIntegerAttribute);
    if (const auto* real = std::get_if<float>(&value)) make(real, 1, ort::kFloatAttribute);
    if (const auto* text = std::get_if<std::string>(&value)) make(text->c_str(), text->size(), ort::kTextAttribute);
    if (!made.get()) throw std::logic_error("a list cannot be passed to a borrowed kernel");
    return made;
  }

  Owned<ort::KernelInfo> node_;  // the kernel points into it
  Owned<ort::Op> op_;
};

class SessionHost : public Host {
 public:
  SessionHost(ort::Api api, const ort::KernelInfo* node) : api_(api), node_(node) {}

  std::unique_ptr<HostKernel> borrow(const HostOperator& wanted) const override {
    try {
      return std::make_unique<SessionKernel>(api_, node_, wanted);
    } catch (const Error& error) {
      reject(std::string("the ascend kernels need onnxruntime's own ") + wanted.name + " for ONNX type " +
             std::to_string(static_cast<int>(wanted.type)) +
             ", which this build does not lend. Use a full build, or run the model without the library. " +
             error.what());
    }
  }

  size_t input_count() const override {
    size_t count = 0;
    check(api_, api_.KernelInfo_GetInputCount(node_, &count));
    return count;
  }

  size_t output_count() const override {
    size_t count = 0;
    check(api_, api_.KernelInfo_GetOutputCount(node_, &count));
    return count;
  }

  bool is_computed(size_t input) const override {
    if (input >= input_count()) return false;
    int is_constant = 0;
    const ort::Value* value = nullptr;
    check(api_, api_.KernelInfoGetConstantInput_tensor(node_, input, &is_constant, &value));
    return !is_constant;
  }

 private:
  ort::Api api_;
  const ort::KernelInfo* node_;
};

}  // namespace ascend
