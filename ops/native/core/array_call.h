// The operators on a caller's own arrays, on the caller's thread. A call that throws has written nothing.
#pragma once

#include "core/operator.h"
#include "core/strided_array.h"

namespace ascend {

// What is known of an output's memory.
enum class Output {
  kBorrowed,  // it may overlap the inputs in any way
  kNew,       // nobody else has it, so it may be written before the call is known to succeed
  kZeroed,    // it holds zero bits only
};

// Kernels take dense arrays, so any other array goes through a dense copy.
void run_on_arrays(const Operator& op, const Attributes& attributes, const std::vector<StridedArray>& inputs,
                   const StridedArray& out, Output known = Output::kBorrowed);

// The same for an operator whose other attributes keep their defaults.
void run_on_arrays(const char* name, std::string_view attribute, int64_t number,
                   const std::vector<StridedArray>& inputs, const StridedArray& out);

// A scalar counts as one slice.
int64_t fill_axis(int64_t dim, const StridedArray& data);

// The int32 or int64 index, checked and counted from the start.
std::vector<int64_t> fill_positions(const StridedArray& index, const StridedArray& data, int64_t axis);

// Needs no copy in any layout, and touches only the elements that it fills. `value` starts with the element.
void fill_in_place(const StridedArray& data, int64_t axis, const std::vector<int64_t>& positions, uint64_t value);

}  // namespace ascend
