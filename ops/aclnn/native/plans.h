// The first phase of CANN's calls, for C and for Python: its limits, and a plan. Reads no tensor's data.
#pragma once

#include "executor.h"

namespace ascend {

CallPlan plan_one_hot(const StridedArray& self, int64_t classes, const StridedArray& on, const StridedArray& off,
                      int64_t axis, const StridedArray& out);

// A caller checks this first, and then converts its fill value to the tensor's type.
void check_fillable(const char* name, const StridedArray& data);

// These copy `index`.
CallPlan plan_index_fill(const StridedArray& self, int64_t dim, const StridedArray& index, uint64_t value,
                         const StridedArray& out);
CallPlan plan_index_fill_in_place(const StridedArray& self, int64_t dim, const StridedArray& index, uint64_t value);

}  // namespace ascend
