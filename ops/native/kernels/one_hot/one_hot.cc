#include "kernels/common/target.h"

namespace ascend::ASCEND_TARGET {
namespace {

// From this many indices per class row on, comparing a vector of them beats setting single elements.
constexpr int64_t kWideRow = 64;

// Writes `value` to the hits among the output's elements [begin, end), which `tile` holds.
template <class Lane, class Index>
bool set_hits(const OneHotJob& job, const Index* indices, Lane* tile, int64_t begin, int64_t end, uint64_t value) {
  const int64_t inner = job.inner, plane = job.classes * inner, wrap = job.wrap_negative ? job.classes : 0;
  const auto classes = static_cast<uint64_t>(job.classes), size = static_cast<uint64_t>(end - begin);
  const auto on = static_cast<Lane>(value);
  const int64_t first = begin / plane, last = (end - 1) / plane;
  bool in_range = true;
  const auto set = [&](int64_t index, int64_t base, int64_t stride) {
    uint64_t hit = static_cast<uint64_t>(index);
    if (!ASCEND_LIKELY(hit < classes) && (hit = position_of(index, wrap)) >= classes) {
      in_range = false;
      return;
    }
    const uint64_t at = static_cast<uint64_t>(base) + hit * stride;
    if (ASCEND_LIKELY(at < size)) tile[at] = on;
  };
  for (int64_t row = first, base = first * plane - begin; inner == 1 && row <= last; ++row, base += plane) {
    set(indices[row], base, 1);
  }
  for (int64_t row = first, base = first * plane - begin; inner > 1 && row <= last; ++row, base += plane) {
    for (int64_t column = 0; column < inner; ++column) set(indices[row * inner + column], base + column, inner);
  }
  return in_range;
}

// Writes every class's row for the indices [first, first + count) of one plane, by comparing vectors.
template <class Lane, class Index>
bool compare_columns(const OneHotJob& job, const Index* indices, Lane* out, int64_t count, bool streaming) {
  // Classes are numbered within a group, so that the numbers fit a lane; the largest one matches no class.
  constexpr uint64_t kNone = static_cast<Lane>(~Lane{0}), kOnes = ~uint64_t{0} / kNone;
  alignas(kLine) Lane numbers[kTile / sizeof(Lane)];
  const auto classes = static_cast<uint64_t>(job.classes);
  const int64_t wrap = job.wrap_negative ? job.classes : 0;
  const Chunk on = repeat(job.on), off = repeat(job.off);
  // The next block's indices arrive while this one is written, a share with each class.
  const int64_t share = count * sizeof(Index) / classes + 1;
  uint64_t strays = 0;
  for (uint64_t group = 0, size = 0; group < classes; group += size) {
    size = std::min(kNone, classes - group);
    // The usual case: one group, and every index in it as it stands. Any other index sets the top bit.
    uint64_t unusual = size < classes ? ~uint64_t{0} : 0;
    for (int64_t at = 0; size == classes && at < count; ++at) {
      const auto index = static_cast<uint64_t>(indices[at]);
      unusual |= index | (classes - 1 - index);
      numbers[at] = static_cast<Lane>(index);
    }
    for (int64_t at = 0; unusual >> 63 && at < count; ++at) {
      const uint64_t hit = position_of(indices[at], wrap);
      strays |= hit >= classes;
      numbers[at] = static_cast<Lane>(hit - group < size ? hit - group : kNone);
    }
    for (uint64_t number = 0; number < size; ++number) {
      if (streaming) prefetch(address_of(indices + count) + (group + number) * share, share);
      const Chunk wanted = repeat(number * kOnes);
      write_chunks(reinterpret_cast<char*>(out + (group + number) * job.inner), count * sizeof(Lane), streaming,
                   [&](int64_t at) {
                     return select(equal<Lane>(load(reinterpret_cast<char*>(numbers) + at), wanted), on, off);
                   });
    }
  }
  return !strays;
}

template <class Lane, class Index>
bool run(const OneHotJob& job, const Index* indices, const Pool& pool) {
  constexpr int64_t kWidth = sizeof(Lane);
  const int64_t size = job.outer * job.classes * job.inner;
  // Lines of zeros go past the cache about as fast as into it, so they need not be nearly as many to pay.
  const bool streaming = worth_streaming(size * kWidth * (job.off == 0 ? 4 : 2));
  Lane* out = reinterpret_cast<Lane*>(job.out);
  if (job.already_off) return set_hits(job, indices, out, 0, size, job.on);

  std::atomic<bool> all_in_range{true};
  const auto note = [&](bool in_range) {
    if (!in_range) all_in_range.store(false, std::memory_order_relaxed);
  };
  if (job.inner < kWideRow && streaming && job.classes * kWidth >= 4 * kLine) {
    // Hits are rare, so clearing them is cheaper than filling the tile again.
    for_ranges(pool, size, kWidth, [&](int64_t begin, int64_t end) {
      constexpr int64_t kStep = kTile / kWidth;
      alignas(kLine) Lane tile[kStep];
      fill_bytes(reinterpret_cast<char*>(tile), job.off, kTile);
      for (int64_t first = begin; first < end; first += kStep) {
        const int64_t last = std::min(end, first + kStep);
        note(set_hits(job, indices, tile, first, last, job.on));
        copy_bytes(job.out + first * kWidth, reinterpret_cast<char*>(tile), (last - first) * kWidth, true);
        set_hits(job, indices, tile, first, last, job.off);
      }
    });
  } else if (job.inner < kWideRow) {
    for_ranges(pool, size, kWidth, [&](int64_t begin, int64_t end) {
      for_tiles(job.out, begin, end, kWidth, streaming, [&](char* tile, int64_t first, int64_t last) {
        fill_bytes(tile, job.off, (last - first) * kWidth);
        note(set_hits(job, indices, reinterpret_cast<Lane*>(tile), first, last, job.on));
      });
    });
  } else {
    // The last block also takes the remainder, so that none is shorter than a chunk.
    constexpr int64_t kBlock = kTile / kWidth / 2;
    const int64_t blocks = std::max<int64_t>(1, job.inner / kBlock);
    for_ranges(pool, job.outer * blocks, job.inner / blocks * job.classes * kWidth, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t plane = item / blocks, block = item % blocks, column = block * kBlock;
        note(compare_columns(job, indices + plane * job.inner + column, out + plane * job.classes * job.inner + column,
                             block + 1 < blocks ? kBlock : job.inner - column,
                             streaming && streams_well(job.out, job.inner * kWidth)));
      }
    });
  }
  return all_in_range;
}

}  // namespace

bool one_hot(const OneHotJob& job, const Pool& pool) {
  return with_lane(job.width, [&](auto lane) {
    return with_indices(job.indices, [&](auto* indices) { return run<decltype(lane)>(job, indices, pool); });
  });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
