// CANN's element types, and numbers of them.
#pragma once

#include "acl/acl.h"
#include "core/strided_array.h"

namespace ascend::acl {

struct ElementType {
  Type type;  // kAbsent if the domain lacks it
  std::string name;
};

ElementType element_type(aclDataType type);

struct Scalar {
  ElementType element;
  uint64_t bits;  // in the word's first bytes
};

// The bits of a fill value in the tensor's type, which IndexFillTensor allows. Rounding is the only loss that passes.
uint64_t converted_for(const StridedArray& tensor, const Scalar& value);

}  // namespace ascend::acl
