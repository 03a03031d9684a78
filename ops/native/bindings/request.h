// Reads the requests of c_api.h, and turns exceptions into its faults.
#pragma once

#include <cstdio>
#include <cstring>

#include "core/checks.h"
#include "core/operator.h"
#include "core/strided_array.h"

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

  // Of any type.
  StridedArray array() {
    StridedArray array;
    array.data = reinterpret_cast<char*>(word());
    array.type = static_cast<Type>(std::clamp<int64_t>(word(), 0, 255));
    array.type_name = list<std::string>();
    array.swapped = word() != 0;
    array.shape = list<Shape>();
    array.strides = list<Shape>();
    for (int64_t size : array.shape) {
      if (size < 0) reject("a size is negative");
    }
    if (array.strides.empty()) array.strides = array.dense_at(array.data).strides;
    if (array.strides.size() != array.shape.size()) reject("an array needs one stride for each axis");
    return array;
  }

 private:
  const int64_t* next_;
  int64_t left_;
};

// The arguments of a fill.
struct Fill {
  explicit Fill(Request& request) : data(request.array()), dim(request.word()), index(request.array()) {
    const StridedArray given = request.array();
    if (!data.width() || given.type != data.type) throw Error(Fault::kType, "value must have the tensor's type");
    if (index.type != Type::kInt32 && index.type != Type::kInt64) throw Error(Fault::kType, "index has another type");
    if (given.size() != 1) reject("value must hold one element");
    value = first_element(given);
  }

  const StridedArray data;
  const int64_t dim;
  const StridedArray index;
  uint64_t value;
};

}  // namespace ascend
