// Copies blocks of channels so that those of one pixel lie side by side, and are sampled as vectors. Include after
// target.h.
#pragma once

#include "kernels/common/transpose.h"

namespace ascend::ASCEND_TARGET {

using FloatLanes = Vector<float, kVectorBytes>;
using FloatBand = Band<sizeof(float)>;
constexpr int64_t kColumnFloats = FloatBand::kRows;
constexpr int64_t kBlockChannels = tuning::kPackedPixelBytes / sizeof(float);

template <class Lanes>
constexpr int64_t kFloatsIn = sizeof(Lanes) / sizeof(float);

template <class Lanes>
ASCEND_INLINE Lanes lanes_at(const float* from) {
  Lanes lanes;
  load_lanes(lanes, from);
  return lanes;
}

template <class Lanes>
ASCEND_INLINE Lanes lanes_of(float value) {
  Lanes lanes;
  spread(lanes, value);
  return lanes;
}

// Some channels of one image.
struct ChannelBlock {
  int64_t image, first, count;

  // The floats of a packed pixel. Those past `count` repeat the last channel.
  int64_t width() const { return (count + kColumnFloats - 1) / kColumnFloats * kColumnFloats; }
};

// Writes the pixels [begin, end) of the block. `planes` is its first channel, and `packed` its first pixel.
void pack_pixels(const ChannelBlock& block, const float* planes, int64_t plane_size, int64_t begin, int64_t end,
                 float* packed);

// The other way round, for `count` pixels.
void unpack_pixels(const ChannelBlock& block, const float* packed, int64_t count, float* planes, int64_t plane_size);

struct PackedBlock : ChannelBlock {
  float* pixels;
};

// Calls `body` with a few blocks at a time, and with memory for so many pixels of each, until all are done.
// The memory is no more than the images take, and small enough to stay cached unless one block alone is larger.
void for_blocks_of(const std::vector<int64_t>& images, int64_t channels, int64_t pixels, const Scratch& scratch,
                   const std::function<void(const std::vector<PackedBlock>&)>& body);

}  // namespace ascend::ASCEND_TARGET
