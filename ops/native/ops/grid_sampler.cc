#include "ops/shared/sampler.h"

namespace ascend {
namespace {

void run_grid_sampler(const Attributes&, Call& call) {
  const Tensor &data = call.inputs[0], &grid = call.inputs[1];
  const Shape shape = sampled_shape(data, grid);
  const Tensor out = {call.output(shape), data.type, shape};
  call.prepared<Sampler>().run(call, data, grid, out);
}

}  // namespace

Operator grid_sampler_operator() {
  Operator op = {"GridSampler",
                 {{"data"}, {"grid"}},
                 sampling_attributes(),
                 {Type::kFloat32},
                 /*may_run_in_place=*/false,
                 run_grid_sampler,
                 with_host(kernels().sample)};
  op.name_count = 16;
  op.prepare = [](const Attributes& attributes, const Host& host, Type) -> std::unique_ptr<Prepared> {
    return std::make_unique<Sampler>(attributes, host);
  };
  return op;
}

}  // namespace ascend
