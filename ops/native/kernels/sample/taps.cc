#include "kernels/common/target.h"
#include "kernels/sample/taps.h"

namespace ascend::ASCEND_TARGET {
namespace {

// In the place of an offset. A sum that holds up to three of them is negative, and fits an int32.
constexpr int32_t kOutside = -kMostPixels;
// Up to here, a float holds every half, and adding kRounder rounds it to a whole number.
constexpr float kLargestUsual = 0x1p21f, kRounder = 0x1.8p23f;

// The two pixels around each point along one axis, as offsets, and their weights.
struct AxisTaps {
  alignas(kLine) int32_t low[kMostTerms], high[kMostTerms];
  alignas(kLine) float low_weight[kMostTerms], high_weight[kMostTerms];
};

// What x86's conversion gives, which C++ leaves open for a float that is out of range.
int64_t truncated(float value) { return std::fabs(value) < 0x1p63f ? static_cast<int64_t>(value) : INT64_MIN; }

// Compilers turn `?:` into branches in these loops, but keep a mask in vectors.
uint32_t mask_of(bool condition) { return -static_cast<uint32_t>(condition); }

float zero_unless(bool condition, float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  bits &= mask_of(condition);
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}

class SampledAxis {
 public:
  SampledAxis(const Formula& formula, int64_t length, int64_t stride)
      : formula_(formula), length_(static_cast<int32_t>(length)), stride_(static_cast<int32_t>(stride)) {}

  // `grid` points to the first point's coordinate on this axis.
  template <int Axes>
  void find(const float* grid, int64_t count, AxisTaps& taps) const {
    alignas(kLine) float places[kMostTerms];
    const float length = static_cast<float>(length_), last = static_cast<float>(length_ - 1);
    if (formula_.align_corners) {
      for (int64_t at = 0; at < count; ++at) places[at] = (grid[at * Axes] + 1) / 2 * last;
    } else {
      for (int64_t at = 0; at < count; ++at) places[at] = ((grid[at * Axes] + 1) * length - 1) / 2;
    }
    // The usual places are near enough for int32, and are reflected at most once.
    const bool reflects = formula_.padding == Padding::kReflection;
    const float lowest = reflects ? std::max(-last, -kLargestUsual) : -kLargestUsual;
    const float limit = reflects ? std::min(2 * last, kLargestUsual) : kLargestUsual;
    const bool are_all_usual = split_usual(places, count, lowest, limit, taps);
    pad_usual(count, taps);
    for (int64_t at = 0; !are_all_usual && at < count; ++at) {
      if (!(places[at] >= lowest && places[at] < limit)) find_unusual(places[at], taps, at);
    }
  }

 private:
  // Writes the weights, and the lower pixel's number. Returns whether all places lie in [lowest, limit).
  bool split_usual(const float* places, int64_t count, float lowest, float limit, AxisTaps& taps) const {
    const float step_down = formula_.blend == Blend::kNearest ? 0 : 1;
    int32_t unusual = 0;
    for (int64_t at = 0; at < count; ++at) {
      const bool is_usual = (places[at] >= lowest) & (places[at] < limit);
      const float place = zero_unless(is_usual, places[at]);
      const float nearest = place + kRounder - kRounder;
      const float low = nearest - zero_unless(nearest > place, step_down);
      taps.low[at] = static_cast<int32_t>(low);
      taps.low_weight[at] = low + 1 - place;
      taps.high_weight[at] = place - low;
      unusual |= !is_usual;
    }
    return !unusual;
  }

  // Turns the lower pixel's number into both offsets.
  void pad_usual(int64_t count, AxisTaps& taps) const {
    const int32_t last = length_ - 1, stride = stride_, mirror = !formula_.align_corners;
    const auto clamped = [=](int32_t pixel) { return std::min(std::max(pixel, 0), last); };
    const auto write = [&](auto offset_of) {
      for (int64_t at = 0; at < count; ++at) {
        taps.high[at] = offset_of(taps.low[at] + 1);
        taps.low[at] = offset_of(taps.low[at]);
      }
    };
    switch (formula_.padding) {
      case Padding::kZeros:
        return write([=](uint32_t pixel) {
          const uint32_t inside = mask_of(pixel <= static_cast<uint32_t>(last));
          return static_cast<int32_t>((pixel * stride & inside) | (kOutside & ~inside));
        });
      case Padding::kBorder:
        return write([=](int32_t pixel) { return clamped(pixel) * stride; });
      case Padding::kReflection:
        return write([=](int32_t pixel) {
          const int32_t above_zero = std::max(pixel, -pixel - mirror);
          return clamped(std::min(above_zero, 2 * last + mirror - above_zero)) * stride;
        });
    }
  }

