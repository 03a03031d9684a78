// Each operator of the language in the region's steps, with the meaning that onnxruntime gives it.
#include <cfloat>

#include "fusion/program.h"
#include "fusion/words.h"

namespace ascend::fusion {
namespace {

using Op = Operation;

bool is_float(Type type) { return type == Type::kFloat32 || type == Type::kFloat64; }

int axis_of(int64_t axis, int rank) { return static_cast<int>(axis_in_range("axis", axis, rank)); }
int own_axis(const Lowering& at) { return axis_of(at.number("axis", 0), at.region.rank(at.value(0))); }

// A bit for each.
unsigned axes_in(const Dims& axes, int rank) {
  unsigned bits = 0;
  for (int64_t axis : axes) {
    if (bits >> axis_of(axis, rank) & 1) reject("an axis is given twice");
    bits |= 1u << axis_of(axis, rank);
  }
  return bits;
}

Dims without_axes(const Dims& shape, unsigned axes) {
  Dims kept;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!(axes >> axis & 1)) kept.push_back(shape[axis]);
  }
  return kept;
}

// Arithmetic.

template <Op kOperation>
Id of_one(const Lowering& at) {
  return at.region.map(kOperation, {at.value(0)});
}

template <Op kOperation>
Id in_turn(const Lowering& at) {
  Id total = at.value(0);
  for (size_t read = 1; read < at.step.reads.size(); ++read) total = at.region.map(kOperation, {total, at.value(read)});
  return total;
}

template <Op kOperation>
Id swapped(const Lowering& at) {
  const Id first = at.value(0), second = at.value(1);
  return at.region.map(kOperation, {second, first});
}

Id with_number(const Lowering& at, Op operation, double number) {
  const Id value = at.value(0);
  return at.region.map(operation, {value, at.region.constant(at.region.type(value), number)});
}

Id negated(const Lowering& at) {
  const Id value = at.value(0);
  return is_float(at.region.type(value)) ? of_one<Op::kNeg>(at) : with_number(at, Op::kMul, -1);
}

Id magnitude(const Lowering& at) {
  const Id value = at.value(0);
  return is_float(at.region.type(value)) ? of_one<Op::kAbs>(at) : at.region.map(Op::kMax, {value, negated(at)});
}

Id inverted(const Lowering& at) {
  return with_number(at, Op::kXor, at.region.type(at.value(0)) == Type::kBool ? 1 : -1);
}
Id squared(const Lowering& at) { return at.region.map(Op::kMul, {at.value(0), at.value(0)}); }
Id relu(const Lowering& at) { return with_number(at, Op::kAtLeast, 0); }
Id leaky_relu(const Lowering& at) { return with_number(at, Op::kLeakyRelu, real_number(at.word("alpha", "0.01"))); }

// Without a bound, a float is still clipped to the finite numbers.
Id clipped(const Lowering& at) {
  Id value = at.value(0);
  const Type type = at.region.type(value);
  const double largest = type == Type::kFloat32 ? FLT_MAX : DBL_MAX;
  for (size_t read : {1, 2}) {
    if (!at.has(read) && !is_float(type)) continue;
    const Id bound = at.has(read) ? at.region.reshaped(at.value(read), {})
                                  : at.region.constant(type, read == 1 ? -largest : largest);
    value = at.region.map(read == 1 ? Op::kAtLeast : Op::kAtMost, {value, bound});
  }
  return value;
}

// onnxruntime's Where gives 0.0 for a -0.0 from its first choice. It is the second choice instead where only the first
// varies along the innermost axis.
Id chosen(const Lowering& at) {
  Region& region = at.region;
  const Id flags = at.value(0);
  Id choices[] = {at.value(1), at.value(2)};
  const auto varies = [&](Id id, int from_the_end) {
    return from_the_end <= region.rank(id) && region.shape(id)[region.rank(id) - from_the_end] != 1;
  };
  int innermost = 1;
  while (innermost < kMostAxes && !varies(flags, innermost) && !varies(choices[0], innermost) &&
         !varies(choices[1], innermost)) {
    ++innermost;
  }
  Id& unsigned_zero =
      choices[varies(choices[0], innermost) && !varies(flags, innermost) && !varies(choices[1], innermost)];
  if (const Type type = region.type(unsigned_zero); is_float(type)) {
    unsigned_zero = region.map(Op::kAdd, {unsigned_zero, region.constant(type, 0)});
  }
  return region.map(Op::kSelect, {flags, choices[0], choices[1]});
}

