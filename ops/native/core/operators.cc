#include "core/operators.h"

#include <cstring>

namespace ascend {
namespace {

using std::to_string;

[[noreturn]] void reject(const std::string& message) { throw Error(Fault::kValue, message); }

int64_t axis_in_range(const char* name, int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    reject(std::string(name) + " " + to_string(axis) + " is outside [" + to_string(-rank) + ", " + to_string(rank) +
           ")");
  }
  return axis < 0 ? axis + rank : axis;
}

// The tensor's one element, repeated to fill 64 bits.
uint64_t scalar_pattern(const char* name, const Tensor& tensor) {
  if (tensor.size() != 1) reject(std::string(name) + " must hold one element, but has shape " + to_text(tensor.shape));
  char bytes[8];
  for (int64_t at = 0; at < 8; at += tensor.width()) std::memcpy(bytes + at, tensor.data, tensor.width());
  uint64_t pattern;
  std::memcpy(&pattern, bytes, 8);
  return pattern;
}

RawIndices raw_indices(const Tensor& tensor) { return {tensor.data, tensor.size(), tensor.type == Type::kInt64}; }

// Throws unless every index is in range; returns the lowest.
int64_t check_range(const RawIndices& indices, int64_t length, bool wrap_negative) {
  if (indices.count == 0) return 0;
  const Extent extent = kernels().extent(indices);
  const int64_t first = wrap_negative ? -length : 0;
  if (extent.lowest < first || extent.highest >= length) {
    const int64_t culprit = extent.lowest < first ? extent.lowest : extent.highest;
    throw Error(Fault::kIndex, "index " + to_string(culprit) + " is out of range [" + to_string(first) + ", " +
                                   to_string(length) + ")");
  }
  return extent.lowest;
}

// A scatter's index, checked, as int64 in [0, length).
class Positions {
 public:
  Positions(const Tensor& index, int64_t length) : data_(reinterpret_cast<const int64_t*>(index.data)) {
    if (index.type == Type::kInt32) own<int32_t>(index);
    if (index.type == Type::kInt16) own<int16_t>(index);
    if (index.type == Type::kInt8) own<int8_t>(index);
    if (index.type == Type::kUint8) own<uint8_t>(index);
    if (check_range({reinterpret_cast<const char*>(data_), index.size(), true}, length, true) >= 0) return;
    if (owned_.empty()) own<int64_t>(index);
    for (int64_t& position : owned_) position += position < 0 ? length : 0;
  }
  Positions(const Positions&) = delete;

  const int64_t* data() const { return data_; }

 private:
  template <class Index>
  void own(const Tensor& index) {
    const Index* first = reinterpret_cast<const Index*>(index.data);
    owned_.assign(first, first + index.size());
    data_ = owned_.data();
  }