  // For any float, with the roundings that onnxruntime has for large ones.
  void find_unusual(float place, AxisTaps& taps, int64_t at) const {
    if (formula_.guards && !(std::fabs(place) <= 0x1p62f)) place = low_border();
    const int64_t low = truncated(formula_.blend == Blend::kNearest ? std::nearbyint(place) : std::floor(place));
    taps.low[at] = any_offset(low);
    taps.high[at] = any_offset(low + 1);
    taps.low_weight[at] = static_cast<float>(low + 1) - place;
    taps.high_weight[at] = place - static_cast<float>(low);
  }

  int32_t any_offset(int64_t pixel) const {
    if (formula_.padding == Padding::kReflection) pixel = truncated(reflected(static_cast<float>(pixel)));
    const int64_t inside = std::clamp<int64_t>(pixel, 0, length_ - 1);
    return inside != pixel && formula_.padding == Padding::kZeros ? kOutside : static_cast<int32_t>(inside) * stride_;
  }

  float low_border() const { return formula_.align_corners ? 0 : -0.5f; }

  float reflected(float place) const {
    const float low = low_border(), high = static_cast<float>(length_) - (formula_.align_corners ? 1 : 0.5f);
    const float span = high - low;
    if (span == 0) return low;
    if (place >= low && place <= high) return place;
    const float beyond = place < low ? low - place : place - high;
    const int64_t crossings = truncated(beyond / span);
    const float rest = beyond - static_cast<float>(crossings) * span;
    return (crossings % 2 == 0) == (place < low) ? low + rest : high - rest;
  }

  const Formula formula_;
  const int32_t length_, stride_;
};

void write_pixels(const AxisTaps* along, int axes, int corner, int64_t count, int32_t* __restrict pixels) {
  const auto offsets = [&](int axis) { return corner >> axis & 1 ? along[axis].high : along[axis].low; };
  const int32_t *x = offsets(0), *y = offsets(1), *z = offsets(axes - 1);
  const int32_t z_mask = axes == 3 ? -1 : 0;
  for (int64_t at = 0; at < count; ++at) pixels[at] = std::max(x[at] + y[at] + (z[at] & z_mask), Taps::kPadded);
}

// onnxruntime gives 0 for a point that touches no pixel, whatever its weights are.
void write_corner_weights(const AxisTaps& x, const AxisTaps& y, int corner, int64_t count, float* __restrict weights) {
  const float *across = corner & 1 ? x.high_weight : x.low_weight, *down = corner & 2 ? y.high_weight : y.low_weight;
  for (int64_t at = 0; at < count; ++at) {
    const bool touches = ((x.low[at] & x.high[at]) | (y.low[at] & y.high[at])) >= 0;
    weights[at] = zero_unless(touches, down[at] * across[at]);
  }
}

}  // namespace

void find_taps(const SampleJob& job, const Level& level, int64_t first, int64_t count, int64_t image_step, Taps& taps,
               int64_t place) {
  const int64_t points = count * level.points;
  AxisTaps along[3];
  for (int64_t axis = 0, stride = 1; axis < job.axes; stride *= level.sizes[axis++]) {
    const SampledAxis sampled(job.formula, level.sizes[axis], stride);
    const float* grid = level.grid + first * level.points * job.axes + axis;
    job.axes == 2 ? sampled.find<2>(grid, points, along[axis]) : sampled.find<3>(grid, points, along[axis]);
  }

  int64_t image_offset = 0;
  for (int64_t next = job.queries - first % job.queries; next < count; next += job.queries) {
    image_offset += image_step;
    for (int64_t at = next * level.points, end = std::min(next + job.queries, count) * level.points; at < end; ++at) {
      along[0].low[at] += static_cast<int32_t>(image_offset);
      along[0].high[at] += static_cast<int32_t>(image_offset);
    }
  }

  const Blend blend = job.formula.blend;
  for (int corner = 0; corner < (blend == Blend::kNearest ? 1 : 1 << job.axes); ++corner) {
    write_pixels(along, job.axes, corner, points, taps.pixels[corner] + place);
    if (blend == Blend::kByCorner)
      write_corner_weights(along[0], along[1], corner, points, taps.weights[corner] + place);
  }
  for (int axis = 0; blend == Blend::kByAxis && axis < job.axes; ++axis) {
    std::copy_n(along[axis].low_weight, points, taps.weights[2 * axis] + place);
    std::copy_n(along[axis].high_weight, points, taps.weights[2 * axis + 1] + place);
  }
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
