// Turns exceptions into CANN's status codes, and keeps the message for aclGetRecentErrMsg.
#pragma once

#include "aclnn/acl_meta.h"
#include "core/checks.h"

namespace ascend::acl {

struct Statuses {
  int missing, invalid, no_memory;
};

constexpr Statuses kRuntimeStatuses = {ACL_ERROR_INVALID_PARAM, ACL_ERROR_INVALID_PARAM, ACL_ERROR_BAD_ALLOC};
constexpr Statuses kOperatorStatuses = {ACLNN_ERR_PARAM_NULLPTR, ACLNN_ERR_PARAM_INVALID, ACLNN_ERR_INNER};

// Returns `status`.
int fail(const char* call, int status, const char* reason) noexcept;

template <class Body>
int status_of(const char* call, const Statuses& statuses, Body body) noexcept {
  try {
    body();
    return ACL_SUCCESS;
  } catch (const Error& error) {
    if (error.fault == Fault::kMemory) return fail(call, statuses.no_memory, error.what());
    return fail(call, error.fault == Fault::kMissing ? statuses.missing : statuses.invalid, error.what());
  } catch (...) {
    return fail(call, statuses.no_memory, "out of memory");
  }
}

}  // namespace ascend::acl
