// Python's way to the two-phase calls. The folder c/ is C's.
#include "bindings/c_api.h"
#include "bindings/request.h"
#include "plans.h"

namespace ascend {
namespace {

CallPlan plan(Request request) {
  const std::string call = request.list<std::string>();
  if (call == "aclnnOneHot") {
    const StridedArray self = request.array();
    const int64_t classes = request.word();
    const StridedArray on = request.array(), off = request.array();
    const int64_t axis = request.word();
    return plan_one_hot(self, classes, on, off, axis, request.array());
  }
  const Fill fill(request);
  if (call == "aclnnIndexFillTensor")
    return plan_index_fill(fill.data, fill.dim, fill.index, fill.value, request.array());
  return plan_index_fill_in_place(fill.data, fill.dim, fill.index, fill.value);
}

Executor& from(void* executor) { return *static_cast<Executor*>(executor); }

}  // namespace
}  // namespace ascend

using namespace ascend;

int ascend_check_fillable(const int64_t* words, int64_t count) {
  return guarded([&] {
    Request request(words, count);
    const std::string name = request.list<std::string>();
    check_fillable(name.c_str(), request.array());
  });
}

int ascend_plan(const int64_t* words, int64_t count, void** executor, int64_t* workspace_size) {
  return guarded([&] {
    *executor = new Executor(plan({words, count}));
    *workspace_size = from(*executor).workspace_size();
  });
}

int ascend_make_repeatable(void* executor) {
  return guarded([&] { from(executor).make_repeatable(); });
}

int ascend_claim(void* executor, const char* call, char* workspace, int64_t claimed_size, int64_t real_size) {
  return guarded([&] { from(executor).claim(call, {workspace, claimed_size, real_size}); });
}

int ascend_execute(void* executor, char* workspace) {
  return guarded([&] { from(executor).run(workspace); });
}

void ascend_release(void* executor) { delete &from(executor); }
