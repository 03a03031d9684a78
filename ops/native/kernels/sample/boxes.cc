#include "kernels/common/target.h"
#include "kernels/sample/packing.h"

namespace ascend::ASCEND_TARGET {
namespace {

// The two pixels around a sample along one axis, as offsets, and their weights.
struct SideTap {
  bool is_inside;
  int64_t low, high;
  float low_weight, high_weight;
};

// The taps of one side of a box, bin by bin.
//
// All samples outside the image give one value, and taking that again changes neither a sum nor a maximum. So a run
// of them is kept as one, and a huge box takes no more taps than the image has pixels.
class SideTaps {
 public:
  void find(const BoxSide& side, int64_t bins, int64_t length, int64_t stride) {
    taps_.clear();
    starts_.assign(1, 0);
    const float samples = static_cast<float>(side.samples), end = static_cast<float>(length);
    for (int64_t bin = 0; bin < bins; ++bin) {
      const float start = side.start + static_cast<float>(bin) * side.bin_size;
      const auto place_of = [&](int64_t at) {
        return start + (static_cast<float>(at) + 0.5f) * side.bin_size / samples;
      };
      for (int64_t sample = 0; sample < side.samples; ++sample) {
        const float place = place_of(sample);
        const bool is_outside = place < -1 || place > end;
        taps_.push_back(is_outside ? SideTap{} : tap_at(place, length, stride));
        if (!is_outside) continue;
        // The places are in order, so all between two on one side of the image lie there too.
        const auto is_on_that_side = [&](float other) { return place < -1 ? other < -1 : other > end; };
        for (int64_t leap = side.samples; leap > 0;) {
          if (sample + leap < side.samples && is_on_that_side(place_of(sample + leap))) {
            sample += leap;
          } else {
            leap /= 2;
          }
        }
      }
      starts_.push_back(taps_.size());
    }
  }

  const SideTap* begin(int64_t bin) const { return taps_.data() + starts_[bin]; }
  const SideTap* end(int64_t bin) const { return begin(bin + 1); }

 private:
  static SideTap tap_at(float place, int64_t length, int64_t stride) {
    if (place <= 0) place = 0;
    const int64_t low = std::isnan(place) ? 0 : static_cast<int64_t>(place), last = length - 1;
    if (low >= last && !std::isnan(place)) return {true, last * stride, last * stride, 1, 0};
    const float part = place - static_cast<float>(low);
    return {true, low * stride, std::min(low + 1, last) * stride, 1 - part, part};
  }

  std::vector<SideTap> taps_;
  std::vector<size_t> starts_;
};

// As std::max, which keeps the first of two that are unordered or equal.
template <class Lanes>
ASCEND_INLINE Lanes larger_of(Lanes first, Lanes second) {
  return ASCEND_CHOOSE(first < second, second, first);
}

// Pools `Count` values of Lanes at once, which lie `step` floats apart in the data.
template <class Lanes, int Count, bool kTakesMax>
class BinPooler {
 public:
  BinPooler(const float* data, int64_t step) : data_(data), step_(step) {}

  // The results lie `out_step` floats apart.
  ASCEND_INLINE void pool(const SideTaps& down, int64_t row, const SideTaps& across, int64_t column, float samples,
                          float* out, int64_t out_step) const {
    Lanes totals[Count] = {};
    bool is_first = true;
    for (const SideTap* y = down.begin(row); y < down.end(row); ++y) {
      for (const SideTap* x = across.begin(column); x < across.end(column); ++x, is_first = false) {
        // A sample outside the image is its first pixel, times 0.
        const bool is_inside = y->is_inside && x->is_inside;
        take(is_inside ? *y : kNowhere, is_inside ? *x : kNowhere, is_first, totals);
      }
    }
#pragma GCC unroll 4
    for (int at = 0; at < Count; ++at) {
      store_lanes(out + at * out_step, kTakesMax ? totals[at] : totals[at] / lanes_of<Lanes>(samples));
    }
  }

 private:
  static constexpr SideTap kNowhere = {};