Type type_setting(const Lowering& at) { return static_cast<Type>(std::clamp<int64_t>(at.number("to", 0), 0, 255)); }

Id cast(const Lowering& at) { return at.region.cast(at.value(0), type_setting(at)); }

Id on_the_host(const Lowering& at) {
  return at.region.host_map(at.value(0), *at.program.kernel(at.step.kind->name, Type::kFloat32));
}

// Reductions.

template <class Reduce>
Id reduction(const Lowering& at, Reduce reduce) {
  const Id value = at.value(0);
  const unsigned axes = axes_in(at.numbers(1), at.region.rank(value));
  if (!axes) reject("it needs an axis");
  const Id result = reduce(value, axes);
  return at.number("keepdims", 1) ? result : at.region.reshaped(result, without_axes(at.region.shape(result), axes));
}

template <Update kUpdate>
Id extreme(const Lowering& at) {
  return reduction(at, [&](Id value, unsigned axes) { return at.region.reduced(value, axes, kUpdate); });
}

Id summed(const Lowering& at) {
  Region& region = at.region;
  return reduction(at, [&](Id value, unsigned axes) {
    const Type type = region.type(value);
    const Value& terms = region.values[value];
    const bool is_cast = terms.kind == Value::kMap && terms.operation == Op::kCast && !is_float(type);
    if (is_cast && region.type(terms.links[0].source) == Type::kBool) {
      return region.cast(region.reduced(terms.links[0].source, axes, Update::kCount), type);
    }
    int first = 0;
    while (!(axes >> first & 1)) ++first;
    if (axes != (1u << region.rank(value)) - (1u << first)) reject("only the last axes can be summed");
    const HostKernel* kernel = at.program.kernel("ReduceSum", type);
    if (!kernel) throw Error(Fault::kType, "it cannot sum this type");
    return region.host_sum(value, first, *kernel);
  });
}

Id summed_in_lanes(const Lowering& at) {
  return reduction(at, [&](Id value, unsigned axes) {
    if (axes != 1u << (at.region.rank(value) - 1)) reject("only the last axis can be summed");
    return at.region.sum_in_lanes(value);
  });
}

// Gathers and scatters.

Id gathered(const Lowering& at) {
  const Read& index = at.step.reads[1];
  if (index.kind == Read::kNumber) return at.region.picked(at.value(0), own_axis(at), index.numbers[0]);
  const Id table = at.value(0), indices = at.value(1);
  return at.region.gather(at.region.by_slices(table, indices, own_axis(at)));
}

Addressing by_elements(const Lowering& at) {
  const Id table = at.value(0), indices = at.value(1);
  return at.region.by_elements(table, indices, own_axis(at));
}

Addressing by_coordinates(const Lowering& at) {
  const Id table = at.value(0), indices = at.value(1);
  check_within("batch_dims", at.number("batch_dims", 0), 0, kMostAxes);
  return at.region.by_coordinates(table, indices, static_cast<int>(at.number("batch_dims", 0)));
}

template <Addressing (*kAddress)(const Lowering&)>
Id gathered_by(const Lowering& at) {
  return at.region.gather(kAddress(at));
}

template <Addressing (*kAddress)(const Lowering&)>
Id scattered_by(const Lowering& at) {
  const Addressing addressing = kAddress(at);
  return at.region.scatter(addressing, at.value(2), update_named(at.word("reduction", "none")));
}

// Index maps.

Id same(const Lowering& at) { return at.value(0); }

