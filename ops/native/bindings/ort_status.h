// Turns onnxruntime's statuses into exceptions, and back.
#pragma once

#include <utility>

#include "bindings/ort_abi.h"
#include "core/checks.h"

namespace ascend {

// Throws the message of a failure.
inline void check(ort::Api api, ort::Status* status) {
  if (!status) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  reject(message);
}

template <class Body>
ort::Status* guarded(ort::Api api, Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return api.CreateStatus(ort::kInvalidArgument, error.what());
  } catch (...) {
    return api.CreateStatus(ort::kInvalidArgument, "unknown failure in the ascend kernels");
  }
}

// An object of onnxruntime's, which is released with its owner.
template <class Object>
class Owned {
 public:
  explicit Owned(ort::Api api) : api_(api) {}
  Owned(Owned&& other) noexcept : api_(other.api_), object_(std::exchange(other.object_, nullptr)) {}
  ~Owned() {
    if (object_) release(object_);
  }

  Object* get() const { return object_; }
  Object** place() { return &object_; }  // for the function that makes it

 private:
  void release(ort::Allocator* object) { api_.ReleaseAllocator(object); }
  void release(ort::KernelInfo* object) { api_.ReleaseKernelInfo(object); }
  void release(ort::MemoryInfo* object) { api_.ReleaseMemoryInfo(object); }
  void release(ort::Op* object) { api_.ReleaseOp(object); }
  void release(ort::OpAttr* object) { api_.ReleaseOpAttr(object); }
  void release(ort::TypeAndShape* object) { api_.ReleaseTensorTypeAndShapeInfo(object); }
  void release(ort::Value* object) { api_.ReleaseValue(object); }

  ort::Api api_;
  Object* object_ = nullptr;
};

}  // namespace ascend
