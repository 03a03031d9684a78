#include "kernels/common/target.h"
#include "kernels/sample/packing.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int64_t kPixelsAtOnce = 128;  // their packed form stays in the first level of the cache

FloatBand band_of(const ChannelBlock& block, int64_t channel, const float* planes, int64_t plane_size) {
  const auto* first = reinterpret_cast<const char*>(planes + channel * plane_size);
  return FloatBand(first, block.count - channel, plane_size * sizeof(float));
}

RowPrefetcher no_prefetching() { return RowPrefetcher(0, 0, 0, 1, 1); }

}  // namespace

void pack_pixels(const ChannelBlock& block, const float* planes, int64_t plane_size, int64_t begin, int64_t end,
                 float* packed) {
  const int64_t width = block.width();
  for (int64_t first = begin; first < end; first += kPixelsAtOnce) {
    const int64_t count = std::min(kPixelsAtOnce, end - first);
    float* to = packed + first * width;
    for (int64_t at = 0; count < FloatBand::kBlock && at < count * width; ++at) {
      to[at] = planes[std::min(at % width, block.count - 1) * plane_size + first + at / width];
    }
    for (int64_t channel = 0; count >= FloatBand::kBlock && channel < width; channel += kColumnFloats) {
      band_of(block, channel, planes + first, plane_size)
          .read(reinterpret_cast<Column*>(to + channel), count, no_prefetching(), width / kColumnFloats);
    }
  }
}

void unpack_pixels(const ChannelBlock& block, const float* packed, int64_t count, float* planes, int64_t plane_size) {
  const int64_t width = block.width();
  for (int64_t at = 0; count < FloatBand::kBlock && at < count * block.count; ++at) {
    planes[at / count * plane_size + at % count] = packed[at % count * width + at / count];
  }
  for (int64_t channel = 0; count >= FloatBand::kBlock && channel < width; channel += kColumnFloats) {
    band_of(block, channel, planes, plane_size).write(count, no_prefetching(), [=](int64_t at) {
      return packed + at * width + channel;
    });
  }
}

void for_blocks_of(const std::vector<int64_t>& images, int64_t channels, int64_t pixels, const Scratch& scratch,
                   const std::function<void(const std::vector<PackedBlock>&)>& body) {
  const int64_t width = std::min(kBlockChannels, channels / kColumnFloats * kColumnFloats);
  const int64_t block_bytes = pixels * width * sizeof(float);
  const int64_t whole_blocks = static_cast<int64_t>(images.size()) * (channels / width);
  const int64_t at_once = std::clamp<int64_t>(tuning::kPackedBytes / block_bytes, 1, whole_blocks);
  char* memory = scratch(at_once * block_bytes + kLine);
  memory += -address_of(memory) % kLine;

  std::vector<PackedBlock> blocks;
  for (int64_t image : images) {
    for (int64_t first = 0; first < channels; first += width) {
      auto* place = reinterpret_cast<float*>(memory + blocks.size() * block_bytes);
      blocks.push_back({{image, first, std::min(width, channels - first)}, place});
      if (static_cast<int64_t>(blocks.size()) < at_once) continue;
      body(blocks);
      blocks.clear();
    }
  }
  if (!blocks.empty()) body(blocks);
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