Id transposed(const Lowering& at) {
  const Id value = at.value(0);
  Dims order;
  for (int axis = at.region.rank(value) - 1; axis >= 0; --axis) order.push_back(axis);
  return at.region.transposed(value, at.setting("perm") ? at.setting("perm")->numbers : order);
}

Id reshaped_by_numbers(const Lowering& at) {
  const Id value = at.value(0);
  const Dims old = at.region.shape(value);
  Dims shape = at.numbers(1);
  const int hole = shape.find(-1);
  if (hole >= 0) shape[hole] = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 || (shape[axis] == 0 && !at.number("allowzero", 0) && axis >= old.size())) {
      reject_shapes(old, at.numbers(1));
    }
    if (shape[axis] == 0 && !at.number("allowzero", 0)) shape[axis] = old[axis];
  }
  if (hole >= 0) {
    // With allowzero, onnxruntime leaves the empty axes of both shapes out of the division.
    const bool skips_zeros = at.number("allowzero", 0) && shape.find(0) >= 0 && elements(old) == 0;
    const auto count = [&](const Dims& sizes) {
      Shape counted = as_shape(sizes);
      if (skips_zeros) std::replace(counted.begin(), counted.end(), 0, 1);
      return product(counted);
    };
    if (count(shape) == 0 || count(old) % count(shape) != 0) reject_shapes(old, at.numbers(1));
    shape[hole] = count(old) / count(shape);
  }
  return at.region.reshaped(value, shape);
}

Id flattened(const Lowering& at) {
  const Id value = at.value(0);
  const Dims old = at.region.shape(value);
  const int64_t given = at.number("axis", 1);
  check_within("axis", given, -old.size(), old.size());
  const int axis = static_cast<int>(given < 0 ? given + old.size() : given);
  return at.region.reshaped(value, {elements(old, 0, axis), elements(old, axis)});
}

Id squeezed(const Lowering& at) {
  const Id value = at.value(0);
  const Dims old = at.region.shape(value);
  const unsigned axes = axes_in(at.numbers(1), old.size());
  for (int axis = 0; axis < old.size(); ++axis) {
    if (axes >> axis & 1 && old[axis] != 1) reject("only an axis of size 1 can be squeezed");
  }
  return at.region.reshaped(value, without_axes(old, axes));
}

Id unsqueezed(const Lowering& at) {
  const Id value = at.value(0);
  const Dims old = at.region.shape(value), added = at.numbers(1);
  Dims shape(old.size() + added.size(), 1);
  const unsigned axes = axes_in(added, shape.size());
  for (int axis = 0, next = 0; axis < shape.size(); ++axis) {
    if (!(axes >> axis & 1)) shape[axis] = old[next++];
  }
  return at.region.reshaped(value, shape);
}

Id expanded(const Lowering& at) { return at.region.expanded(at.value(0), at.numbers(1)); }

Id filled(const Lowering& at) {
  return at.region.expanded(at.region.constant_bits(type_setting(at), at.number("bits", 0)), at.numbers(0));
}

Id tiled(const Lowering& at) {
  Region& region = at.region;
  Id value = at.value(0);
  const Dims repeats = at.numbers(1);
  if (repeats.size() != region.rank(value)) reject_shapes(region.shape(value), repeats);
  for (int axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    Dims shape = region.shape(value), apart(shape.begin(), shape.begin() + axis);
    apart.push_back(1);
    apart.append(shape.begin() + axis, shape.end());
    value = region.reshaped(value, apart);
    apart[axis] = repeats[axis];
    value = region.expanded(value, apart);
    shape[axis] *= repeats[axis];
    value = region.reshaped(value, shape);
  }
  return value;
}