  ASCEND_INLINE void take(const SideTap& y, const SideTap& x, bool is_first, Lanes (&totals)[Count]) const {
    const Lanes top = lanes_of<Lanes>(y.low_weight), bottom = lanes_of<Lanes>(y.high_weight);
    const Lanes left = lanes_of<Lanes>(x.low_weight), right = lanes_of<Lanes>(x.high_weight);
    const Lanes weights[] = {top * left, top * right, bottom * left, bottom * right};
#pragma GCC unroll 4
    for (int at = 0; at < Count; ++at) {
      const float* data = data_ + at * step_;
      const Lanes a = weights[0] * lanes_at<Lanes>(data + y.low + x.low);
      const Lanes b = weights[1] * lanes_at<Lanes>(data + y.low + x.high);
      const Lanes c = weights[2] * lanes_at<Lanes>(data + y.high + x.low);
      const Lanes d = weights[3] * lanes_at<Lanes>(data + y.high + x.high);
      if constexpr (kTakesMax) {
        const Lanes largest = larger_of(larger_of(larger_of(a, b), c), d);
        totals[at] = is_first ? largest : larger_of(totals[at], largest);
      } else {
        totals[at] += a + b + c + d;
      }
    }
  }

  const float* const data_;
  const int64_t step_;
};

// Where the elements of some channels lie, in floats.
struct ChannelSteps {
  int64_t per_lanes;  // from one value of Lanes to the next
  int64_t per_pixel;
};

class BoxPooler {
 public:
  explicit BoxPooler(const PoolJob& job) : job_(job) {}

  // Pools `count` values of Lanes of each pixel.
  template <class Lanes>
  void pool(const SampledBox& box, const float* data, ChannelSteps in, int64_t count, float* out, ChannelSteps to) {
    down_.find(box.y, job_.rows, job_.height, job_.width * in.per_pixel);
    across_.find(box.x, job_.columns, job_.width, in.per_pixel);
    samples_ = static_cast<float>(std::max<int64_t>(box.y.samples * box.x.samples, 1));
    for (int64_t at = 0; at < count;) {
      const float* from = data + at * in.per_lanes;
      float* results = out + at * to.per_lanes;
      at += at + 4 <= count ? pool_some<Lanes, 4>(from, in, results, to) : pool_some<Lanes, 1>(from, in, results, to);
    }
  }

 private:
  template <class Lanes, int Count>
  int pool_some(const float* data, ChannelSteps in, float* out, ChannelSteps to) const {
    const auto with = [&](auto pooler) {
      for (int64_t row = 0; row < job_.rows; ++row) {
        for (int64_t column = 0; column < job_.columns; ++column, out += to.per_pixel) {
          pooler.pool(down_, row, across_, column, samples_, out, to.per_lanes);
        }
      }
    };
    job_.takes_max ? with(BinPooler<Lanes, Count, true>(data, in.per_lanes))
                   : with(BinPooler<Lanes, Count, false>(data, in.per_lanes));
    return Count;
  }

