// The checks that IndexFill, IndexCopy, IndexReduce and GatherReduce share.
#pragma once

#include "ops/shared/indices.h"

namespace ascend {

// A scalar counts as one slice.
inline Shape at_least_1d(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

// For an operator whose first inputs are `data` and `index`.
class ScatterCall {
 public:
  ScatterCall(int64_t dim, Call& call)
      : call_(call),
        shape_(at_least_1d(call.inputs[0].shape)),
        dim_(axis_in_range("dim", dim, static_cast<int64_t>(shape_.size()))) {
    check_index_rank("index", call.inputs[1]);
  }

  int64_t dim() const { return dim_; }
  int64_t length() const { return shape_[dim_]; }
  int64_t count() const { return call_.inputs[1].size(); }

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

  // Has kernel(job) write the output, unless it is empty. It must take the other inputs' addresses itself.
  template <class Kernel>
  void run(Kernel kernel) const {
    const Tensor& data = call_.inputs[0];
    char* out = call_.output(data.shape);
    const Positions positions(call_.inputs[1], length());
    if (data.size() == 0) return;
    kernel(Scatter{data.data, positions.data(), product(shape_, 0, dim_), length(), product(shape_, dim_ + 1), count(),
                   data.width(), out});
  }

 private:
  Call& call_;
  const Shape shape_;
  const int64_t dim_;
};

inline AttributeSpec reduction_attribute() {
  return {"reduction",
          std::string(),
          true,
          {std::string("add"), std::string("mul"), std::string("max"), std::string("min")}};
}

inline Reduction reduction_for(const Attributes& attributes, Type type) {
  const std::string& name = attributes.get<std::string>("reduction");
  if (name == "max") return Reduction::kMax;
  if (name == "min") return Reduction::kMin;
  if (type == Type::kFloat16) throw Error(Fault::kType, "float16 takes only the reductions max and min");
  return name == "add" ? Reduction::kAdd : Reduction::kMul;
}

}  // namespace ascend
