// The first phase of CANN's calls, for C and for Python: its limits, and a plan. Reads no tensor's data.
#pragma once

#include "two_phase/executor.h"

namespace ascend {

Plan plan_one_hot(const View& self, int64_t classes, const View& on, const View& off, int64_t axis, const View& out);

// A caller checks this first, and then converts its fill value to the tensor's type.
void check_fillable(const char* name, const View& data);

inline Tensor as_index(const std::vector<int64_t>& integers) {
  return {reinterpret_cast<const char*>(integers.data()), Type::kInt64, {static_cast<int64_t>(integers.size())}};
}

// These copy `index`.
Plan plan_index_fill(const View& self, int64_t dim, const Tensor& index, uint64_t value, const View& out);
Plan plan_index_fill_in_place(const View& self, int64_t dim, const Tensor& index, uint64_t value);

}  // namespace ascend
