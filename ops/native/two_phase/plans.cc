#include "two_phase/plans.h"

#include "core/checks.h"
#include "two_phase/work.h"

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

[[noreturn]] void reject_type(const std::string& name, const View& view, const std::string& why) {
  throw Error(Fault::kType, name + " has type " + view.type_name + ", " + why);
}

void check_limits(const std::string& name, const View& view, const Types& types) {
  if (!std::count(types.members.begin(), types.members.end(), view.type)) {
    reject_type(name, view, std::string("and must have one of ") + types.names);
  }
  if (view.rank() > kMaxRank) {
    reject(name + " has rank " + std::to_string(view.rank()) + ", and the limit is " + std::to_string(kMaxRank));
  }
}

// The part that counts.
View checked_first_element(const std::string& name, const View& view) {
  check_limits(name, view, kOneHotTypes);
  if (view.size() == 0) reject(name + " is empty");
  return {view.data, view.type, view.type_name, {}, {}, view.swapped};
}

void check_out(const View& out, const View& of_its_type, const Shape& shape) {
  if (out.type != of_its_type.type) reject_type("out", out, "but the result has " + of_its_type.type_name);
  check_out_shape(out.shape, shape);
}

std::optional<View> unless_dense(const View& view) { return view.is_dense() ? std::nullopt : std::optional(view); }

// The view, or a copy of it in its stage.
const View& read_through(const std::optional<View>& stage, const View& view) {
  if (!stage) return view;
  copy(*stage, view);
  return *stage;
}

bool is_same_view(const View& a, const View& b) {
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.data == b.data && a.swapped == b.swapped;
}

}  // namespace

Plan plan_one_hot(const View& self, int64_t classes, const View& on, const View& off, int64_t axis, const View& out) {
  check_limits("self", self, kIndexTypes);
  if (classes < 0) reject("numClasses is " + std::to_string(classes) + ", and must not be negative");
  if (classes == 0 && self.size() == 0) reject("self is empty, so numClasses must be above 0");
  const View first_on = checked_first_element("onValue", on), first_off = checked_first_element("offValue", off);
  if (off.type != on.type) reject_type("offValue", off, "but onValue has " + on.type_name);
  check_within("axis", axis, -1, self.rank());
  if (axis < 0) axis = self.rank();
  Shape shape = self.shape;
  shape.insert(shape.begin() + axis, classes);
  check_out(out, on, shape);
  check_limits("out", out, kOneHotTypes);

  const auto work = [=](const Plan::Stages& stages) {
    if (out.size() == 0) return;
    const std::optional<View>& staged_out = stages[1];
    one_hot(read_through(stages[0], self), element_of(first_on), element_of(first_off), axis, staged_out.value_or(out));
    if (staged_out) copy(out, *staged_out);
  };
  return {"aclnnOneHot", {self, first_on, first_off, out}, {unless_dense(self), unless_dense(out)}, work};
}

void check_fillable(const char* name, const View& data) { check_limits(name, data, kFillTypes); }

Plan plan_index_fill(const View& self, int64_t dim, const Tensor& index, uint64_t value, const View& out) {
  check_fillable("self", self);
  const std::vector<int64_t> positions = fill_positions(index, self, fill_axis(dim, self));
  check_out(out, self, self.shape);
  const bool in_place = is_same_view(self, out);
  const bool overlaps = !in_place && extent_of(self).meets(extent_of(out));

  const auto work = [=](const Plan::Stages& stages) {
    if (out.size() == 0) return;
    const View& source = read_through(stages[0], self);
    if (source.is_dense() && out.is_dense()) return fill_copy(source, dim, as_index(positions), value, out);
    if (!in_place) copy(out, source);
    fill_in_place(out, dim, as_index(positions), value);
  };
  return {"aclnnIndexFillTensor", {self, out}, {overlaps ? std::optional(self) : std::nullopt}, work};
}

Plan plan_index_fill_in_place(const View& self, int64_t dim, const Tensor& index, uint64_t value) {
  check_fillable("selfRef", self);
  const std::vector<int64_t> positions = fill_positions(index, self, fill_axis(dim, self));

  const auto work = [=](const Plan::Stages&) {
    if (self.size() > 0) fill_in_place(self, dim, as_index(positions), value);
  };
  return {"aclnnInplaceIndexFillTensor", {self}, {}, work};
}

}  // namespace ascend
