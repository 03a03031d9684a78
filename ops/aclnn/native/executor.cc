#include "executor.h"

#include "core/checks.h"

namespace ascend {
namespace {

// A workspace may start at any address, so each stage has room to align itself.
int64_t room_for(const StridedArray& view) { return (view.size() + 1) * view.width() - 1; }

}  // namespace

int64_t Executor::workspace_size() const {
  int64_t size = 0;
  for (const std::optional<StridedArray>& view : plan_.staged) size += view ? room_for(*view) : 0;
  return size;
}

void Executor::check_not_spent() const {
  if (spent_) reject("the executor has already run: call aclSetAclOpExecutorRepeatable before its first run");
}

void Executor::make_repeatable() {
  const std::lock_guard lock(mutex_);
  check_not_spent();
  repeatable_ = true;
}

bool Executor::claim(std::string_view call, const Workspace& workspace) {
  if (call != plan_.call) {
    reject(std::string("the executor was planned for ") + plan_.call + ", not for " + std::string(call));
  }
  const std::string claimed = "workspaceSize is " + std::to_string(workspace.claimed_size);
  const int64_t needed = workspace_size();
  if (workspace.claimed_size < needed) reject(claimed + ", but the call needs " + std::to_string(needed) + " bytes");
  if (workspace.claimed_size > 0) require("workspace", workspace.data);
  if (workspace.real_size < workspace.claimed_size) {
    reject("workspace has " + std::to_string(workspace.real_size) + " bytes, but " + claimed);
  }
  const auto first = reinterpret_cast<uintptr_t>(workspace.data);
  for (const StridedArray& tensor : plan_.tensors) {
    if (extent_of(tensor).meets({first, first + needed})) reject("workspace overlaps one of the call's tensors");
  }
  const std::lock_guard lock(mutex_);
  check_not_spent();
  spent_ = !repeatable_;
  return repeatable_;
}

void Executor::run(char* workspace) const {
  CallPlan::Stages stages;
  for (const std::optional<StridedArray>& view : plan_.staged) {
    stages.emplace_back();
    if (!view) continue;
    const uintptr_t padding = (0 - reinterpret_cast<uintptr_t>(workspace)) % view->width();
    stages.back() = view->dense_at(workspace + padding);
    workspace += room_for(*view);
  }
  plan_.work(stages);
}

}  // namespace ascend
