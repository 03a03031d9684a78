#include "plans.h"

#include "core/checks.h"
#include "core/array_call.h"

namespace ascend {
namespace {

constexpr int64_t kMaxRank = 8;

struct Types {
  std::vector<Type> members;
  const char* names;
};

const Types kIndexTypes = {{Type::kInt32, Type::kInt64}, "int32, int64"};
const Types kOneHotTypes = {{Type::kFloat16, Type::kFloat32, Type::kInt32, Type::kInt64},
                            "float16, float32, int32, int64"};
const Types kFillTypes = {{Type::kFloat16, Type::kBfloat16, Type::kFloat32, Type::kInt32, Type::kInt64, Type::kBool},
                          "float16, bfloat16, float32, int32, int64, bool"};

[[noreturn]] void reject_type(const std::string& name, const StridedArray& view, const std::string& why) {
  throw Error(Fault::kType, name + " has type " + view.type_name + ", " + why);
}

void check_limits(const std::string& name, const StridedArray& view, const Types& types) {
  if (!std::count(types.members.begin(), types.members.end(), view.type)) {
    reject_type(name, view, std::string("and must have one of ") + types.names);
  }
  if (view.rank() > kMaxRank) {
    reject(name + " has rank " + std::to_string(view.rank()) + ", and the limit is " + std::to_string(kMaxRank));
  }
}

// Only the first element counts.
StridedArray checked_scalar(const std::string& name, const StridedArray& view) {
  check_limits(name, view, kOneHotTypes);
  if (view.size() == 0) reject(name + " is empty");
  return {view.data, view.type, view.type_name, {}, {}, view.swapped};
}

void check_out(const StridedArray& out, const StridedArray& of_its_type, const Shape& shape) {
  if (out.type != of_its_type.type) reject_type("out", out, "but the result has " + of_its_type.type_name);
  check_out_shape(out.shape, shape);
}

std::optional<StridedArray> unless_dense(const StridedArray& view) {
  return view.is_dense() ? std::nullopt : std::optional(view);
}

// The view, or a copy of it in its stage.
const StridedArray& read_through(const std::optional<StridedArray>& stage, const StridedArray& view) {
  if (!stage) return view;
  copy(*stage, view);
  return *stage;
}

bool is_same_view(const StridedArray& a, const StridedArray& b) {
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.data == b.data && a.swapped == b.swapped;
}

}  // namespace

CallPlan plan_one_hot(const StridedArray& self, int64_t classes, const StridedArray& on, const StridedArray& off,
                      int64_t axis, const StridedArray& out) {
  check_limits("self", self, kIndexTypes);
  if (classes < 0) reject("numClasses is " + std::to_string(classes) + ", and must not be negative");
  if (classes == 0 && self.size() == 0) reject("self is empty, so numClasses must be above 0");
  const StridedArray first_on = checked_scalar("onValue", on), first_off = checked_scalar("offValue", off);
  if (off.type != on.type) reject_type("offValue", off, "but onValue has " + on.type_name);
  check_within("axis", axis, -1, self.rank());
  if (axis < 0) axis = self.rank();
  Shape shape = self.shape;
  shape.insert(shape.begin() + axis, classes);
  check_out(out, on, shape);
  check_limits("out", out, kOneHotTypes);

  const auto work = [=](const CallPlan::Stages& stages) {
    if (out.size() == 0) return;
    const std::optional<StridedArray>& staged_out = stages[1];
    const uint64_t depth = classes;
    run_on_arrays("OneHot", "axis", axis,
                  {read_through(stages[0], self), as_scalar(depth, Type::kInt64), first_on, first_off},
                  staged_out.value_or(out));
    if (staged_out) copy(out, *staged_out);
  };
  return {"aclnnOneHot", {self, first_on, first_off, out}, {unless_dense(self), unless_dense(out)}, work};
}

void check_fillable(const char* name, const StridedArray& data) { check_limits(name, data, kFillTypes); }

CallPlan plan_index_fill(const StridedArray& self, int64_t dim, const StridedArray& index, uint64_t value,
                         const StridedArray& out) {
  check_fillable("self", self);
  const int64_t axis = fill_axis(dim, self);
  const std::vector<int64_t> positions = fill_positions(index, self, axis);
  check_out(out, self, self.shape);
  const bool in_place = is_same_view(self, out);
  const bool overlaps = !in_place && extent_of(self).meets(extent_of(out));

  const auto work = [=](const CallPlan::Stages& stages) {
    if (out.size() == 0) return;
    const StridedArray& source = read_through(stages[0], self);
    if (source.is_dense() && out.is_dense()) {
      return run_on_arrays("IndexFill", "dim", axis, {source, as_array(positions), as_scalar(value, out.type)}, out);
    }
    if (!in_place) copy(out, source);
    fill_in_place(out, axis, positions, value);
  };
  return {"aclnnIndexFillTensor", {self, out}, {overlaps ? std::optional(self) : std::nullopt}, work};
}

CallPlan plan_index_fill_in_place(const StridedArray& self, int64_t dim, const StridedArray& index, uint64_t value) {
  check_fillable("selfRef", self);
  const int64_t axis = fill_axis(dim, self);
  const std::vector<int64_t> positions = fill_positions(index, self, axis);

  const auto work = [=](const CallPlan::Stages&) {
    if (self.size() > 0) fill_in_place(self, axis, positions, value);
  };
  return {"aclnnInplaceIndexFillTensor", {self}, {}, work};
}

}  // namespace ascend