Id sliced(const Lowering& at) {
  Id value = at.value(0);
  const Dims starts = at.numbers(1), ends = at.numbers(2), steps = at.has(4) ? at.numbers(4) : Dims(starts.size(), 1);
  Dims axes = at.has(3) ? at.numbers(3) : Dims{};
  while (!at.has(3) && axes.size() < starts.size()) axes.push_back(axes.size());
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size() ||
      steps.find(0) >= 0) {
    reject("its starts, ends, axes and steps do not fit");
  }
  axes_in(axes, at.region.rank(value));
  for (int each = 0; each < starts.size(); ++each) {
    const int axis = axis_of(axes[each], at.region.rank(value));
    const int64_t length = at.region.shape(value)[axis], step = std::clamp(steps[each], -length - 1, length + 1);
    const int64_t last = step > 0 ? length : length - 1;
    const auto bound = [&](int64_t given, int64_t lowest) {
      return std::min(std::max(given < 0 ? given + length : given, lowest), last);
    };
    // To onnxruntime, the largest int32 or int64 is the far end in either direction.
    const bool is_open = ends[each] == INT32_MAX || ends[each] == INT64_MAX;
    const int64_t start = bound(starts[each], 0), far = step > 0 ? length : -1;
    const int64_t span = (is_open ? far : bound(ends[each], step > 0 ? 0 : -1)) - start;
    const int64_t count = std::max<int64_t>((span + step + (step > 0 ? -1 : 1)) / step, 0);
    value = at.region.sliced(value, axis, start, count, step);
  }
  return value;
}

Id concatenated(const Lowering& at) {
  std::vector<Id> parts;
  for (size_t read = 0; read < at.step.reads.size(); ++read) parts.push_back(at.value(read));
  return at.region.joined(parts, own_axis(at));
}

Id padded(const Lowering& at) {
  Region& region = at.region;
  Id value = at.value(0);
  const int rank = region.rank(value);
  const Dims pads = at.numbers(1);
  if (pads.size() != 2 * rank) reject("it needs two pads for each axis");
  const Id filler = at.has(2) ? region.reshaped(at.value(2), {}) : region.constant_bits(region.type(value), 0);
  for (int axis = rank - 1; axis >= 0; --axis) {
    const auto margin = [&](int64_t count) {
      Dims shape = region.shape(value);
      shape[axis] = count;
      return region.expanded(filler, shape);
    };
    if (pads[axis] || pads[rank + axis])
      value = region.joined({margin(pads[axis]), value, margin(pads[rank + axis])}, axis);
  }
  return value;
}

// The image's sizes, and the side of a block.
std::pair<Dims, int64_t> blocks_of(const Lowering& at) {
  if (at.region.rank(at.value(0)) != 4) reject("it needs rank 4");
  check_within("blocksize", at.number("blocksize", 0), 1, 1 << 9);
  return {at.region.shape(at.value(0)), at.number("blocksize", 0)};
}

Id depth_to_space(const Lowering& at) {
  const auto [old, side] = blocks_of(at);
  const int64_t depth = old[1] / (side * side);
  const bool is_depth_last = at.word("mode", "DCR") == "DCR";
  const Id blocks = at.region.reshaped(at.value(0), is_depth_last ? Dims{old[0], side, side, depth, old[2], old[3]}
                                                                  : Dims{old[0], depth, side, side, old[2], old[3]});
  const Id moved = at.region.transposed(blocks, is_depth_last ? Dims{0, 3, 4, 1, 5, 2} : Dims{0, 1, 4, 2, 5, 3});
  return at.region.reshaped(moved, {old[0], depth, old[2] * side, old[3] * side});
}

Id space_to_depth(const Lowering& at) {
  const auto [old, side] = blocks_of(at);
  const Id blocks = at.region.reshaped(at.value(0), {old[0], old[1], old[2] / side, side, old[3] / side, side});
  const Id moved = at.region.transposed(blocks, {0, 3, 5, 1, 2, 4});
  return at.region.reshaped(moved, {old[0], old[1] * side * side, old[2] / side, old[3] / side});
}

constexpr size_t kAny = SIZE_MAX;
constexpr unsigned kFirst = 1, kSecond = 2, kAllButFirst = ~1u;

