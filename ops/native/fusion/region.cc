#include "fusion/region.h"

#include "kernels/kernels.h"

namespace ascend::fusion {
namespace {

// Far more than any memory holds, and little enough that sums of such sizes cannot overflow.
constexpr int64_t kMostElements = int64_t{1} << 44;

std::string type_text(Type type) {
  if (type == Type::kFloat32 || type == Type::kFloat64) return type == Type::kFloat32 ? "float32" : "float64";
  if (type == Type::kInt32 || type == Type::kInt64) return type == Type::kInt32 ? "int32" : "int64";
  return type == Type::kBool ? "bool" : "ONNX type " + std::to_string(static_cast<int>(type));
}

[[noreturn]] void reject_type(Type type) { throw Error(Fault::kType, "it cannot take " + type_text(type) + " there"); }

void check_type(Type given, Type wanted) {
  if (given != wanted) throw Error(Fault::kType, "it has " + type_text(given) + " where it needs " + type_text(wanted));
}

void check_size(const Dims& shape) {
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0 || size > kMostElements / count) reject("the shape " + to_text(as_shape(shape)) + " is impossible");
    count *= std::max<int64_t>(size, 1);
  }
}

Dims common_shape(const Dims& left, const Dims& right) {
  return left == right ? left : Dims(broadcast_shape(as_shape(left), as_shape(right)));
}

template <class T>
int64_t bits_of(T number) {
  int64_t bits = 0;
  std::memcpy(&bits, &number, sizeof number);
  return bits;
}

}  // namespace

const Dims& Region::shape(Id id) const {
  const Value& value = values[id];
  return value.kind == Value::kScatter ? values[value.links[0].source].shape : value.shape;
}

Id Region::add(Value value) {
  check_size(value.shape);
  if (!width_of(value.type)) reject_type(value.type);
  values.push_back(std::move(value));
  return static_cast<Id>(values.size()) - 1;
}

Id Region::operand(size_t place) {
  if (operands_[place] < 0) {
    const Tensor& tensor = inputs_[place];
    operands_[place] = add({Value::kOperand, tensor.type, Dims(tensor.shape), {}, static_cast<int64_t>(place)});
  }
  return operands_[place];
}

Id Region::constant_bits(Type type, int64_t bits) { return add({Value::kConstant, type, {}, {}, bits}); }

Id Region::constant(Type type, double number) {
  if (type == Type::kFloat32) return constant_bits(type, bits_of(static_cast<float>(number)));
  return constant_bits(type, type == Type::kFloat64 ? bits_of(number) : static_cast<int64_t>(number));
}

Link Region::broadcast(Id id, const Dims& wider) const {
  Link link = {id, Axes(wider.size(), Link::kRepeated)};
  for (int axis = 0, first = wider.size() - rank(id); axis < rank(id); ++axis) {
    if (shape(id)[axis] != 1) link.axes[first + axis] = static_cast<int8_t>(axis);
  }
  return link;
}

Value Region::view_of(Id id) const {
  Value view = {Value::kView, type(id), shape(id), {{id, in_order(rank(id))}}};
  view.starts = Dims(rank(id), 0);
  view.steps = Dims(kMostAxes, 1);
  return view;
}

Id Region::expanded(Id id, const Dims& wanted) {
  Value view = view_of(id);
  view.shape = common_shape(shape(id), wanted);
  view.links = {broadcast(id, view.shape)};
  return view.shape == shape(id) ? id : add(std::move(view));
}

Id Region::transposed(Id id, const Dims& order) {
  Value view = view_of(id);
  for (int axis = 0; axis < std::max(rank(id), order.size()); ++axis) {
    if (order.size() != rank(id) || order.find(axis) < 0) reject("perm must list each axis once");
  }
  for (int axis = 0; axis < rank(id); ++axis) {
    view.links[0].axes[axis] = static_cast<int8_t>(order[axis]);
    view.shape[axis] = shape(id)[static_cast<int>(order[axis])];
  }
  return add(std::move(view));
}

Id Region::sliced(Id id, int axis, int64_t start, int64_t count, int64_t step) {
  if (count == shape(id)[axis] && (step == 1 || count <= 1)) return id;
  Value view = view_of(id);
  view.shape[axis] = count;
  view.starts[axis] = count > 0 ? start : 0;
  view.steps[axis] = count > 1 ? step : 1;
  view.links[0].uncut = 1u << axis;
  return add(std::move(view));
}

Id Region::picked(Id id, int axis, int64_t position) {
  const int64_t length = shape(id)[axis];
  if (position < -length || position >= length) reject_index(position, -length, length);
  Value view = view_of(id);
  view.starts[axis] = position < 0 ? position + length : position;
  view.shape = {};
  view.links[0].axes = {};
  for (int each = 0; each < rank(id); ++each) {
    if (each == axis) continue;
    view.shape.push_back(shape(id)[each]);
    view.links[0].axes.push_back(static_cast<int8_t>(each));
  }
  return add(std::move(view));
}

