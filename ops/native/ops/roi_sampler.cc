#include <limits>

#include "kernels/kernels.h"
#include "ops/shared/trials.h"

namespace ascend {
namespace {

// Of one box. onnxruntime would need 12 GB for their taps.
constexpr double kMostBoxSamples = 0x1p28;

struct PoolSettings {
  explicit PoolSettings(const Attributes& attributes)
      : rows(attributes.get("output_height")),
        columns(attributes.get("output_width")),
        samples(attributes.get("sampling_ratio")),
        scale(attributes.get<float>("spatial_scale")),
        takes_max(attributes.get<std::string>("mode") == "max"),
        is_half_pixel(attributes.get<std::string>("coordinate_transformation_mode") == "half_pixel") {
    if (rows < 1 || columns < 1) reject("output_height and output_width must be positive");
    if (samples < 0) reject("sampling_ratio must not be negative");
  }

  std::unique_ptr<HostKernel> borrow_from(const Host& host) const {
    HostOperator wanted = {"RoiAlign", 16, Type::kFloat32, 3};
    wanted.attributes = {
        {"output_height", rows},
        {"output_width", columns},
        {"sampling_ratio", samples},
        {"spatial_scale", scale},
        {"mode", std::string(takes_max ? "max" : "avg")},
        {"coordinate_transformation_mode", std::string(is_half_pixel ? "half_pixel" : "output_half_pixel")}};
    wanted.constraints = {{"T1", Type::kFloat32}, {"T2", Type::kInt64}};
    return host.borrow(wanted);
  }

  BoxSide side(float from, float to, int64_t bins) const {
    const float shift = is_half_pixel ? 0.5f : 0;
    const float start = from * scale - shift, length = to * scale - shift - start;
    const float bin_size = (is_half_pixel ? length : std::max(length, 1.0f)) / static_cast<float>(bins);
    if (samples > 0) return {start, bin_size, samples};
    // A number that no int64 holds leaves onnxruntime with no sample.
    return {start, bin_size, std::fabs(bin_size) < 0x1p63f ? static_cast<int64_t>(std::ceil(bin_size)) : 0};
  }

  // `corners` is x1, y1, x2, y2.
  SampledBox box(int64_t image, const float* corners) const {
    SampledBox found = {image, side(corners[1], corners[3], rows), side(corners[0], corners[2], columns)};
    const double per_bin = static_cast<double>(found.y.samples) * static_cast<double>(found.x.samples);
    if (per_bin < 0) reject("a box ends before it starts, so its number of samples is negative");
    if (per_bin * static_cast<double>(rows) * static_cast<double>(columns) > kMostBoxSamples) {
      reject("a box is so large that it would take over 2^28 samples");
    }
    if (found.y.samples <= 0 || found.x.samples <= 0) found.y.samples = found.x.samples = 0;
    return found;
  }

  // Checks each.
  std::vector<SampledBox> boxes(const Tensor& data, const Tensor& rois, const Tensor& batch_indices) const {
    std::vector<SampledBox> found;
    for (int64_t at = 0; at < batch_indices.size(); ++at) {
      const int64_t image = reinterpret_cast<const int64_t*>(batch_indices.data)[at];
      if (image < 0 || image >= data.shape[0]) reject_index(image, 0, data.shape[0]);
      found.push_back(box(image, floats_of(rois) + 4 * at));
    }
    return found;
  }

  void pool(Call& call, const Tensor& data, const std::vector<SampledBox>& boxes, const Tensor& out) const {
    kernels().pool.run({floats_of(data), data.shape[0], data.shape[1], data.shape[2], data.shape[3], boxes, rows,
                        columns, takes_max, floats_to_write(out), scratch_of(call)},
                       call);
  }

  int64_t rows, columns, samples;
  float scale;
  bool takes_max, is_half_pixel;
};

// The node's formula, at sizes that are quick to try.
PoolSettings for_a_trial(PoolSettings settings) {
  settings.rows = 3;
  settings.columns = 2;
  settings.samples = std::min<int64_t>(settings.samples, 3);
  settings.scale = 0.7f;
  return settings;
}

// These give a box a width of 1 at least, so that one which ends at -infinity is harmless in every release.
PoolSettings for_an_endless_box(PoolSettings settings) {
  settings.is_half_pixel = settings.takes_max = false;
  return settings;
}

class BoxAligner : public Prepared {
 public:
  BoxAligner(const Attributes& attributes, const Host& host)
      : settings_(attributes),
        small_(for_a_trial(settings_)),
        kernel_(settings_.borrow_from(host)),
        small_kernel_(small_.borrow_from(host)),
        endless_kernel_(for_an_endless_box(small_).borrow_from(host)) {}

