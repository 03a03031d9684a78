// Both phases of the operator calls, for C.
#include "c/arguments.h"
#include "c/handles.h"
#include "c/runtime.h"
#include "c/status.h"
#include "aclnnop/aclnn_index_fill_tensor.h"
#include "aclnnop/aclnn_one_hot.h"
#include "plans.h"

namespace ascend::acl {
namespace {

struct Planned {
  Planned(CallPlan plan, Blocks used) : executor(std::move(plan)), blocks(std::move(used)) {}

  Executor executor;
  const Blocks blocks;
};

using Executors = Handles<aclOpExecutor, Planned>;
constexpr const char* kGone =
    "has already run, or was destroyed: to run it twice, call aclSetAclOpExecutorRepeatable before its first run";

using Named = std::initializer_list<std::pair<const char*, const void*>>;

// A missing argument is reported before an invalid one.
template <class MakePlan>
aclnnStatus first_phase(const char* call, Named arguments, uint64_t* size, aclOpExecutor** handle, MakePlan make) {
  return status_of(call, kOperatorStatuses, [&] {
    for (const auto& [name, argument] : arguments) require(name, argument);
    require("workspaceSize", size);
    require("executor", handle);
    Blocks blocks;
    CallPlan plan = make(blocks);
    const auto planned = std::make_shared<Planned>(std::move(plan), std::move(blocks));
    *handle = Executors::all().add(planned);
    *size = planned->executor.workspace_size();
  });
}

aclnnStatus second_phase(const char* call, void* workspace, uint64_t size, aclOpExecutor* handle, aclrtStream stream) {
  return status_of(call, kOperatorStatuses, [&] {
    const std::shared_ptr<Planned> planned = Executors::all().find("executor", handle, kGone);
    check_stream(stream);
    for (const auto& [name, block] : planned->blocks) {
      if (block.expired()) reject(std::string("the memory of ") + name + " was freed after the first phase");
    }
    if (size > INT64_MAX) reject("workspaceSize is " + std::to_string(size) + ", but no memory is so large");
    const Workspace given{static_cast<char*>(workspace), static_cast<int64_t>(size), room_at(workspace).bytes};
    if (!planned->executor.claim(call, given)) Executors::all().remove("executor", handle);
    planned->executor.run(given.data);
  });
}

// The host's arguments of a fill.
struct Fill {
  Fill(const char* name, const StridedArray& data, const aclIntArray* index, const aclScalar* scalar)
      : integers(integers_of("index", index)) {
    check_fillable(name, data);
    value = converted_for(data, scalar_of("value", scalar));
  }

  const std::shared_ptr<const std::vector<int64_t>> integers;
  uint64_t value;
};

}  // namespace
}  // namespace ascend::acl

using namespace ascend;
using namespace ascend::acl;

aclnnStatus aclnnOneHotGetWorkspaceSize(const aclTensor* self, int numClasses, const aclTensor* onValue,
                                        const aclTensor* offValue, int64_t axis, aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  const Named arguments = {{"self", self}, {"onValue", onValue}, {"offValue", offValue}, {"out", out}};
  return first_phase(__func__, arguments, workspaceSize, executor, [&](Blocks& blocks) {
    const StridedArray indices = view_to_read("self", self, blocks);
    const StridedArray on = view_to_read("onValue", onValue, blocks), off = view_to_read("offValue", offValue, blocks);
    return plan_one_hot(indices, numClasses, on, off, axis, view_to_write("out", out, blocks));
  });
}

aclnnStatus aclnnIndexFillTensorGetWorkspaceSize(const aclTensor* self, int64_t dim, const aclIntArray* index,
                                                 const aclScalar* value, aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  const Named arguments = {{"self", self}, {"index", index}, {"value", value}, {"out", out}};
  return first_phase(__func__, arguments, workspaceSize, executor, [&](Blocks& blocks) {
    const StridedArray data = view_to_read("self", self, blocks);
    const Fill fill("self", data, index, value);
    return plan_index_fill(data, dim, as_array(*fill.integers), fill.value, view_to_write("out", out, blocks));
  });
}

aclnnStatus aclnnInplaceIndexFillTensorGetWorkspaceSize(aclTensor* selfRef, int64_t dim, const aclIntArray* index,
                                                        const aclScalar* value, uint64_t* workspaceSize,
                                                        aclOpExecutor** executor) {
  const Named arguments = {{"selfRef", selfRef}, {"index", index}, {"value", value}};
  return first_phase(__func__, arguments, workspaceSize, executor, [&](Blocks& blocks) {
    const StridedArray data = view_to_write("selfRef", selfRef, blocks);
    const Fill fill("selfRef", data, index, value);
    return plan_index_fill_in_place(data, dim, as_array(*fill.integers), fill.value);
  });
}

aclnnStatus aclnnOneHot(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return second_phase(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnIndexFillTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return second_phase(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceIndexFillTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                        aclrtStream stream) {
  return second_phase(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return status_of(__func__, kOperatorStatuses,
                   [&] { Executors::all().find("executor", executor, kGone)->executor.make_repeatable(); });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  if (!executor) return fail(__func__, ACLNN_ERR_INNER_NULLPTR, "executor is missing");
  return status_of(__func__, kOperatorStatuses, [&] { Executors::all().remove("executor", executor, kGone); });
}