constexpr StepKind kStepKinds[] = {
    {"Gather", 2, 2, gathered, "axis"},
    {"GatherElements", 2, 2, gathered_by<by_elements>, "axis"},
    {"GatherND", 2, 2, gathered_by<by_coordinates>, "batch_dims"},
    {"ScatterElements", 3, 3, scattered_by<by_elements>, "axis reduction"},
    {"ScatterND", 3, 3, scattered_by<by_coordinates>, "reduction"},
    {"Identity", 1, 1, same},
    {"Transpose", 1, 1, transposed, "perm"},
    {"Reshape", 2, 2, reshaped_by_numbers, "allowzero", kSecond},
    {"Flatten", 1, 1, flattened, "axis"},
    {"Squeeze", 2, 2, squeezed, "", kSecond},
    {"Unsqueeze", 2, 2, unsqueezed, "", kSecond},
    {"Expand", 2, 2, expanded, "", kSecond},
    {"Tile", 2, 2, tiled, "", kSecond},
    {"Slice", 3, 5, sliced, "", kAllButFirst},
    {"Concat", 1, kAny, concatenated, "axis"},
    {"Pad", 2, 3, padded, "", kSecond},
    {"DepthToSpace", 1, 1, depth_to_space, "blocksize mode"},
    {"SpaceToDepth", 1, 1, space_to_depth, "blocksize"},
    {"ConstantOfShape", 1, 1, filled, "to bits", kFirst},
    {"Add", 2, 2, in_turn<Op::kAdd>},
    {"Sub", 2, 2, in_turn<Op::kSub>},
    {"Mul", 2, 2, in_turn<Op::kMul>},
    {"Div", 2, 2, in_turn<Op::kDiv>},
    {"Mod", 2, 2, in_turn<Op::kMod>},
    {"Min", 1, kAny, in_turn<Op::kMin>},
    {"Max", 1, kAny, in_turn<Op::kMax>},
    {"Neg", 1, 1, negated},
    {"Abs", 1, 1, magnitude},
    {"Square", 1, 1, squared},
    {"Floor", 1, 1, of_one<Op::kFloor>},
    {"Ceil", 1, 1, of_one<Op::kCeil>},
    {"Relu", 1, 1, relu},
    {"LeakyRelu", 1, 1, leaky_relu, "alpha"},
    {"Clip", 1, 3, clipped},
    {"Cast", 1, 1, cast, "to"},
    {"Where", 3, 3, chosen},
    {"Equal", 2, 2, in_turn<Op::kEqual>},
    {"Less", 2, 2, in_turn<Op::kLess>},
    {"LessOrEqual", 2, 2, in_turn<Op::kLessOrEqual>},
    {"Greater", 2, 2, swapped<Op::kLess>},
    {"GreaterOrEqual", 2, 2, swapped<Op::kLessOrEqual>},
    {"And", 2, 2, in_turn<Op::kAnd>},
    {"Or", 2, 2, in_turn<Op::kOr>},
    {"Xor", 2, 2, in_turn<Op::kXor>},
    {"Not", 1, 1, inverted},
    {"BitwiseAnd", 2, 2, in_turn<Op::kAnd>},
    {"BitwiseOr", 2, 2, in_turn<Op::kOr>},
    {"BitwiseXor", 2, 2, in_turn<Op::kXor>},
    {"BitwiseNot", 1, 1, inverted},
    {"Exp", 1, 1, on_the_host},
    {"Sigmoid", 1, 1, on_the_host},
    {"Tanh", 1, 1, on_the_host},
    {"Erf", 1, 1, on_the_host},
    {"ReduceSum", 2, 2, summed, "keepdims", kSecond},
    {"SumInLanes", 2, 2, summed_in_lanes, "keepdims", kSecond},
    {"ReduceMin", 2, 2, extreme<Update::kMin>, "keepdims", kSecond},
    {"ReduceMax", 2, 2, extreme<Update::kMax>, "keepdims", kSecond},
};

}  // namespace

const StepKind* step_kind(std::string_view name) {
  for (const StepKind& kind : kStepKinds) {
    if (kind.name == name) return &kind;
  }
  return nullptr;
}

}  // namespace ascend::fusion
