// A program for tensors of known shapes, as a list of values that each take one of a few typed steps.
// Both languages of programs are lowered to this, and it checks every type and shape.
#pragma once

#include <map>

#include "core/host.h"
#include "fusion/dims.h"
#include "kernels/tile/tile.h"

namespace ascend::fusion {

using Id = int;  // a value's place in the list

// How a value reads an earlier one.
struct Link {
  static constexpr int8_t kRepeated = -1;

  Id source;
  Axes axes;           // for each axis of the reader, the source's axis that runs along it
  unsigned uncut = 0;  // a bit for each axis of the reader whose positions are not the source's own
};

struct Value {
  enum Kind {
    kOperand,
    kConstant,
    kView,     // transposes, repeats and slices
    kReshape,  // its link has no axes
    kMap,
    kGather,   // reads the table, and positions for each of `indexed`
    kScatter,  // the same, and then the updates. It changes the table, which is a copy that is there only for that.
    kJoin,
    kReduce,  // these three keep the axes that they reduce
    kSumInLanes,
    kHostSum,
    kHostMap,
  };

  Kind kind;
  Type type;
  Dims shape;  // of a scatter, that of its updates
  std::vector<Link> links = {};
  int64_t number = 0;  // an operand's place, a constant's bits, the joined axis, or the length that positions lie in
  Operation operation = Operation::kCopy;
  Update update = Update::kAssign;
  Dims starts = {}, steps = {};  // of a view: for each axis of the source, and for each of its own
  Axes indexed = {};
  const HostKernel* kernel = nullptr;
  int result = -1;  // the output that it fills
};

// Which element of a table each element of a gather's result, or of a scatter's updates, addresses.
struct Addressing {
  Dims shape;
  Link table;
  std::vector<Link> positions;
  Axes indexed;
};

class Region {
 public:
  explicit Region(const std::vector<Tensor>& inputs) : inputs_(inputs), operands_(inputs.size(), -1) {}

  const Dims& shape(Id id) const;
  int rank(Id id) const { return shape(id).size(); }
  Type type(Id id) const { return values[id].type; }

  Id operand(size_t place);
  Id constant(Type type, double number);
  Id constant_bits(Type type, int64_t bits);

  Id expanded(Id id, const Dims& shape);  // both ways, as Expand does
  Id transposed(Id id, const Dims& order);
  Id sliced(Id id, int axis, int64_t start, int64_t count, int64_t step = 1);
  Id picked(Id id, int axis, int64_t position);
  Id reshaped(Id id, const Dims& shape);
  Id joined(const std::vector<Id>& parts, int axis);

  // The inputs broadcast, and have one type, but for the flags of kSelect.
  Id map(Operation operation, std::initializer_list<Id> inputs);
  Id cast(Id id, Type type);

  // As Gather, GatherElements and GatherND address their data.
  Addressing by_slices(Id table, Id indices, int axis);
  Addressing by_elements(Id table, Id indices, int axis);
  Addressing by_coordinates(Id table, Id indices, int batch_axes);
  Id gather(const Addressing& addressing);
  Id scatter(Addressing addressing, Id updates, Update update);

  // `axes` has a bit for each axis to reduce. Those stay, with size 1.
  Id reduced(Id id, unsigned axes, Update update);
  Id sum_in_lanes(Id id);  // of the last axis
  Id host_sum(Id id, int first_axis, const HostKernel& kernel);
  Id host_map(Id id, const HostKernel& kernel);

  void add_result(Id id);

  std::vector<Value> values;
  std::vector<Shape> results;

 private:
  Id add(Value value);
  Id copy_of(Id id);
  Value view_of(Id id) const;
  Value reduction_of(Id id, unsigned axes, Value::Kind kind) const;
  Link broadcast(Id id, const Dims& shape) const;
  Link positions(Id indices, int64_t length, int first_axis, int rank);

  const std::vector<Tensor>& inputs_;
  std::vector<Id> operands_;
  std::map<std::pair<Id, int64_t>, Id> positions_;
};

}  // namespace ascend::fusion
