// The sampling operators as plain loops, and the kernels that a plain host lends them.
#include <cmath>

#include "scalar_operators.h"

namespace ascend::test {
namespace {

const float* floats(const Tensor& tensor) { return reinterpret_cast<const float*>(tensor.data); }
float* results(const Tensor& tensor) { return const_cast<float*>(floats(tensor)); }

// `Real` is what the arithmetic is done in. With double, it rounds as none of our formulas does.
template <class Real>
struct GridSample {
  // -1 for a pixel that counts as 0.
  int64_t padded(int64_t pixel, int64_t length) const {
    if (settings.padding_mode == "zeros") return pixel >= 0 && pixel < length ? pixel : -1;
    if (settings.padding_mode == "reflection") {
      const float low = settings.align_corners ? 0 : -0.5f, high = length - 1 - low, span = high - low;
      float place = static_cast<float>(pixel);
      if (span == 0) return 0;
      if (place < low || place > high) {
        const float beyond = place < low ? low - place : place - high;
        const int64_t crossings = static_cast<int64_t>(beyond / span);
        const float rest = beyond - crossings * span;
        place = (crossings % 2 == 1) == (place > high) ? low + rest : high - rest;
      }
      pixel = static_cast<int64_t>(place);
    }
    return std::clamp<int64_t>(pixel, 0, length - 1);
  }

  // `plane` has the axes from `axis` on, or is null for the padding.
  Real sample(const float* plane, const Shape& shape, size_t axis, const float* point) const {
    if (axis == shape.size()) return plane ? *plane : 0;
    const int64_t length = shape[axis];
    const float given = point[shape.size() - 1 - axis];
    float place = settings.align_corners ? (given + 1) / 2 * (length - 1) : ((given + 1) * length - 1) / 2;
    if (!(std::fabs(place) <= 0x1p62f)) place = settings.align_corners ? 0 : -0.5f;
    const auto at = [&](int64_t pixel) {
      pixel = padded(pixel, length);
      return sample(plane && pixel >= 0 ? plane + pixel * product(shape, axis + 1) : nullptr, shape, axis + 1, point);
    };
    if (settings.interpolation == "nearest") return at(static_cast<int64_t>(std::nearbyint(place)));
    const int64_t low = static_cast<int64_t>(std::floor(place));
    return (static_cast<float>(low + 1) - place) * at(low) + (place - static_cast<float>(low)) * at(low + 1);
  }

  void operator()(const std::vector<Tensor>& inputs, const Tensor& output) const {
    const Tensor &data = inputs[0], &grid = inputs[1];
    const int64_t points = product(output.shape, 2), pixels = product(data.shape, 2), size = output.size();
    for (int64_t at = 0; at < size; ++at) {
      const int64_t plane = at / points, point = plane / data.shape[1] * points + at % points;
      const float* coordinates = floats(grid) + point * grid.shape.back();
      results(output)[at] = static_cast<float>(sample(floats(data) + plane * pixels, data.shape, 2, coordinates));
    }
  }

  Settings settings;
};

template <class Real>
struct RoiAlign {
  struct Side {
    float start, bin;
    int64_t samples;

    float place(int64_t number, int64_t sample) const { return start + number * bin + (sample + 0.5f) * bin / samples; }
  };

  Side side(float from, float to, int64_t bins) const {
    const float shift = settings.half_pixel ? 0.5f : 0, start = from * settings.spatial_scale - shift;
    const float length = to * settings.spatial_scale - shift - start;
    const float bin = (settings.half_pixel ? length : std::max(length, 1.0f)) / bins;
    return {start, bin, settings.sampling_ratio ? settings.sampling_ratio : static_cast<int64_t>(std::ceil(bin))};
  }

  Real sample(const float* plane, int64_t height, int64_t width, float y, float x) const {
    if (y < -1 || y > height || x < -1 || x > width) return 0 * plane[0];
    y = y <= 0 ? 0 : std::min<float>(y, height - 1);
    x = x <= 0 ? 0 : std::min<float>(x, width - 1);
    const int64_t top = y, left = x, bottom = std::min(top + 1, height - 1), right = std::min(left + 1, width - 1);
    const Real down = y - top, across = x - left;
    const Real a = (1 - down) * (1 - across) * plane[top * width + left];
    const Real b = (1 - down) * across * plane[top * width + right];
    const Real c = down * (1 - across) * plane[bottom * width + left],
               d = down * across * plane[bottom * width + right];
    return settings.interpolation == "max" ? std::max(std::max(std::max(a, b), c), d) : a + b + c + d;
  }

