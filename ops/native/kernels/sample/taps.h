// Turns a grid's points into taps: the pixels around each point, and their weights. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// Of up to kMostTerms points.
struct Taps {
  static constexpr int32_t kPadded = -1;  // a pixel that counts as 0

  // A corner's number has a bit for each axis, with x lowest, which is set for the higher pixel.
  alignas(kLine) int32_t pixels[8][kMostTerms];
  // For kByAxis, the lower and the higher pixel's on x, then on y and z. For kByCorner, each corner's.
  alignas(kLine) float weights[6][kMostTerms];
};

// Finds the taps of the level's queries [first, first + count), which are counted through all images, and writes
// them from `place` on. Pixels are counted from the image of the first query, and `image_step` lie between two images.
void find_taps(const SampleJob& job, const Level& level, int64_t first, int64_t count, int64_t image_step, Taps& taps,
               int64_t place);

}  // namespace ascend::ASCEND_TARGET
