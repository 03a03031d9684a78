// Reads the requests of c_api.h, and turns exceptions into its faults.
#pragma once

#include <cstdio>
#include <cstring>

#include "core/checks.h"
#include "core/operator.h"
#include "two_phase/view.h"

namespace ascend {

inline thread_local char last_error[512];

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

// The numbers are ONNX's AttributeProto.AttributeType.
enum AttributeType { kFloat = 1, kInteger = 2, kText = 3, kFloats = 6, kIntegers = 7 };

class Request {
 public:
  Request(const int64_t* words, int64_t count) : next_(words), left_(count) {}

  bool is_finished() const { return left_ <= 0; }

  template <class T = int64_t>
  T word() {
    if (left_ <= 0) reject("the request is cut short");
    --left_;
    T value;
    std::memcpy(&value, next_++, sizeof value);
    return value;
  }

  template <class List, class Word = int64_t>
  List list() {
    List items;
    for (int64_t left = word(); left > 0; --left) items.push_back(static_cast<typename List::value_type>(word<Word>()));
    return items;
  }

  AttributeValue attribute() {
    const int64_t type = word();
    if (type == kInteger) return word();
    if (type == kFloat) return static_cast<float>(word<double>());
    if (type == kText) return list<std::string>();
    if (type == kIntegers) return list<std::vector<int64_t>>();
    if (type == kFloats) return list<std::vector<float>, double>();
    reject("an attribute has an unknown type");
  }

  Tensor tensor() {
    Tensor tensor;
    const int64_t address = word(), type = word();
    tensor.data = reinterpret_cast<const char*>(address);
    tensor.type = type_numbered(type);
    tensor.shape = list<Shape>();
    if (type == 0) return {};
    if (tensor.width() == 0) throw Error(Fault::kType, "ONNX type " + std::to_string(type) + " is not supported");
    for (int64_t size : tensor.shape) {
      if (size < 0) reject("a size is negative");
    }
    if (tensor.size() > 0 && address % tensor.width()) reject("a tensor is unaligned");
    return tensor;
  }

  View view() {
    View view;
    view.data = reinterpret_cast<char*>(word());
    view.type = type_numbered(word());
    view.type_name = list<std::string>();
    view.swapped = word() != 0;
    view.shape = list<Shape>();
    view.strides = list<Shape>();
    if (view.strides.size() != view.shape.size()) reject("a view needs one stride for each axis");
    return view;
  }

 private:
  static Type type_numbered(int64_t number) { return static_cast<Type>(std::clamp<int64_t>(number, 0, 255)); }

  const int64_t* next_;
  int64_t left_;
};

}  // namespace ascend