  void run(Call& call) const {
    const Tensor &data = call.inputs[0], &rois = call.inputs[1], &batch_indices = call.inputs[2];
    if (data.rank() != 4) reject("data must have rank 4, but has shape " + to_text(data.shape));
    if (batch_indices.rank() != 1 || rois.shape != Shape{batch_indices.size(), 4}) {
      reject("rois of shape " + to_text(rois.shape) + " do not fit batch_indices of shape " +
             to_text(batch_indices.shape));
    }
    const Shape shape = {rois.shape[0], data.shape[1], settings_.rows, settings_.columns};
    const Tensor out = {call.output(shape), data.type, shape};
    const std::vector<SampledBox> boxes = settings_.boxes(data, rois, batch_indices);
    const bool are_finite = std::all_of(floats_of(rois), floats_of(rois) + rois.size(), is_finite);
    if (!are_finite && rejects_trial_.outcome([&] { return host_rejects_infinity(call); }))
      reject("rois must be finite");
    if (out.size() == 0) return;
    if (data.size() == 0) reject("data of shape " + to_text(data.shape) + " has no pixel to sample");

    if (!host_is_preferred() && formula_trial_.outcome([&] { return pools_as_the_host(call); })) {
      return settings_.pool(call, data, boxes, out);
    }
    last_strategy() = kHostStrategy;
    kernel_->run(call, call.inputs, out);
  }

 private:
  static bool is_finite(float value) { return std::isfinite(value); }

  static Tensor as_indices(const Shape& numbers) {
    return {reinterpret_cast<const char*>(numbers.data()), Type::kInt64, {static_cast<int64_t>(numbers.size())}};
  }

  // The boxes lie in and around the image. The first is a point.
  bool pools_as_the_host(Call& call) const {
    const Shape images(12, 0);
    const TrialTensor data({1, 2, 6, 7}, 9, 4);
    TrialTensor rois({12, 4}, 6.3f, 5), theirs({12, 2, small_.rows, small_.columns}), ours(theirs.shape);
    for (size_t at = 0; at < rois.floats.size(); ++at) {
      float& corner = rois.floats[at];
      corner = at % 4 < 2 ? corner + 2 : rois.floats[at - 2] + (at < 4 ? 0 : 2 * std::fabs(corner));
    }
    small_kernel_->run(call, {data, rois, as_indices(images)}, theirs);
    small_.pool(call, data, small_.boxes(data, rois, as_indices(images)), ours);
    return ours == theirs;
  }

  bool host_rejects_infinity(Call& call) const {
    TrialTensor data({1, 1, 2, 2}), rois({1, 4}), out({1, 1, small_.rows, small_.columns});
    rois.floats[2] = -std::numeric_limits<float>::infinity();
    try {
      endless_kernel_->run(call, {data, rois, as_indices({0})}, out);
    } catch (const Error&) {
      return true;
    }
    return false;
  }

  const PoolSettings settings_, small_;
  const std::unique_ptr<HostKernel> kernel_, small_kernel_, endless_kernel_;
  Trial<bool> formula_trial_, rejects_trial_;
};

}  // namespace

Operator roi_sampler_operator() {
  using Text = std::string;
  Operator op = {
      "RoiSampler",
      {{"data"}, {"rois"}, {"batch_indices", {Type::kInt64}}},
      {{"output_height", int64_t{1}},
       {"output_width", int64_t{1}},
       {"sampling_ratio", int64_t{0}},
       {"spatial_scale", 1.0f},
       {"mode", Text("avg"), false, {Text("avg"), Text("max")}},
       {"coordinate_transformation_mode", Text("half_pixel"), false, {Text("half_pixel"), Text("output_half_pixel")}}},
      {Type::kFloat32},
      /*may_run_in_place=*/false,
      [](const Attributes&, Call& call) { call.prepared<BoxAligner>().run(call); },
      with_host(kernels().pool)};
  op.name_count = 32;
  op.prepare = [](const Attributes& attributes, const Host& host, Type) -> std::unique_ptr<Prepared> {
    return std::make_unique<BoxAligner>(attributes, host);
  };
  return op;
}

}  // namespace ascend
