#include "kernels/common/target.h"
#include "kernels/sample/packing.h"
#include "kernels/sample/taps.h"

namespace ascend::ASCEND_TARGET {
namespace {

// One sample, or a vector of them. `pixel` and `weight` take the first index of the arrays in Taps.
template <Blend How, int Axes>
struct Blender {
  static constexpr int kCorners = How == Blend::kNearest ? 1 : 1 << Axes;
  static constexpr int kWeights = How == Blend::kNearest ? 0 : 2 * Axes;

  template <class Pixel, class Weight>
  static ASCEND_INLINE auto blend(Pixel pixel, Weight weight, int corner = 0) {
    if constexpr (How == Blend::kNearest || Axes == 0) {
      return pixel(corner);
    } else if constexpr (How == Blend::kByCorner) {
      return weight(0) * pixel(0) + weight(1) * pixel(1) + weight(2) * pixel(2) + weight(3) * pixel(3);
    } else {
      using Lower = Blender<How, Axes - 1>;
      const auto low = Lower::blend(pixel, weight, corner), high = Lower::blend(pixel, weight, corner + kCorners / 2);
      return weight(kWeights - 2) * low + weight(kWeights - 1) * high;
    }
  }
};

template <class Body>
void with_blender(const SampleJob& job, Body body) {
  if (job.formula.blend == Blend::kNearest) return body(Blender<Blend::kNearest, 0>{});
  if (job.formula.blend == Blend::kByCorner) return body(Blender<Blend::kByCorner, 2>{});
  job.axes == 2 ? body(Blender<Blend::kByAxis, 2>{}) : body(Blender<Blend::kByAxis, 3>{});
}

// The elements of one plane at so many places as there are lanes.
template <class Lanes>
ASCEND_INLINE Lanes pixels_at(const float* plane, const int32_t* places) {
  static constexpr float kZero = 0;
  float each[kFloatsIn<Lanes>];
  for (int64_t at = 0; at < kFloatsIn<Lanes>; ++at) each[at] = *(places[at] < 0 ? &kZero : plane + places[at]);
  return lanes_at<Lanes>(each);
}

#if defined(ASCEND_TARGET_avx2)
// The element at each of eight places, and the one after it.
ASCEND_INLINE void load_pairs(const float* plane, const int32_t* places, __m256& firsts, __m256& seconds) {
  const auto two_pairs = [&](int at) ASCEND_INLINE_LAMBDA {
    const __m128i first = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(plane + places[at]));
    return _mm_loadh_pi(_mm_castsi128_ps(first), reinterpret_cast<const __m64*>(plane + places[at + 1]));
  };
  const __m256 early = _mm256_set_m128(two_pairs(4), two_pairs(0)), late = _mm256_set_m128(two_pairs(6), two_pairs(2));
  firsts = _mm256_shuffle_ps(early, late, _MM_SHUFFLE(2, 0, 2, 0));
  seconds = _mm256_shuffle_ps(early, late, _MM_SHUFFLE(3, 1, 3, 1));
}

// Takes two corners that differ in x with one load for each point, and returns whether that was possible.
// A load may start at any place up to `last_pair`.
ASCEND_INLINE bool take_as_pairs(const float* plane, int32_t last_pair, const int32_t* low, const int32_t* high,
                                 FloatLanes* pixels) {
  const __m256i lows = load(reinterpret_cast<const char*>(low)).bits, one = _mm256_set1_epi32(1);
  const __m256i highs = load(reinterpret_cast<const char*>(high)).bits;
  const __m256i are_inside = _mm256_andnot_si256(lows, _mm256_cmpeq_epi32(_mm256_sub_epi32(highs, lows), one));
  __m256 firsts, seconds;
  if (_mm256_movemask_ps(_mm256_castsi256_ps(are_inside)) == 0xff) {
    load_pairs(plane, low, firsts, seconds);
    pixels[0] = firsts;
    pixels[1] = seconds;
    return true;
  }

  // At a border, each corner is either element of a pair, or padded. Without its sign, a padded place is the largest.
  const __m256i starts = _mm256_min_epu32(_mm256_min_epu32(lows, highs), _mm256_set1_epi32(last_pair));
  const __m256i gaps = _mm256_sub_epi32(_mm256_max_epi32(lows, highs), starts);
  if (last_pair < 0 || _mm256_movemask_epi8(_mm256_cmpgt_epi32(gaps, one))) return false;
  alignas(kVectorBytes) int32_t places[8];
  store(reinterpret_cast<char*>(places), Chunk{starts});
  load_pairs(plane, places, firsts, seconds);
  const auto pick = [&](__m256i corner) ASCEND_INLINE_LAMBDA {
    const __m256 either = _mm256_blendv_ps(seconds, firsts, _mm256_castsi256_ps(_mm256_cmpeq_epi32(corner, starts)));
    return _mm256_blendv_ps(either, _mm256_setzero_ps(), _mm256_castsi256_ps(corner));
  };
  pixels[0] = pick(lows);
  pixels[1] = pick(highs);
  return true;
}
#endif

// The pixels of two corners that differ in x.
template <class Lanes>
ASCEND_INLINE void pairs_at(const float* plane, [[maybe_unused]] int32_t last_pair, const int32_t* low,
                            const int32_t* high, Lanes* pixels) {
#if defined(ASCEND_TARGET_avx2)
  if constexpr (sizeof(Lanes) == kVectorBytes) {
    if (take_as_pairs(plane, last_pair, low, high, pixels)) return;
  }
#endif
  pixels[0] = pixels_at<Lanes>(plane, low);
  pixels[1] = pixels_at<Lanes>(plane, high);
}

// Samples one channel, with a point in each lane. The tensor has `readable` floats from `plane` on.
template <class Blender>
void blend_plane(const Taps& taps, int64_t begin, int64_t end, const float* plane, int64_t readable, float* out) {
  const auto last_pair = static_cast<int32_t>(std::min(readable, kMostPixels) - 2);
  const auto write = [&](auto lanes, int64_t at) ASCEND_INLINE_LAMBDA {
    using Lanes = decltype(lanes);
    Lanes pixels[Blender::kCorners];
    if constexpr (Blender::kCorners == 1) pixels[0] = pixels_at<Lanes>(plane, taps.pixels[0] + at);
#pragma GCC unroll 4
    for (int corner = 0; corner + 1 < Blender::kCorners; corner += 2) {
      pairs_at(plane, last_pair, taps.pixels[corner] + at, taps.pixels[corner + 1] + at, pixels + corner);
    }
    const auto weight = [&](int which) ASCEND_INLINE_LAMBDA { return lanes_at<Lanes>(taps.weights[which] + at); };
    store_lanes(out + (at - begin),
                Blender::blend([&](int corner) ASCEND_INLINE_LAMBDA { return pixels[corner]; }, weight));
  };
  int64_t at = begin;
  for (; at + kFloatsIn<FloatLanes> <= end; at += kFloatsIn<FloatLanes>) write(FloatLanes{}, at);
  for (; at < end; ++at) write(float{}, at);
}

// Samples packed pixels of `width` floats, with a channel in each lane. The pixel before the first is 0.
template <class Blender>
void blend_packed(const Taps& taps, int64_t begin, int64_t end, const float* packed, int64_t width, float* out) {
  for (int64_t at = begin; at < end; ++at, out += width) {
    const float* pixels[Blender::kCorners];
    FloatLanes weights[Blender::kWeights + 1];
    for (int corner = 0; corner < Blender::kCorners; ++corner)
      pixels[corner] = packed + taps.pixels[corner][at] * width;
    for (int which = 0; which < Blender::kWeights; ++which)
      weights[which] = lanes_of<FloatLanes>(taps.weights[which][at]);
    for (int64_t channel = 0; channel < width; channel += kFloatsIn<FloatLanes>) {
      const auto pixel = [&](int corner)
                             ASCEND_INLINE_LAMBDA { return lanes_at<FloatLanes>(pixels[corner] + channel); };
      store_lanes(out + channel, Blender::blend(pixel, [&](int which) ASCEND_INLINE_LAMBDA { return weights[which]; }));
    }
  }
}

// As Eigen adds with vectors of four: two of them take turns, are added, and then folded. What is left comes last.
template <class Term>
ASCEND_INLINE auto sum_as_onnxruntime(int64_t count, Term term) {
  const auto lane = [&](int64_t first) ASCEND_INLINE_LAMBDA {
    auto even = term(first);
    if (count < 8) return even;
    auto odd = term(first + 4);
    int64_t at = 8;
    for (; at + 8 <= count; at += 8) {
      even += term(first + at);
      odd += term(first + at + 4);
    }
    even += odd;
    if (at + 4 <= count) even += term(first + at);
    return even;
  };
  auto total = count < 4 ? term(0) : (lane(0) + lane(2)) + (lane(1) + lane(3));
  for (int64_t at = std::max<int64_t>(count / 4 * 4, 1); at < count; ++at) total += term(at);
  return total;
}

int64_t terms_of(const SampleJob& job) {
  int64_t terms = 0;
  for (const Level& level : job.levels) terms += level.points;
  return terms;
}

// Of one channel of one image, in all levels.
int64_t pixels_of(const SampleJob& job) {
  int64_t pixels = 0;
  for (const Level& level : job.levels) pixels += level.pixels();
  return pixels;
}

// As many queries as one set of taps holds. Their points lie level after level, and so do their samples.
class QueryGroup {
 public:
  explicit QueryGroup(const SampleJob& job) : job_(job), terms_(terms_of(job)) {
    capacity_ = kMostTerms / terms_;
    if (capacity_ > FloatBand::kRows) capacity_ -= capacity_ % FloatBand::kRows;
    int64_t term = 0;
    for (const Level& level : job.levels) {
      for (int64_t point = 0, start = term * capacity_; point < level.points; ++point, ++term) {
        places_[term] = {static_cast<int32_t>(start + point), static_cast<int32_t>(level.points)};
      }
    }
  }

