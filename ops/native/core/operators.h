// The operators of the domain: their signatures, and the checks between a caller and a kernel.
#pragma once

#include <array>
#include <optional>

#include "core/jobs.h"

namespace ascend {

struct Attributes {
  int64_t axis = 0;  // or `dim`
  int64_t batch_dims = 0;
  int64_t broadcast_batch = 0;
  int64_t wrap_negative = 0;
  int64_t strict = 0;
  int64_t reduction = 0;
};

constexpr std::array<const char*, 4> kReductionNames = {"add", "mul", "max", "min"};
constexpr size_t kMaxInputs = 5;

struct Operator;

// One run of an operator. The caller supplies the inputs, the output's memory and the threads.
class Call : public Pool {
 public:
  void run_operator(const Operator& op, const Attributes& attributes, Type element);

  // The output's memory. It may overlap the inputs in any way: those then move to copies, so an operator must take
  // their addresses only after this.
  char* output(const Shape& shape);

  std::array<Tensor, kMaxInputs> inputs;
  bool keep_output_on_failure = false;  // the output is somebody's array: check all indices first
  bool mostly_zero = false;             // the operator's hint to `allocate`
  bool output_is_zero = false;

 protected:
  virtual char* allocate(const Shape& shape) = 0;

  // Points the input at a copy of its elements.
  void detach(size_t at);

 private:
  const Operator* op_ = nullptr;
  Type element_ = Type::kFloat32;
  std::array<std::vector<uint64_t>, kMaxInputs> copies_;
};

struct AttributeSpec {
  const char* name;
  int64_t Attributes::*field;
  std::optional<int64_t> fallback;  // empty: required
};

struct InputSpec {
  const char* name;
  std::vector<Type> types;  // empty: the element type
};

struct Operator {
  const char* name;
  std::vector<InputSpec> inputs;
  std::vector<AttributeSpec> attributes;
  std::vector<Type> element_types;
  bool may_run_in_place;  // the output may be input 0
  void (*run)(const Attributes&, Call&);
};

const std::vector<Operator>& operators();

void check_attributes(const Attributes& attributes);
void check_types(const Operator& op, const Call& call, Type element);

// IndexFill in place, on memory of any strides (in bytes).
void fill_in_place(const Tensor& data, const Shape& strides, int64_t dim, const Tensor& index, const Tensor& value);

}  // namespace ascend
