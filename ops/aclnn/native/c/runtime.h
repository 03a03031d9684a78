// What the operator calls ask of the runtime.
#pragma once

#include <memory>

#include "acl/acl.h"

namespace ascend::acl {

// The memory from an address on.
struct Room {
  std::shared_ptr<const void> block;  // from aclrtMalloc; null for the program's own memory
  int64_t bytes;                      // to the block's end; for other memory, as many as there could be
};

Room room_at(const void* address);

void check_stream(aclrtStream stream);

}  // namespace ascend::acl