  int64_t capacity() const { return capacity_; }

  // `first` counts through all images. Those must be near enough for int32 offsets.
  void take(int64_t first, int64_t count) {
    first_ = first;
    count_ = count;
    for_levels([&](const Level& level, int64_t begin, int64_t) {
      find_taps(job_, level, first, count, job_.channels * level.pixels(), taps, begin);
    });
  }

  // Calls body(level, begin, end) with the places of each level's points.
  template <class Body>
  ASCEND_INLINE void for_levels(Body body) const {
    int64_t begin = 0;
    for (const Level& level : job_.levels) {
      body(level, begin, begin + count_ * level.points);
      begin += capacity_ * level.points;
    }
  }

  // Each sample and each sum has `width` floats.
  template <class Lanes>
  void add_up(const float* samples, int64_t width, float* sums) const {
    for (int64_t query = 0; query < count_; ++query) {
      const float* weights = job_.weights + (first_ + query) * terms_;
      for (int64_t channel = 0; channel < width; channel += kFloatsIn<Lanes>) {
        const auto term = [&](int64_t at) ASCEND_INLINE_LAMBDA {
          const int64_t place = places_[at].first + query * places_[at].step;
          return lanes_at<Lanes>(samples + place * width + channel) * lanes_of<Lanes>(weights[at]);
        };
        store_lanes(sums + query * width + channel, sum_as_onnxruntime(terms_, term));
      }
    }
  }

