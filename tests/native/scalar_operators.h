// The operators as plain loops over single elements, sharing no code with the kernels.
#pragma once

#include <cstring>
#include <map>
#include <numeric>

#include "core/operator.h"

namespace ascend::test {

// Its memory has exactly the tensor's size, so that AddressSanitizer sees an overrun of one byte.
struct Array {
  Array(Type element, Shape sizes) : type(element), shape(std::move(sizes)), bytes(size() * width()) {}

  int64_t size() const { return product(shape); }
  int64_t width() const { return width_of(type); }
  char* element(int64_t at) { return bytes.data() + at * width(); }
  const char* element(int64_t at) const { return bytes.data() + at * width(); }

  Tensor tensor() const { return {bytes.data(), type, shape}; }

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
  int64_t broadcast = 0, cumulative = 0, largest = 0, on_left = 0, reorder = 0;
  std::string reduction = "add", program;
  int64_t align_corners = 0, levels = 0, half_pixel = 0, sampling_ratio = 0, output_height = 1, output_width = 1;
  float spatial_scale = 1;
  std::string interpolation, padding_mode;  // the first is the mode of a sampling operator
  std::string in_double;                    // no attribute: the operator that the host computes in double

  AttributeValue named(std::string_view name) const {
    if (name == "mode" && !interpolation.empty()) return interpolation;
    if (name == "padding_mode") return padding_mode;
    if (name == "coordinate_transformation_mode") return std::string(half_pixel ? "half_pixel" : "output_half_pixel");
    if (name == "spatial_scale") return spatial_scale;
    if (name == "reduction") return reduction;
    if (name == "program") return program;
    if (name == "scale") return 1.0f;
    const std::map<std::string_view, int64_t> numbers = {{"axis", axis},
                                                         {"dim", axis},
                                                         {"batch_dims", batch_dims},
                                                         {"broadcast_batch", broadcast_batch},
                                                         {"wrap_negative", wrap_negative},
                                                         {"strict", strict},
                                                         {"mode", mode},
                                                         {"weighted", weighted},
                                                         {"broadcast", broadcast},
                                                         {"cumulative", cumulative},
                                                         {"largest", largest},
                                                         {"on_left", on_left},
                                                         {"reorder", reorder},
                                                         {"align_corners", align_corners},
                                                         {"levels", levels},
                                                         {"sampling_ratio", sampling_ratio},
                                                         {"output_height", output_height},
                                                         {"output_width", output_width},
                                                         {"transposed_rank", 0},
                                                         {"spelling", 0}};
    return numbers.at(name);
  }
};

struct Case {
  std::string op;
  Settings attributes;
  std::vector<Array> inputs;
  Fault fault = Fault::kIndex;      // if it has no result
  std::optional<Array> edges = {};  // what an edge program gives; nothing if it must reject an index
};

// The result of a case with fitting shapes and axes counted from the start; nothing if a value must be rejected.
std::optional<Array> expected_result(const Case& test);
std::optional<Array> box_write(const Case& test);
std::optional<Array> masked_select(const Case& test);
std::optional<Array> masked_write(const Case& test);
std::optional<Array> repeat_interleave(const Case& test);

std::optional<Array> index_mat_mul(const Case& test);
std::optional<Array> sampled(const Case& test);

// Standard operators as plain loops. The second is empty for a name that the sampling operators do not borrow.
using PlainKernel = std::function<void(const std::vector<Tensor>& inputs, const Tensor& output)>;
void mat_mul(const std::vector<Tensor>& inputs, const Tensor& output);
PlainKernel sampling_kernel(std::string_view name, const Settings& settings);

// Lends those to the node of one case.
class PlainHost : public Host {
 public:
  explicit PlainHost(const Case& test) : test_(test) {}

  std::unique_ptr<HostKernel> borrow(const HostOperator& wanted) const override;
  size_t input_count() const override { return test_.inputs.size(); }
  size_t output_count() const override { return 1; }
  bool is_computed(size_t) const override { return false; }

 private:
  const Case& test_;
};

// What `start:end:step` picks.
Shape positions_in_span(int64_t length, int64_t start, int64_t end, int64_t step);

// Where element `at` of a tensor of shape `full` lies in one of shape `narrow` that broadcasts to it.
int64_t broadcast_offset(int64_t at, const Shape& full, const Shape& narrow);

// Every NaN equals every other.
bool same_bits(const Array& a, const Array& b);

}  // namespace ascend::test