Id Region::reshaped(Id id, const Dims& wanted) {
  check_size(wanted);
  if (elements(wanted) != elements(shape(id))) reject_shapes(shape(id), wanted);
  if (values[id].kind == Value::kReshape) id = values[id].links[0].source;
  return wanted == shape(id) ? id : add({Value::kReshape, type(id), wanted, {{id, {}}}});
}

Id Region::joined(const std::vector<Id>& parts, int axis) {
  Value join = {Value::kJoin, type(parts[0]), shape(parts[0]), {}, axis};
  join.shape[axis] = 0;
  for (Id part : parts) {
    Dims wanted = join.shape;
    if (rank(part) == wanted.size()) wanted[axis] = shape(part)[axis];
    if (shape(part) != wanted) reject_shapes(shape(parts[0]), shape(part));
    check_type(type(part), join.type);
    join.shape[axis] += wanted[axis];
    check_size(join.shape);
    join.links.push_back({part, in_order(wanted.size()), 1u << axis});
  }
  return parts.size() == 1 ? parts[0] : add(std::move(join));
}

Id Region::map(Operation operation, std::initializer_list<Id> inputs) {
  const Type own = type(*(inputs.end() - 1));
  const bool compares = operation >= Operation::kEqual && operation <= Operation::kLessOrEqual;
  Value value = {Value::kMap, compares ? Type::kBool : own, {}};
  value.operation = operation;
  for (const Id& input : inputs) {
    const bool is_flags = operation == Operation::kSelect && &input == inputs.begin();
    check_type(type(input), is_flags ? Type::kBool : own);
    value.shape =
        rank(input) ? common_shape(value.shape.size() ? value.shape : shape(input), shape(input)) : value.shape;
  }
  if (!kernels().tile.map(operation, own, value.type, 0)) reject_type(own);
  for (Id input : inputs) value.links.push_back(broadcast(input, value.shape));
  return add(std::move(value));
}

Id Region::copy_of(Id id) { return map(Operation::kCopy, {id}); }

Id Region::cast(Id id, Type wanted) {
  if (wanted == type(id)) return id;
  if (!kernels().tile.map(Operation::kCast, type(id), wanted, 0)) reject("it cannot cast between these types");
  const Id cast = copy_of(id);
  values[cast].operation = Operation::kCast;
  values[cast].type = wanted;
  return cast;
}

// The checked indices, as a value of `rank` axes reads them from its axis `first_axis` on.
Link Region::positions(Id indices, int64_t length, int first_axis, int rank_of_reader) {
  const auto [entry, is_new] = positions_.try_emplace({indices, length});
  if (is_new) {
    if (type(indices) != Type::kInt32) check_type(type(indices), Type::kInt64);
    entry->second = map(Operation::kPositions, {indices});
    values.back().type = Type::kInt64;
    values.back().number = length;
  }
  Link link = {entry->second, Axes(rank_of_reader, Link::kRepeated)};
  for (int axis = 0; axis < rank(indices); ++axis) link.axes[first_axis + axis] = static_cast<int8_t>(axis);
  return link;
}

Addressing Region::by_slices(Id table, Id indices, int axis) {
  Addressing found = {{}, {table, {}}, {}, {static_cast<int8_t>(axis)}};
  for (int each = 0; each < rank(table); ++each) {
    for (int64_t size : each == axis ? shape(indices) : Dims{shape(table)[each]}) {
      found.shape.push_back(size);
      found.table.axes.push_back(each == axis ? Link::kRepeated : static_cast<int8_t>(each));
    }
  }
  found.positions = {positions(indices, shape(table)[axis], axis, found.shape.size())};
  return found;
}

Addressing Region::by_elements(Id table, Id indices, int axis) {
  if (rank(indices) != rank(table)) reject_shapes(shape(table), shape(indices));
  Addressing found = {shape(indices), {table, in_order(rank(table))}, {}, {static_cast<int8_t>(axis)}};
  found.table.axes[axis] = Link::kRepeated;
  for (int each = 0; each < rank(table); ++each) {
    if (each != axis && found.shape[each] > shape(table)[each]) reject_shapes(shape(table), found.shape);
  }
  found.positions = {positions(indices, shape(table)[axis], 0, rank(table))};
  return found;
}

