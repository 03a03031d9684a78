// The operators as plain loops over single elements, sharing no code with the kernels.
#pragma once

#include <cstring>
#include <map>

#include "core/operator.h"

namespace ascend::test {

// Its memory has exactly the tensor's size, so that AddressSanitizer sees an overrun of one byte.
struct Array {
  Array(Type element, Shape sizes) : type(element), shape(std::move(sizes)), bytes(size() * width()) {}

  int64_t size() const { return product(shape); }
  int64_t width() const { return width_of(type); }
  char* element(int64_t at) { return bytes.data() + at * width(); }
  const char* element(int64_t at) const { return bytes.data() + at * width(); }

  template <class T>
  T get(int64_t at) const {
    T value;
    std::memcpy(&value, bytes.data() + at * sizeof value, sizeof value);
    return value;
  }

  template <class T>
  void set(int64_t at, T value) {
    std::memcpy(bytes.data() + at * sizeof value, &value, sizeof value);
  }

  Type type;
  Shape shape;
  std::vector<char> bytes;
};

// The attributes of all operators. Each reads those that it has.
struct Settings {
  int64_t axis = 0, batch_dims = 0, broadcast_batch = 0, wrap_negative = 0, strict = 0, mode = 0, weighted = 0;
  std::string reduction = "add";

  AttributeValue named(std::string_view name) const {
    if (name == "reduction") return reduction;
    const std::map<std::string_view, int64_t> numbers = {{"axis", axis},
                                                         {"dim", axis},
                                                         {"batch_dims", batch_dims},
                                                         {"broadcast_batch", broadcast_batch},
                                                         {"wrap_negative", wrap_negative},
                                                         {"strict", strict},
                                                         {"mode", mode},
                                                         {"weighted", weighted},
                                                         {"spelling", 0}};
    return numbers.at(name);
  }
};

struct Case {
  std::string op;
  Settings attributes;
  std::vector<Array> inputs;
};

// The result of a well-formed case with axes counted from the start; nothing if an index must be rejected.
std::optional<Array> expected_result(const Case& test);

// Every NaN equals every other.
bool same_bits(const Array& a, const Array& b);

}  // namespace ascend::test
