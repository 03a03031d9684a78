// Sampling float32 images between their pixels, with the roundings of onnxruntime's GridSample and RoiAlign.
#pragma once

#include <functional>

#include "core/strategy.h"

namespace ascend {

// Gives memory that lasts as long as the job.
using Scratch = std::function<char*(int64_t bytes)>;

enum class Padding { kZeros, kBorder, kReflection };

// How the pixels around a point make its sample.
enum class Blend {
  kNearest,
  kByAxis,    // y0 * (x0 * a + x1 * b) + y1 * (x0 * c + x1 * d), and likewise for a third axis
  kByCorner,  // (y0 * x0) * a + (y0 * x1) * b + (y1 * x0) * c + (y1 * x1) * d; only for two axes
};

struct Formula {
  Blend blend;
  Padding padding;
  bool align_corners;
  // A coordinate that is NaN, or past 2^62 pixels, becomes the low border. If not, its pixel is that of INT64_MIN.
  bool guards;
};

// Images of one size, and the points at which they are sampled.
struct Level {
  const float* data;  // [images, channels, pixels]
  const float* grid;  // [images, queries, points, axes], from -1 to 1
  int64_t sizes[3];   // x first, as in the grid; 1 for a missing axis
  int64_t points;

  int64_t pixels() const { return sizes[0] * sizes[1] * sizes[2]; }
};

constexpr int64_t kMostPixels = int64_t{1} << 29;  // offsets are int32
constexpr int64_t kMostTerms = 256;                // the points of one query, in all levels

// out[n, c, q] = sum over the points k of all levels: weights[n, q, k] * sample(data[n, c], grid[n, q, k])
//
// Without weights, there is one level with one point for each query. No size is 0.
// The sum has the order that onnxruntime's ReduceSum has for a row that starts at a multiple of 16 bytes.
struct SampleJob {
  Formula formula;
  int axes;  // 2 or 3
  int64_t images, channels, queries;
  std::vector<Level> levels;
  const float* weights;
  float* out;
  Scratch scratch;
};

// One axis of a box, in pixels. Each of its bins has `samples` samples.
struct BoxSide {
  float start, bin_size;
  int64_t samples;
};

struct SampledBox {
  int64_t image;
  BoxSide y, x;
};

// out[b, c, i, j] = the mean of the samples of data[boxes[b].image, c] in the box's bin (i, j)
//
// With `takes_max`, it is the largest of their weighted pixels. A bin with no sample gives 0. No size is 0.
struct PoolJob {
  const float* data;
  int64_t images, channels, height, width;
  const std::vector<SampledBox>& boxes;
  int64_t rows, columns;  // of bins
  bool takes_max;
  float* out;
  Scratch scratch;
};

}  // namespace ascend
