#include "kernels/common/target.h"

namespace ascend::ASCEND_TARGET {
namespace {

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
  alignas(kLine) Lane numbers[2 * tuning::kComparedBytes / sizeof(Lane)];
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

// Calls body(out, indices) with both as typed pointers.
template <class Body>
ASCEND_INLINE void with_types(const OneHotJob& job, Body body) {
  with_lane(job.width, [&](auto lane) {
    with_indices(job.indices, [&](auto* indices) { body(reinterpret_cast<decltype(lane)*>(job.out), indices); });
  });
}

// Lines of zeros go past the cache about as fast as into it, so they need not be nearly as many to pay.
bool streams(const OneHotJob& job) { return worth_streaming(job.size() * job.width * (job.off == 0 ? 4 : 2)); }

bool is_already_off(const OneHotJob& job) { return job.already_off; }

void set_only_hits(const OneHotJob& job, const Pool&) {
  with_types(job,
             [&](auto* out, auto* indices) { job.strays.note(set_hits(job, indices, out, 0, job.size(), job.on)); });
}

bool has_a_vector_of_indices(const OneHotJob& job) { return job.inner * job.width >= kChunk; }
bool has_many_indices_in_a_row(const OneHotJob& job) { return job.inner >= tuning::kComparedIndices; }

void compare(const OneHotJob& job, const Pool& pool) {
  const bool streaming = streams(job) && streams_well(job.out, job.inner * job.width);
  const int64_t block_size = (streaming ? tuning::kComparedBytes : kTile / 2) / job.width;
  // The last block also takes the remainder, so that none is shorter than a chunk.
  const int64_t blocks = std::max<int64_t>(1, job.inner / block_size);
  with_types(job, [&](auto* out, auto* indices) {
    for_ranges(pool, job.outer * blocks, job.inner / blocks * job.classes * job.width, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t plane = item / blocks, block = item % blocks, column = block * block_size;
        const int64_t count = block + 1 < blocks ? block_size : job.inner - column;
        auto* first = out + plane * job.classes * job.inner + column;
        job.strays.note(compare_columns(job, indices + plane * job.inner + column, first, count, streaming));
      }
    });
  });
}

// Builds each tile on the stack, and then writes it past the cache.
void stream_tiles(const OneHotJob& job, const Pool& pool) {
  const bool sparse = job.classes * job.width >= tuning::kSparseHitBytes;
  with_types(job, [&](auto* out, auto* indices) {
    for_ranges(pool, job.size(), job.width, [&](int64_t begin, int64_t end) {
      constexpr int64_t kStep = kTile / sizeof *out;
      alignas(kLine) std::decay_t<decltype(*out)> tile[kStep];
      char* bytes = reinterpret_cast<char*>(tile);
      for (int64_t first = begin; first < end; first += kStep) {
        const int64_t last = std::min(end, first + kStep);
        if (first == begin || !sparse) fill_bytes(bytes, job.off, kTile);
        job.strays.note(set_hits(job, indices, tile, first, last, job.on));
        copy_bytes(job.out + first * job.width, bytes, (last - first) * job.width, true);
        if (sparse) set_hits(job, indices, tile, first, last, job.off);
      }
    });
  });
}

// Fills a tile of the output, and sets its hits while it is in the first-level cache.
void fill_tiles(const OneHotJob& job, const Pool& pool) {
  with_types(job, [&](auto* out, auto* indices) {
    for_ranges(pool, job.size(), job.width, [&](int64_t begin, int64_t end) {
      constexpr int64_t kStep = kTile / sizeof *out;
      for (int64_t first = begin; first < end; first += kStep) {
        const int64_t last = std::min(end, first + kStep);
        fill_bytes(job.out + first * job.width, job.off, (last - first) * job.width);
        job.strays.note(set_hits(job, indices, out + first, first, last, job.on));
      }
    });
  });
}

constexpr Strategy<OneHotJob> kOneHotStrategies[] = {
    {"hits_only", is_already_off, always, set_only_hits},
    {"compare", has_a_vector_of_indices, has_many_indices_in_a_row, compare},
    {"streamed_tiles", always, streams, stream_tiles},
    {"tiles", always, always, fill_tiles},
};

}  // namespace

extern const Strategies<OneHotJob> kOneHot = kOneHotStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
