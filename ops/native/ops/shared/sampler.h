// GridSample with the host's bits: by our kernel if one of its formulas gives them, and else by the host's.
#pragma once

#include "kernels/kernels.h"
#include "ops/shared/trials.h"

namespace ascend {

// mode, padding_mode and align_corners.
std::vector<AttributeSpec> sampling_attributes();

// Checks that the two fit.
Shape sampled_shape(const Tensor& data, const Tensor& grid);

// `points` is how many of the grid's points belong to one query.
Level level_of(const Tensor& data, const Tensor& grid, int64_t points);

class Sampler : public Prepared {
 public:
  Sampler(const Attributes& attributes, const Host& host);

  // Nothing if the host must sample this tensor.
  std::optional<Formula> formula_for(Call& call, const Tensor& data) const;

  void run(Call& call, const Tensor& data, const Tensor& grid, const Tensor& out) const;

 private:
  std::optional<Formula> matching_formula(Call& call, int64_t axes) const;

  Formula asked_;
  std::unique_ptr<HostKernel> kernel_;
  // For reflection. Before 1.26, onnxruntime's reads outside the tensor at an odd coordinate, so it is never given one.
  std::unique_ptr<HostKernel> kernel_with_border_;
  Trial<std::optional<Formula>> trials_[2];  // for two and three axes
};

}  // namespace ascend