  const int64_t* data_;
  std::vector<int64_t> owned_;
};

void check_index_rank(const char* name, const Tensor& index) {
  if (index.rank() > 1) reject(std::string(name) + " must have rank 0 or 1, but has shape " + to_text(index.shape));
}

// A scalar counts as one slice.
Shape at_least_1d(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

// Appends an axis, merged into the last one where a single stride describes both.
void push_axis(std::vector<BatchAxis>& axes, int64_t size, int64_t stride) {
  if (size == 1) return;
  if (!axes.empty() && axes.back().index_stride == size * stride) {
    axes.back() = {axes.back().size * size, stride};
  } else {
    axes.push_back({size, stride});
  }
}

// Runs a kernel that checks indices as it goes, and turns its verdict into an error if `strict`.
template <class Kernel>
void run_checked(const Attributes& attributes, Call& call, const Tensor& index, int64_t length, const Shape& shape,
                 Kernel kernel) {
  char* out = call.output(shape);
  const RawIndices indices = raw_indices(index);
  const bool empty = product(shape) == 0;
  if (attributes.strict && (empty || call.keep_output_on_failure)) {
    check_range(indices, length, attributes.wrap_negative);
  }
  if (!empty && !kernel(out) && attributes.strict) check_range(indices, length, attributes.wrap_negative);
}

void one_hot(const Attributes& attributes, Call& call) {
  const Tensor& indices = call.inputs[0];
  if (attributes.axis < -1 || attributes.axis > indices.rank()) {
    reject("axis " + to_string(attributes.axis) + " is outside [-1, " + to_string(indices.rank()) + "]");
  }
  const int64_t axis = attributes.axis < 0 ? indices.rank() : attributes.axis;
  const auto classes = static_cast<int64_t>(scalar_pattern("num_classes", call.inputs[1]));
  if (classes < 0) reject("num_classes is " + to_string(classes) + ", and must not be negative");
  const uint64_t on = scalar_pattern("on_value", call.inputs[2]), off = scalar_pattern("off_value", call.inputs[3]);
  Shape shape = indices.shape;
  shape.insert(shape.begin() + axis, classes);
  call.mostly_zero = off == 0;
  run_checked(attributes, call, indices, classes, shape, [&](char* out) {
    return kernels().one_hot(
        {raw_indices(indices), product(shape, 0, axis), classes, product(shape, axis + 1), call.inputs[2].width(), on,
         off, attributes.wrap_negative != 0, call.output_is_zero && off == 0, out},
        call);
  });
}

void gather(const Attributes& attributes, Call& call) {
  const Tensor &params = call.inputs[0], &indices = call.inputs[1];
  const int64_t axis = axis_in_range("axis", attributes.axis, params.rank());
  if (attributes.batch_dims < -indices.rank() || attributes.batch_dims > indices.rank()) {
    reject("batch_dims " + to_string(attributes.batch_dims) + " is outside [" + to_string(-indices.rank()) + ", " +
           to_string(indices.rank()) + "]");
  }
  const int64_t batch_dims = attributes.batch_dims + (attributes.batch_dims < 0 ? indices.rank() : 0);
  if (axis < batch_dims) reject("axis " + to_string(axis) + " comes before batch_dims " + to_string(batch_dims));
  for (int64_t at = 0; at < batch_dims; ++at) {
    if (indices.shape[at] != params.shape[at] && !(attributes.broadcast_batch && indices.shape[at] == 1)) {
      reject("batch axis " + to_string(at) + " differs between params " + to_text(params.shape) + " and indices " +
             to_text(indices.shape));
    }
  }
  Shape shape(params.shape.begin(), params.shape.begin() + axis);
  shape.insert(shape.end(), indices.shape.begin() + batch_dims, indices.shape.end());
  shape.insert(shape.end(), params.shape.begin() + axis + 1, params.shape.end());
  run_checked(attributes, call, indices, params.shape[axis], shape, [&](char* out) {
    std::vector<BatchAxis> rows;
    for (int64_t at = 0; at < axis; ++at) {
      const bool own_indices = at < batch_dims && indices.shape[at] != 1;
      push_axis(rows, params.shape[at], own_indices ? product(indices.shape, at + 1) : 0);
    }
    return kernels().gather(
        {params.data, raw_indices(indices), std::move(rows), params.shape[axis], product(indices.shape, batch_dims),
         product(params.shape, axis + 1) * params.width(), attributes.wrap_negative != 0, out},
        call);
  });
}

// The checks that all scatters share; `kernel` runs only if there is something to write.
class ScatterCall {
 public:
  ScatterCall(const Attributes& attributes, Call& call)
      : call_(call),
        data_(call.inputs[0]),
        shape_(at_least_1d(data_.shape)),
        dim_(axis_in_range("dim", attributes.axis, static_cast<int64_t>(shape_.size()))),
        count_(call.inputs[1].size()) {
    check_index_rank("index", call.inputs[1]);
    out_ = call.output(data_.shape);
  }

  int64_t dim() const { return dim_; }
  int64_t count() const { return count_; }

  // The data's shape with another length along `dim`.
  Shape shape_with(int64_t length) const {
    Shape shape = shape_;
    shape[dim_] = length;
    return shape;
  }

  void check_source(const Tensor& source, int64_t length) const {
    if (at_least_1d(source.shape) != shape_with(length)) {
      reject("source has shape " + to_text(source.shape) + ", but needs " + to_text(shape_with(length)));
    }
  }

  template <class Kernel>
  void run(Kernel kernel) {
    const Positions positions(call_.inputs[1], shape_[dim_]);
    if (data_.size() == 0) return;
    kernel(Scatter{data_.data, positions.data(), product(shape_, 0, dim_), shape_[dim_], product(shape_, dim_ + 1),
                   count_, data_.width(), out_});
  }

 private:
  Call& call_;
  const Tensor& data_;
  const Shape shape_;
  const int64_t dim_, count_;
  char* out_;
};

void index_fill(const Attributes& attributes, Call& call) {
  const uint64_t value = scalar_pattern("value", call.inputs[2]);
  ScatterCall(attributes, call).run([&](const Scatter& job) { kernels().index_fill(job, value, call); });
}

void index_copy(const Attributes& attributes, Call& call) {
  ScatterCall scatter(attributes, call);
  scatter.check_source(call.inputs[2], scatter.count());
  scatter.run([&](const Scatter& job) { kernels().index_copy(job, call.inputs[2].data, call); });
}

Reduction reduction_for(const Attributes& attributes, Type type) {
  const auto reduction = static_cast<Reduction>(attributes.reduction);
  if (type == Type::kFloat16 && reduction != Reduction::kMax && reduction != Reduction::kMin) {
    throw Error(Fault::kType, "float16 takes only the reductions max and min");
  }
  return reduction;
}

void index_reduce(const Attributes& attributes, Call& call) {
  const Tensor& source = call.inputs[2];
  const Reduction reduction = reduction_for(attributes, source.type);
  ScatterCall scatter(attributes, call);
  scatter.check_source(source, scatter.count());
  scatter.run([&](const Scatter& job) {
    kernels().index_reduce({job, source.type, reduction, source.data, job.count, nullptr, {}}, call);
  });
}

bool is_one(const Tensor& weight) {
  if (weight.size() != 1) return false;
  const uint64_t bits = scalar_pattern("weight", weight) >> (64 - 8 * weight.width());
  if (weight.type == Type::kFloat16) return bits == 0x3c00;
  if (weight.type == Type::kFloat32) return bits == 0x3f800000;
  return bits == (weight.type == Type::kFloat64 ? 0x3ff0000000000000 : 1);
}

// The weight's shape at the rank of the messages that it multiplies.
Shape aligned_weight_shape(const Tensor& weight, const Shape& messages) {
  Shape shape = weight.shape;
  bool fits = shape.size() <= messages.size();
  if (fits) shape.insert(shape.begin(), messages.size() - shape.size(), 1);
  for (size_t at = 0; fits && at < shape.size(); ++at) fits = shape[at] == 1 || shape[at] == messages[at];
  if (!fits) reject("weight " + to_text(weight.shape) + " does not broadcast to " + to_text(messages));
  return shape;
}

Weights weight_layout(const char* data, const Shape& shape, const Shape& messages, size_t dim) {
  const auto stride = [&](size_t at) { return shape[at] == 1 ? 0 : product(shape, at + 1); };
  Weights weights;
  weights.data = data;
  weights.edge_stride = stride(dim);
  std::vector<BatchAxis> inner;
  for (size_t at = 0; at < shape.size(); ++at) {
    if (at != dim) push_axis(at < dim ? weights.outer : inner, messages[at], stride(at));
  }
  if (!inner.empty()) {
    weights.per_element = inner.back().index_stride != 0;
    inner.pop_back();
  }
  int64_t segments = 1;
  for (const BatchAxis& axis : inner) segments *= axis.size;
  for (int64_t segment = 0; segment < segments; ++segment) weights.segments.push_back(batch_offset(inner, segment));
  return weights;
}

void gather_reduce(const Attributes& attributes, Call& call) {
  const Tensor &source = call.inputs[2], &source_index = call.inputs[3], &weight = call.inputs[4];
  const Reduction reduction = reduction_for(attributes, source.type);
  ScatterCall scatter(attributes, call);
  check_index_rank("source_index", source_index);
  if (source_index.size() != scatter.count()) {
    reject("index has " + to_string(scatter.count()) + " entries, but source_index has " +
           to_string(source_index.size()));
  }
  const Shape source_shape = at_least_1d(source.shape), messages = scatter.shape_with(scatter.count());
  const int64_t source_length = source_shape.size() == messages.size() ? source_shape[scatter.dim()] : 0;
  scatter.check_source(source, source_length);
  const Shape weight_shape = aligned_weight_shape(weight, messages);
  const Positions source_positions(source_index, source_length);
  scatter.run([&](const Scatter& job) {
    const bool weighted = job.count > 0 && !is_one(weight);
    kernels().index_reduce({job, source.type, reduction, source.data, source_length, source_positions.data(),
                            weighted ? weight_layout(weight.data, weight_shape, messages, scatter.dim()) : Weights{}},
                           call);
  });
}

std::vector<Operator> make_operators() {
  const std::vector<Type> index = {Type::kInt64, Type::kInt32};
  const std::vector<Type> any_index = {Type::kInt64, Type::kInt32, Type::kInt16, Type::kInt8, Type::kUint8};
  const std::vector<Type> numbers = {Type::kFloat32, Type::kFloat64, Type::kFloat16, Type::kInt8,
                                     Type::kInt16,   Type::kInt32,   Type::kInt64,   Type::kUint8,
                                     Type::kUint16,  Type::kUint32,  Type::kUint64};
  std::vector<Type> all = numbers;
  all.insert(all.end(), {Type::kBool, Type::kBfloat16});
  const AttributeSpec dim = {"dim", &Attributes::axis, {}}, reduction = {"reduction", &Attributes::reduction, {}};
  const AttributeSpec strict = {"strict", &Attributes::strict, 0};
  return {
      {"OneHot",
       {{"indices", index}, {"num_classes", {Type::kInt64}}, {"on_value", {}}, {"off_value", {}}},
       {{"axis", &Attributes::axis, -1}, {"wrap_negative", &Attributes::wrap_negative, 0}, strict},
       all,
       false,
       one_hot},
      {"GatherV2",
       {{"params", {}}, {"indices", index}},
       {{"axis", &Attributes::axis, {}},
        {"batch_dims", &Attributes::batch_dims, 0},
        {"broadcast_batch", &Attributes::broadcast_batch, 0},
        {"wrap_negative", &Attributes::wrap_negative, 1},
        strict},
       all,
       false,
       gather},
      {"IndexFill", {{"data", {}}, {"index", any_index}, {"value", {}}}, {dim}, all, true, index_fill},
      {"IndexCopy", {{"data", {}}, {"index", index}, {"source", {}}}, {dim}, all, true, index_copy},
      {"IndexReduce", {{"data", {}}, {"index", index}, {"source", {}}}, {dim, reduction}, numbers, true, index_reduce},
      {"GatherReduce",
       {{"data", {}}, {"index", index}, {"source", {}}, {"source_index", index}, {"weight", {}}},
       {dim, reduction},
       numbers,
       true,
       gather_reduce},
  };
}

void check_type(const char* name, Type type, const std::vector<Type>& allowed) {
  if (std::find(allowed.begin(), allowed.end(), type) == allowed.end()) {
    throw Error(Fault::kType, std::string(name) + " cannot have ONNX type " + to_string(static_cast<int>(type)));
  }
}

void check_flag(const char* name, int64_t value) {
  if (value != 0 && value != 1) reject(std::string(name) + " is " + to_string(value) + ", and must be 0 or 1");
}

bool overlaps(const Tensor& tensor, const char* out, int64_t out_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(tensor.data), out_first = reinterpret_cast<uintptr_t>(out);
  return first < out_first ? out_first < first + tensor.bytes() : first < out_first + out_bytes;
}

}  // namespace

void Call::run_operator(const Operator& op, const Attributes& attributes, Type element) {
  check_types(op, *this, element);
  op_ = &op;
  element_ = element;
  op.run(attributes, *this);
}

char* Call::output(const Shape& shape) {
  const int64_t bytes = product(shape) * width_of(element_);
  char* out = allocate(shape);
  for (size_t at = 0; at < op_->inputs.size(); ++at) {
    const bool in_place = at == 0 && op_->may_run_in_place && inputs[0].data == out;
    if (!in_place && overlaps(inputs[at], out, bytes)) detach(at);
  }
  return out;
}

void Call::detach(size_t at) {
  Tensor& tensor = inputs[at];
  if (tensor.bytes() == 0) return;
  copies_[at].resize((tensor.bytes() + 7) / 8);
  std::memcpy(copies_[at].data(), tensor.data, tensor.bytes());
  tensor.data = reinterpret_cast<const char*>(copies_[at].data());
}

const std::vector<Operator>& operators() {
  // Never freed: a session may still be running while the process exits.
  static const auto* table = new std::vector<Operator>(make_operators());
  return *table;
}

void check_attributes(const Attributes& attributes) {
  check_flag("broadcast_batch", attributes.broadcast_batch);
  check_flag("wrap_negative", attributes.wrap_negative);
  check_flag("strict", attributes.strict);
  if (static_cast<uint64_t>(attributes.reduction) >= kReductionNames.size()) {
    reject("reduction must be add, mul, max or min");
  }
}

void check_types(const Operator& op, const Call& call, Type element) {
  check_type("the output", element, op.element_types);
  for (size_t at = 0; at < op.inputs.size(); ++at) {
    const InputSpec& input = op.inputs[at];
    if (!input.types.empty()) {
      check_type(input.name, call.inputs[at].type, input.types);
    } else if (call.inputs[at].type != element) {
      throw Error(Fault::kType, std::string(input.name) + " must have the output's type");
    }
  }
}

void fill_in_place(const Tensor& data, const Shape& strides, int64_t dim, const Tensor& index, const Tensor& value) {
  const Shape shape = at_least_1d(data.shape);
  dim = axis_in_range("dim", dim, static_cast<int64_t>(shape.size()));
  check_index_rank("index", index);
  const uint64_t pattern = scalar_pattern("value", value);
  const Positions positions(index, shape[dim]);
  if (data.size() == 0 || index.size() == 0) return;
  std::vector<StridedAxis> axes;
  // The stride of an axis of length 1 is never taken, and may be any number.
  for (size_t at = 0; at < shape.size(); ++at) axes.push_back({shape[at], shape[at] == 1 ? 0 : strides[at]});
  kernels().strided_fill({const_cast<char*>(data.data), std::move(axes), static_cast<size_t>(dim), positions.data(),
                          index.size(), data.width(), pattern});
}

}  // namespace ascend
