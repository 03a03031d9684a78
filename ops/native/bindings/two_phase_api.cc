// Python's way to the two-phase calls. ops/native/acl is C's.
#include "bindings/c_api.h"
#include "bindings/request.h"
#include "two_phase/plans.h"
#include "two_phase/work.h"

namespace ascend {
namespace {

struct Fill {
  explicit Fill(Request& request) : data(request.view()), dim(request.word()), index(request.tensor()) {
    const Tensor given = request.tensor();
    if (!data.width() || given.type != data.type) throw Error(Fault::kType, "value must have the tensor's type");
    if (index.type != Type::kInt32 && index.type != Type::kInt64) throw Error(Fault::kType, "index has another type");
    value = scalar_pattern("value", given);
  }

  const View data;
  const int64_t dim;
  const Tensor index;
  uint64_t value;
};

Plan plan(Request request) {
  const std::string call = request.list<std::string>();
  if (call == "aclnnOneHot") {
    const View self = request.view();
    const int64_t classes = request.word();
    const View on = request.view(), off = request.view();
    const int64_t axis = request.word();
    return plan_one_hot(self, classes, on, off, axis, request.view());
  }
  const Fill fill(request);
  if (call == "aclnnIndexFillTensor")
    return plan_index_fill(fill.data, fill.dim, fill.index, fill.value, request.view());
  return plan_index_fill_in_place(fill.data, fill.dim, fill.index, fill.value);
}

Executor& from(void* executor) { return *static_cast<Executor*>(executor); }

}  // namespace
}  // namespace ascend

using namespace ascend;

int ascend_fill_in_place(const int64_t* words, int64_t count) {
  return guarded([&] {
    Request request(words, count);
    const Fill fill(request);
    fill_in_place(fill.data, fill.dim, fill.index, fill.value);
  });
}

int ascend_check_fillable(const int64_t* words, int64_t count) {
  return guarded([&] {
    Request request(words, count);
    const std::string name = request.list<std::string>();
    check_fillable(name.c_str(), request.view());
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
