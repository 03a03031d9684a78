#include "ops/shared/indices.h"

namespace ascend {
namespace {

void run_gather_v2(const Attributes& attributes, Call& call) {
  const Tensor &params = call.inputs[0], &indices = call.inputs[1];
  const int64_t axis = axis_in_range("axis", attributes.get("axis"), params.rank());
  int64_t batch_dims = attributes.get("batch_dims");
  check_within("batch_dims", batch_dims, -indices.rank(), indices.rank());
  if (batch_dims < 0) batch_dims += indices.rank();
  if (axis < batch_dims)
    reject("axis " + std::to_string(axis) + " comes before batch_dims " + std::to_string(batch_dims));
  for (int64_t at = 0; at < batch_dims; ++at) {
    if (indices.shape[at] != params.shape[at] && !(attributes.get("broadcast_batch") && indices.shape[at] == 1)) {
      reject("batch axis " + std::to_string(at) + " differs between params " + to_text(params.shape) + " and indices " +
             to_text(indices.shape));
    }
  }
  Shape shape(params.shape.begin(), params.shape.begin() + axis);
  shape.insert(shape.end(), indices.shape.begin() + batch_dims, indices.shape.end());
  shape.insert(shape.end(), params.shape.begin() + axis + 1, params.shape.end());
  run_checked(attributes, call, indices, params.shape[axis], shape, [&](char* out, Strays& strays) {
    std::vector<BatchAxis> batch;
    for (int64_t at = 0; at < axis; ++at) {
      const bool own_indices = at < batch_dims && indices.shape[at] != 1;
      push_axis(batch, params.shape[at], own_indices ? product(indices.shape, at + 1) : 0);
    }
    kernels().gather.run(
        {params.data, raw_indices(indices), std::move(batch), product(params.shape, 0, axis), params.shape[axis],
         product(indices.shape, batch_dims), product(params.shape, axis + 1) * params.width(),
         attributes.get("wrap_negative") != 0, out, strays},
        call);
  });
}

}  // namespace

Operator gather_v2_operator() {
  return {"GatherV2",
          {{"params"}, {"indices", index_types()}},
          {required_integer("axis"),
           {"batch_dims", int64_t{0}},
           flag("broadcast_batch", 0),
           flag("wrap_negative", 1),
           flag("strict", 0),
           spelling()},
          all_types(),
          /*may_run_in_place=*/false,
          run_gather_v2,
          kernels().gather.names()};
}

}  // namespace ascend
