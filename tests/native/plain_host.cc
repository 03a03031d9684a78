// A host that lends plain loops.
#include "scalar_operators.h"

namespace ascend::test {
namespace {

struct LentKernel : HostKernel {
  explicit LentKernel(PlainKernel loops) : loops_(std::move(loops)) {}
  void run(const Call&, const std::vector<Tensor>& inputs, const Tensor& output) const override {
    loops_(inputs, output);
  }

  PlainKernel loops_;
};

void apply(Settings& settings, std::string_view name, const AttributeValue& value) {
  if (name == "mode") settings.interpolation = std::get<std::string>(value);
  if (name == "padding_mode") settings.padding_mode = std::get<std::string>(value);
  if (name == "align_corners") settings.align_corners = std::get<int64_t>(value);
  if (name == "sampling_ratio") settings.sampling_ratio = std::get<int64_t>(value);
  if (name == "spatial_scale") settings.spatial_scale = std::get<float>(value);
  if (name == "coordinate_transformation_mode") settings.half_pixel = std::get<std::string>(value) == "half_pixel";
}

}  // namespace

std::unique_ptr<HostKernel> PlainHost::borrow(const HostOperator& wanted) const {
  Settings settings;
  settings.in_double = test_.attributes.in_double;
  for (const auto& [name, value] : wanted.attributes) apply(settings, name, value);
  PlainKernel loops = std::string_view(wanted.name) == "MatMul" ? mat_mul : sampling_kernel(wanted.name, settings);
  if (!loops) reject(std::string("this host has no ") + wanted.name);
  return std::make_unique<LentKernel>(std::move(loops));
}

}  // namespace ascend::test