  const PoolJob& job_;
  SideTaps down_, across_;
  float samples_ = 1;
};

// Of all boxes, for one channel. A box takes no more than a few samples of each pixel.
double samples_of(const PoolJob& job) {
  double samples = 0;
  for (const SampledBox& box : job.boxes) {
    const int64_t down = std::min(box.y.samples, 2 * job.height), across = std::min(box.x.samples, 2 * job.width);
    samples += static_cast<double>(std::max<int64_t>(down * across, 1));
  }
  return samples * static_cast<double>(job.rows * job.columns);
}

int64_t samples_per_box(const PoolJob& job) { return static_cast<int64_t>(samples_of(job) / job.boxes.size()); }

// As for_ranges, for a body that needs memory, and so may throw.
template <class Body>
void for_ranges_that_allocate(const Pool& pool, int64_t count, int64_t cost, Body body) {
  std::atomic<bool> has_failed{false};
  for_ranges(pool, count, cost, [&](int64_t begin, int64_t end) {
    try {
      body(begin, end);
    } catch (const std::exception&) {
      has_failed = true;
    }
  });
  if (has_failed) throw std::bad_alloc();
}

void pool_in_planes(const PoolJob& job, const Pool& pool) {
  const int64_t pixels = job.height * job.width, bins = job.rows * job.columns;
  const int64_t blocks = (job.channels + kBlockChannels - 1) / kBlockChannels, boxes = job.boxes.size();
  const int64_t cost = samples_per_box(job) * std::min(job.channels, kBlockChannels) * tuning::kBytesPerSample;
  for_ranges_that_allocate(pool, blocks * boxes, cost, [&](int64_t begin, int64_t end) {
    BoxPooler pooler(job);
    for (int64_t at = begin; at < end; ++at) {
      const int64_t number = at % boxes, first = at / boxes * kBlockChannels;
      const SampledBox& box = job.boxes[number];
      pooler.pool<float>(box, job.data + (box.image * job.channels + first) * pixels, {pixels, 1},
                         std::min(kBlockChannels, job.channels - first),
                         job.out + (number * job.channels + first) * bins, {bins, 1});
    }
  });
}

void pack_images(const PoolJob& job, const std::vector<PackedBlock>& blocks, const Pool& pool) {
  const int64_t pixels = job.height * job.width;
  for_ranges(pool, blocks.size() * pixels, 2 * sizeof(float) * blocks[0].count, [&](int64_t first, int64_t last) {
    for_rows(first, last - first, pixels, [&](int64_t number, int64_t begin, int64_t end) {
      const PackedBlock& block = blocks[number];
      const float* planes = job.data + (block.image * job.channels + block.first) * pixels;
      pack_pixels(block, planes, pixels, begin, end, block.pixels);
    });
  });
}

// For each image that has boxes, their numbers.
std::map<int64_t, std::vector<int64_t>> boxes_by_image(const PoolJob& job) {
  std::map<int64_t, std::vector<int64_t>> numbers;
  for (size_t at = 0; at < job.boxes.size(); ++at) numbers[job.boxes[at].image].push_back(at);
  return numbers;
}

void pool_packed(const PoolJob& job, const Pool& pool) {
  const auto numbers = boxes_by_image(job);
  std::vector<int64_t> images;
  for (const auto& each : numbers) images.push_back(each.first);
  const int64_t bins = job.rows * job.columns, samples = samples_per_box(job);
  for_blocks_of(images, job.channels, job.height * job.width, job.scratch, [&](const std::vector<PackedBlock>& blocks) {
    pack_images(job, blocks, pool);
    std::vector<std::pair<const PackedBlock*, int64_t>> work;
    for (const PackedBlock& block : blocks) {
      for (int64_t number : numbers.at(block.image)) work.emplace_back(&block, number);
    }
    const int64_t cost = samples * blocks[0].count * tuning::kBytesPerPackedSample;
    for_ranges_that_allocate(pool, work.size(), cost, [&](int64_t begin, int64_t end) {
      BoxPooler pooler(job);
      std::vector<float> results(bins * kBlockChannels);
      for (int64_t at = begin; at < end; ++at) {
        const auto [block, number] = work[at];
        const ChannelSteps steps = {kFloatsIn<FloatLanes>, block->width()};
        const int64_t count = block->width() / kFloatsIn<FloatLanes>;
        pooler.pool<FloatLanes>(job.boxes[number], block->pixels, steps, count, results.data(), steps);
        unpack_pixels(*block, results.data(), bins, job.out + (number * job.channels + block->first) * bins, bins);
      }
    });
  });
}

bool boxes_fill_a_column(const PoolJob& job) { return job.channels >= kColumnFloats; }

bool packing_for_boxes_pays(const PoolJob& job) {
  const int64_t images = std::min<int64_t>(job.images, job.boxes.size());
  return 3 * samples_of(job) * tuning::kPackedPixelsPerTap >= static_cast<double>(images * job.height * job.width);
}

constexpr Strategy<PoolJob> kPoolStrategies[] = {{"packed", boxes_fill_a_column, packing_for_boxes_pays, pool_packed},
                                                 {"planes", always, always, pool_in_planes}};

}  // namespace

extern const Strategies<PoolJob> kPool = kPoolStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