Addressing Region::by_coordinates(Id table, Id indices, int batch_axes) {
  const Dims sizes = shape(table), grid = shape(indices);
  const int last = grid.size() - 1;
  if (last < batch_axes || grid.back() < 1 || grid.back() > sizes.size() - batch_axes) reject_shapes(sizes, grid);
  if (!std::equal(grid.begin(), grid.begin() + batch_axes, sizes.begin())) reject_shapes(sizes, grid);
  const int first_whole = batch_axes + static_cast<int>(grid.back());
  Addressing found = {{grid.begin(), grid.begin() + last}, {table, in_order(batch_axes)}, {}, {}};
  while (found.table.axes.size() < last) found.table.axes.push_back(Link::kRepeated);
  for (int axis = first_whole; axis < sizes.size(); ++axis) {
    found.shape.push_back(sizes[axis]);
    found.table.axes.push_back(static_cast<int8_t>(axis));
  }
  for (int axis = batch_axes; axis < first_whole; ++axis) {
    // Coordinates are usually stacked only to be taken apart here.
    const Value& stack = values[indices];
    const bool is_stack = stack.kind == Value::kJoin && stack.number == last &&
                          std::all_of(stack.links.begin(), stack.links.end(),
                                      [&](const Link& part) { return shape(part.source).back() == 1; });
    const Id column = is_stack           ? stack.links[axis - batch_axes].source
                      : grid.back() == 1 ? indices
                                         : sliced(indices, last, axis - batch_axes, 1);
    const Id coordinates = reshaped(column, {grid.begin(), grid.begin() + last});
    found.positions.push_back(positions(coordinates, sizes[axis], 0, found.shape.size()));
    found.indexed.push_back(static_cast<int8_t>(axis));
  }
  return found;
}

Id Region::gather(const Addressing& addressing) {
  Value value = {Value::kGather, type(addressing.table.source), addressing.shape, {addressing.table}};
  value.links.insert(value.links.end(), addressing.positions.begin(), addressing.positions.end());
  value.indexed = addressing.indexed;
  // GatherElements may take only the first part of its table along any axis.
  for (int axis = 0; axis < value.shape.size(); ++axis) {
    Link& table = value.links[0];
    if (table.axes[axis] != Link::kRepeated)
      table.source = sliced(table.source, table.axes[axis], 0, value.shape[axis]);
  }
  return add(std::move(value));
}

Id Region::scatter(Addressing addressing, Id updates, Update update) {
  const Id data = addressing.table.source;
  if (shape(updates) != addressing.shape) reject_shapes(addressing.shape, shape(updates));
  check_type(type(updates), type(data));
  if (!kernels().tile.update(update, type(data))) reject_type(type(updates));
  addressing.table.source = copy_of(data);
  Value value = {Value::kScatter, type(data), addressing.shape, {addressing.table}};
  value.links.insert(value.links.end(), addressing.positions.begin(), addressing.positions.end());
  value.links.push_back({updates, in_order(rank(updates))});
  value.indexed = addressing.indexed;
  value.update = update;
  return add(std::move(value));
}

Value Region::reduction_of(Id id, unsigned axes, Value::Kind kind) const {
  Value value = {kind, type(id), shape(id), {{id, in_order(rank(id))}}};
  for (int axis = 0; axis < rank(id); ++axis) {
    if (!(axes >> axis & 1)) continue;
    value.shape[axis] = 1;
    value.links[0].axes[axis] = Link::kRepeated;
  }
  return value;
}

Id Region::reduced(Id id, unsigned axes, Update update) {
  Value value = reduction_of(id, axes, Value::kReduce);
  const bool counts = update == Update::kCount, is_wide = counts || type(id) == Type::kInt64;
  if (counts ? type(id) != Type::kBool : !is_wide && type(id) != Type::kInt32) reject_type(type(id));
  const int64_t highest = is_wide ? INT64_MAX : INT32_MAX;
  value.type = is_wide ? Type::kInt64 : Type::kInt32;
  value.update = update;
  value.number = counts ? 0 : update == Update::kMin ? highest : -highest - 1;  // what it starts from
  return add(std::move(value));
}

Id Region::sum_in_lanes(Id id) {
  if (type(id) != Type::kFloat32) reject_type(type(id));
  return add(reduction_of(id, 1u << (rank(id) - 1), Value::kSumInLanes));
}

Id Region::host_sum(Id id, int first_axis, const HostKernel& kernel) {
  Value value = reduction_of(id, ~0u << first_axis, Value::kHostSum);
  value.kernel = &kernel;
  return add(std::move(value));
}

Id Region::host_map(Id id, const HostKernel& kernel) {
  if (type(id) != Type::kFloat32) reject_type(type(id));
  Value value = reduction_of(id, 0, Value::kHostMap);
  value.kernel = &kernel;
  return add(std::move(value));
}

void Region::add_result(Id id) {
  const bool is_free_scatter = values[id].kind == Value::kScatter && values[values[id].links[0].source].result < 0;
  const Id stored = is_free_scatter ? values[id].links[0].source : copy_of(id);
  values[stored].result = static_cast<int>(results.size());
  results.push_back(as_shape(shape(id)));
}

}  // namespace ascend::fusion
