#include "c/status.h"

#include <cstdio>
#include <cstring>

namespace ascend::acl {
namespace {

thread_local char recent[640], handed_out[sizeof recent];

}  // namespace

int fail(const char* call, int status, const char* reason) noexcept {
  std::snprintf(recent, sizeof recent, "%s failed (%d): %s", call, status, reason);
  return status;
}

}  // namespace ascend::acl

const char* aclGetRecentErrMsg(void) {
  using namespace ascend::acl;
  if (!*recent) return nullptr;
  std::memcpy(handed_out, recent, sizeof recent);
  *recent = '\0';
  return handed_out;
}