  Taps taps;

 private:
  // Of one term of each query.
  struct Places {
    int32_t first, step;
  };

  const SampleJob& job_;
  const int64_t terms_;
  int64_t capacity_, first_ = 0, count_ = 0;
  Places places_[kMostTerms];
};

// Neighbouring points mostly share their lines, so one in four is enough. A corner's partner on x lies beside it.
// It must be inlined: GCC drops a call that does nothing but prefetch.
ASCEND_INLINE void prefetch_taps(const SampleJob& job, const QueryGroup& group, int64_t plane) {
  const int corners = job.formula.blend == Blend::kNearest ? 1 : 1 << job.axes;
  group.for_levels([&](const Level& level, int64_t begin, int64_t end) ASCEND_INLINE_LAMBDA {
    const uintptr_t data = address_of(level.data + plane * level.pixels());
    for (int corner = 0; corner < corners; corner += 2) {
      for (int64_t at = begin; at < end; at += 4) prefetch(data + group.taps.pixels[corner][at] * sizeof(float));
    }
  });
}

void sample_planes(const SampleJob& job, QueryGroup& group, int64_t first, int64_t count) {
  const int64_t image = first / job.queries;
  const bool is_one_run = first % job.queries + count <= job.queries || job.channels == 1;
  alignas(kLine) float samples[kMostTerms], sums[kMostTerms];
  group.take(first, count);
  const bool is_far = job.images * job.channels * pixels_of(job) * int64_t{sizeof(float)} > tuning::kNearby;
  if (is_far) prefetch_taps(job, group, image * job.channels);
  for (int64_t channel = 0; channel < job.channels; ++channel) {
    const int64_t plane = image * job.channels + channel;
    if (is_far && channel + 1 < job.channels) prefetch_taps(job, group, plane + 1);
    float* results = is_one_run ? job.out + plane * job.queries + first % job.queries : sums;
    group.for_levels([&](const Level& level, int64_t begin, int64_t end) {
      with_blender(job, [&](auto blender) {
        float* out = job.weights ? samples + begin : results;
        const int64_t readable = (job.images * job.channels - plane) * level.pixels();
        blend_plane<decltype(blender)>(group.taps, begin, end, level.data + plane * level.pixels(), readable, out);
      });
    });
    if (job.weights) group.add_up<float>(samples, 1, results);
    if (is_one_run) continue;
    for_rows(first, count, job.queries, [&](int64_t own, int64_t begin, int64_t end) {
      std::copy_n(results, end - begin, job.out + (own * job.channels + channel) * job.queries + begin);
      results += end - begin;
    });
  }
}

// A group may span images, so that small grids fill the vectors too.
void sample_in_planes(const SampleJob& job, const Pool& pool) {
  const int64_t near_images = kMostPixels / (job.channels * pixels_of(job));
  const int64_t cost = terms_of(job) * (job.channels + 1) * tuning::kBytesPerSample;
  for_ranges(pool, job.images * job.queries, cost, [&](int64_t first, int64_t end) {
    QueryGroup group(job);
    while (first < end) {
      const int64_t near_end = (first / job.queries + std::max<int64_t>(near_images, 1)) * job.queries;
      const int64_t count = std::min({group.capacity(), end - first, near_end - first});
      sample_planes(job, group, first, count);
      first += count;
    }
  });
}

// A block holds the levels one after another, each behind a pixel of zeros.
void pack_levels(const SampleJob& job, const std::vector<PackedBlock>& blocks, const Pool& pool) {
  const int64_t pixels = pixels_of(job), cost = 2 * sizeof(float) * blocks[0].count;
  for_ranges(pool, blocks.size() * pixels, cost, [&](int64_t first, int64_t last) {
    for_rows(first, last - first, pixels, [&](int64_t number, int64_t begin, int64_t end) {
      const PackedBlock& block = blocks[number];
      float* packed = block.pixels;
      for (const Level& level : job.levels) {
        if (begin <= 0 && end > 0) std::fill_n(packed, block.width(), 0.0f);
        const float* planes = level.data + (block.image * job.channels + block.first) * level.pixels();
        pack_pixels(block, planes, level.pixels(), std::max<int64_t>(begin, 0), std::min(end, level.pixels()),
                    packed + block.width());
        packed += (level.pixels() + 1) * block.width();
        begin -= level.pixels();
        end -= level.pixels();
      }
    });
  });
}

void sample_block(const SampleJob& job, QueryGroup& group, const PackedBlock& block, int64_t query, int64_t count) {
  const int64_t width = block.width();
  alignas(kLine) float samples[kMostTerms * kBlockChannels], sums[kMostTerms * kBlockChannels];
  const float* packed = block.pixels + width;
  group.take(block.image * job.queries + query, count);
  group.for_levels([&](const Level& level, int64_t begin, int64_t end) {
    with_blender(job, [&](auto blender) {
      blend_packed<decltype(blender)>(group.taps, begin, end, packed, width, samples + begin * width);
    });
    packed += (level.pixels() + 1) * width;
  });
  if (job.weights) group.add_up<FloatLanes>(samples, width, sums);
  float* out = job.out + (block.image * job.channels + block.first) * job.queries + query;
  unpack_pixels(block, job.weights ? sums : samples, count, out, job.queries);
}

void sample_packed(const SampleJob& job, const Pool& pool) {
  std::vector<int64_t> images(job.images);
  std::iota(images.begin(), images.end(), 0);
  const int64_t pixels = pixels_of(job) + static_cast<int64_t>(job.levels.size());
  for_blocks_of(images, job.channels, pixels, job.scratch, [&](const std::vector<PackedBlock>& blocks) {
    pack_levels(job, blocks, pool);
    const int64_t cost = terms_of(job) * blocks[0].count * tuning::kBytesPerPackedSample;
    for_ranges(pool, blocks.size() * job.queries, cost, [&](int64_t first, int64_t last) {
      QueryGroup group(job);
      for_rows(first, last - first, job.queries, [&](int64_t number, int64_t begin, int64_t end) {
        for (int64_t query = begin; query < end; query += group.capacity()) {
          sample_block(job, group, blocks[number], query, std::min(group.capacity(), end - query));
        }
      });
    });
  });
}

bool fills_a_column(const SampleJob& job) { return job.channels >= kColumnFloats; }

bool packing_pays(const SampleJob& job) {
  const int64_t points = job.queries * terms_of(job);
  const int64_t corners = job.formula.blend == Blend::kNearest ? 1 : 1 << job.axes;
  return points >= tuning::kLeastPackedPoints && points * (corners - 1) * tuning::kPackedPixelsPerTap >= pixels_of(job);
}

constexpr Strategy<SampleJob> kSampleStrategies[] = {{"packed", fills_a_column, packing_pays, sample_packed},
                                                     {"planes", always, always, sample_in_planes}};

}  // namespace

extern const Strategies<SampleJob> kSample = kSampleStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