  void operator()(const std::vector<Tensor>& inputs, const Tensor& output) const {
    const Tensor &data = inputs[0], &rois = inputs[1];
    const int64_t channels = data.shape[1], height = data.shape[2], width = data.shape[3];
    const int64_t rows = output.shape[2], columns = output.shape[3], size = output.size();
    if (!std::all_of(floats(rois), floats(rois) + rois.size(), [](float each) { return std::isfinite(each); })) {
      reject("this host takes only finite boxes");
    }
    for (int64_t at = 0; at < size; ++at) {
      const int64_t box = at / columns / rows / channels, channel = at / columns / rows % channels;
      const float* corners = floats(rois) + 4 * box;
      const int64_t image = reinterpret_cast<const int64_t*>(inputs[2].data)[box];
      const float* plane = floats(data) + (image * channels + channel) * height * width;
      const Side y = side(corners[1], corners[3], rows), x = side(corners[0], corners[2], columns);
      const int64_t count = y.samples > 0 && x.samples > 0 ? y.samples * x.samples : 0;
      Real total = 0;
      for (int64_t number = 0; number < count; ++number) {
        const Real value = sample(plane, height, width, y.place(at / columns % rows, number / x.samples),
                                  x.place(at % columns, number % x.samples));
        total = settings.interpolation == "avg" ? total + value : number ? std::max(total, value) : value;
      }
      results(output)[at] = static_cast<float>(settings.interpolation == "avg" && count ? total / count : total);
    }
  }

  Settings settings;
};

void concat(const std::vector<Tensor>& inputs, const Tensor& output) {
  float* out = results(output);
  for (int64_t row = 0; row < product(output.shape, 0, 3); ++row) {
    for (const Tensor& part : inputs) out = std::copy_n(floats(part) + row * part.shape[3], part.shape[3], out);
  }
}

void multiply(const std::vector<Tensor>& inputs, const Tensor& output) {
  for (int64_t at = 0, size = output.size(); at < size; ++at) {
    const auto factor = [&](const Tensor& each) {
      return floats(each)[broadcast_offset(at, output.shape, each.shape)];
    };
    results(output)[at] = factor(inputs[0]) * factor(inputs[1]);
  }
}

// Whole groups of four terms go to two vectors in turn.
template <class Real>
void sum_rows(const std::vector<Tensor>& inputs, const Tensor& output) {
  const int64_t count = inputs[0].shape[3];
  for (int64_t row = 0; row < output.size(); ++row) {
    const float* terms = floats(inputs[0]) + row * count;
    std::vector<Real> lanes(8, -0.0f);
    for (int64_t at = 0; at < count / 8 * 8; ++at) lanes[at % 8] += terms[at];
    for (int lane = 0; lane < 4; ++lane) lanes[lane] += lanes[lane + 4];
    for (int64_t at = count / 8 * 8; at < count / 4 * 4; ++at) lanes[at % 4] += terms[at];
    Real total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    for (int64_t at = count / 4 * 4; at < count; ++at) total += terms[at];
    results(output)[row] = count ? static_cast<float>(total) : 0;
  }
}

template <class Real>
PlainKernel kernel_in(std::string_view name, const Settings& settings) {
  if (name == "GridSample") return GridSample<Real>{settings};
  if (name == "RoiAlign") return RoiAlign<Real>{settings};
  if (name == "ReduceSum") return sum_rows<Real>;
  if (name == "Concat") return concat;
  return name == "Mul" ? multiply : PlainKernel();
}

Array computed(const char* name, const Settings& settings, const std::vector<Array>& inputs, const Shape& shape) {
  std::vector<Tensor> tensors;
  for (const Array& input : inputs) tensors.push_back(input.tensor());
  Array result(Type::kFloat32, shape);
  sampling_kernel(name, settings)(tensors, result.tensor());
  return result;
}

Array grid_sample(const Settings& settings, const Array& data, const Array& grid) {
  Shape shape = {data.shape[0], data.shape[1]};
  shape.insert(shape.end(), grid.shape.begin() + 1, grid.shape.end() - 1);
  return computed("GridSample", settings, {data, grid}, shape);
}

Array deformable_attention(const Case& test) {
  std::vector<Array> samples;
  int64_t points = 0;
  for (size_t at = 1; at < test.inputs.size(); at += 2) {
    points += samples.emplace_back(grid_sample(test.attributes, test.inputs[at], test.inputs[at + 1])).shape[3];
  }
  const Shape rows(samples[0].shape.begin(), samples[0].shape.end() - 1), shape = {rows[0], rows[1], rows[2], points};
  const Array joined = computed("Concat", test.attributes, samples, shape);
  return computed("ReduceSum", test.attributes, {computed("Mul", test.attributes, {joined, test.inputs[0]}, shape)},
                  rows);
}

}  // namespace

PlainKernel sampling_kernel(std::string_view name, const Settings& settings) {
  return name == settings.in_double ? kernel_in<double>(name, settings) : kernel_in<float>(name, settings);
}

std::optional<Array> sampled(const Case& test) {
  if (test.op == "GridSampler") return grid_sample(test.attributes, test.inputs[0], test.inputs[1]);
  if (test.op == "DeformableAttention") return deformable_attention(test);
  const Array &data = test.inputs[0], &images = test.inputs[2];
  for (int64_t at = 0; at < images.size(); ++at) {
    if (images.get<int64_t>(at) < 0 || images.get<int64_t>(at) >= data.shape[0]) return std::nullopt;
  }
  const Shape shape = {images.size(), data.shape[1], test.attributes.output_height, test.attributes.output_width};
  return computed("RoiAlign", test.attributes, test.inputs, shape);
}

}  // namespace ascend::test
