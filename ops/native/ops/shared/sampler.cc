#include "ops/shared/sampler.h"

#include <limits>

namespace ascend {
namespace {

std::unique_ptr<HostKernel> borrow_grid_sample(const Attributes& attributes, const Host& host, std::string padding) {
  HostOperator wanted = {"GridSample", 20, Type::kFloat32, 2};
  wanted.attributes = {{"mode", attributes.get<std::string>("mode")},
                       {"padding_mode", std::move(padding)},
                       {"align_corners", attributes.get("align_corners")}};
  wanted.constraints = {{"T1", Type::kFloat32}, {"T2", Type::kFloat32}};
  return host.borrow(wanted);
}

Formula asked_formula(const Attributes& attributes) {
  const std::string& padding = attributes.get<std::string>("padding_mode");
  return {attributes.get<std::string>("mode") == "nearest" ? Blend::kNearest : Blend::kByAxis,
          padding == "zeros"    ? Padding::kZeros
          : padding == "border" ? Padding::kBorder
                                : Padding::kReflection,
          attributes.get("align_corners") != 0, /*guards=*/true};
}

void sample_with(const Formula& formula, Call& call, const Tensor& data, const Tensor& grid, const Tensor& out) {
  kernels().sample.run({formula,
                        static_cast<int>(data.rank() - 2),
                        data.shape[0],
                        data.shape[1],
                        product(out.shape, 2),
                        {level_of(data, grid, 1)},
                        nullptr,
                        floats_to_write(out),
                        scratch_of(call)},
                       call);
}

// Points in and around an image. Some lie on its pixels, or halfway between two.
TrialTensor trial_grid(int64_t axes, bool has_odd_points) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  TrialTensor grid(axes == 2 ? Shape{1, 8, 12, 2} : Shape{1, 2, 4, 12, 3}, 1.3f, 1);
  std::vector<float> chosen = {-1, 1, 0, -0.5f, 0.5f, -0.25f, 0.75f, -0.4f, 2.5f, -3.7f, 9.3f, -1234.5f};
  if (has_odd_points) {
    chosen.insert(chosen.end(), {std::nanf(""), kInfinity, -kInfinity, 3e38f, 1e19f, -2.5e18f, 4e17f, -1e12f, 7e6f});
    chosen.push_back(3e18f);  // between 2^62 and 2^63 pixels: only there do guards change the nearest border
  }
  // One on each point, on each axis in turn.
  for (size_t at = 0; at < chosen.size() * axes; ++at) grid.floats[at * axes + at % axes] = chosen[at / axes];
  return grid;
}

// The host's samples of a small image.
class HostSamples {
 public:
  HostSamples(Call& call, const HostKernel& kernel, int64_t axes, bool has_odd_points)
      : call_(call),
        data_(axes == 2 ? Shape{1, 2, 4, 5} : Shape{1, 2, 3, 4, 5}, 9, 2),
        grid_(trial_grid(axes, has_odd_points)),
        samples_(sampled_shape(data_, grid_)) {
    kernel.run(call, {data_, grid_}, samples_);
  }

  bool follow(const Formula& formula) const {
    TrialTensor own(samples_.shape);
    sample_with(formula, call_, data_, grid_, own);
    return own == samples_;
  }

 private:
  Call& call_;
  const TrialTensor data_, grid_, samples_;
};

}  // namespace

std::vector<AttributeSpec> sampling_attributes() {
  using Text = std::string;
  return {{"mode", Text("linear"), false, {Text("linear"), Text("nearest")}},
          {"padding_mode", Text("zeros"), false, {Text("zeros"), Text("border"), Text("reflection")}},
          flag("align_corners", 0)};
}

Shape sampled_shape(const Tensor& data, const Tensor& grid) {
  if (data.rank() != 4 && data.rank() != 5) reject("data must have rank 4 or 5, but has shape " + to_text(data.shape));
  if (grid.rank() != data.rank() || grid.shape[0] != data.shape[0] || grid.shape.back() != data.rank() - 2) {
    reject("a grid of shape " + to_text(grid.shape) + " does not fit data of shape " + to_text(data.shape));
  }
  Shape shape = {data.shape[0], data.shape[1]};
  shape.insert(shape.end(), grid.shape.begin() + 1, grid.shape.end() - 1);
  if (product(shape) > 0 && data.size() == 0)
    reject("data of shape " + to_text(data.shape) + " has no pixel to sample");
  return shape;
}

Level level_of(const Tensor& data, const Tensor& grid, int64_t points) {
  Level level = {floats_of(data), floats_of(grid), {1, 1, 1}, points};
  std::copy(data.shape.rbegin(), data.shape.rend() - 2, level.sizes);
  return level;
}

Sampler::Sampler(const Attributes& attributes, const Host& host)
    : asked_(asked_formula(attributes)),
      kernel_(borrow_grid_sample(attributes, host, attributes.get<std::string>("padding_mode"))) {
  if (asked_.padding == Padding::kReflection) kernel_with_border_ = borrow_grid_sample(attributes, host, "border");
}

std::optional<Formula> Sampler::matching_formula(Call& call, int64_t axes) const {
  const HostSamples samples(call, *kernel_, axes, /*has_odd_points=*/!kernel_with_border_);
  std::optional<HostSamples> odd_samples;
  if (kernel_with_border_) odd_samples.emplace(call, *kernel_with_border_, axes, /*has_odd_points=*/true);

  std::vector<Blend> blends = {asked_.blend};
  if (asked_.blend == Blend::kByAxis && axes == 2) blends.push_back(Blend::kByCorner);
  for (Blend blend : blends) {
    for (bool guards : {true, false}) {
      const Formula formula = {blend, asked_.padding, asked_.align_corners, guards};
      const Formula with_border = {blend, Padding::kBorder, asked_.align_corners, guards};
      if (samples.follow(formula) && (!odd_samples || odd_samples->follow(with_border))) return formula;
    }
  }
  return std::nullopt;
}

std::optional<Formula> Sampler::formula_for(Call& call, const Tensor& data) const {
  if (host_is_preferred() || product(data.shape, 2) > kMostPixels) return std::nullopt;
  const int64_t axes = data.rank() - 2;
  return trials_[axes - 2].outcome([&] { return matching_formula(call, axes); });
}

void Sampler::run(Call& call, const Tensor& data, const Tensor& grid, const Tensor& out) const {
  if (out.size() == 0) return;
  if (const std::optional<Formula> formula = formula_for(call, data))
    return sample_with(*formula, call, data, grid, out);
  last_strategy() = kHostStrategy;
  kernel_->run(call, {data, grid}, out);
}

}  // namespace ascend
