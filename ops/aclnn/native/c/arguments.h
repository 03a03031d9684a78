// Tensors, scalars and arrays, as a first phase reads them from their handles.
#pragma once

#include <memory>

#include "c/scalars.h"
#include "aclnn/acl_meta.h"

namespace ascend::acl {

// The blocks from aclrtMalloc that a call's tensors lie in, by the tensors' names.
using Blocks = std::vector<std::pair<const char*, std::weak_ptr<const void>>>;

// These check that the view lies in its storage, and add to `blocks`.
StridedArray view_to_read(const char* name, const aclTensor* tensor, Blocks& blocks);
StridedArray view_to_write(const char* name, const aclTensor* tensor, Blocks& blocks);

Scalar scalar_of(const char* name, const aclScalar* scalar);
std::shared_ptr<const std::vector<int64_t>> integers_of(const char* name, const aclIntArray* array);

}  // namespace ascend::acl
