#include "kernels/common/target.h"
#include "kernels/common/flags.h"
#include "kernels/gather/parts.h"

namespace ascend::ASCEND_TARGET {

Ranks rank_flags(const char* flags, int64_t count, const Pool& pool) {
  constexpr int64_t kBlock = Ranks::kBlock;
  std::vector<int64_t> counts(count / kBlock + 2);
  for_ranges(pool, count / kBlock + 1, kBlock, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      counts[block + 1] = count_true(flags, block * kBlock, std::min(count, (block + 1) * kBlock));
    }
  });
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return {std::move(counts)};
}

namespace {

int64_t true_before(const Ranks& ranks, const char* flags, int64_t position) {
  const int64_t block = position / Ranks::kBlock;
  return ranks.before_block[block] + count_true(flags, block * Ranks::kBlock, position);
}

// ---- Selecting.

template <int Fixed>
void select_range(const SelectJob job, int64_t first, int64_t count) {
  const int64_t bytes = Fixed ? Fixed : job.slice_bytes;
  char* out = job.out +
              (first / job.length * job.ranks.total() + true_before(job.ranks, job.flags, first % job.length)) * bytes;
  for_rows(first, count, job.length, [&](int64_t row, int64_t begin, int64_t end) ASCEND_INLINE_LAMBDA {
    const char* data = job.data + row * job.length * bytes;
    for_each_true(job.flags, begin, end, [&](int64_t at) ASCEND_INLINE_LAMBDA {
      copy_slice<Fixed>(out, data + at * bytes, bytes);
      out += bytes;
    });
  });
}

void select_slices(const SelectJob& job, const Pool& pool) {
  const auto select = with_fixed_size(job.slice_bytes, [](auto fixed) { return &select_range<fixed()>; });
  const int64_t cost = 2 + 2 * job.slice_bytes * job.ranks.total() / job.length;
  for_ranges(pool, job.rows * job.length, cost, [&](int64_t begin, int64_t end) { select(job, begin, end - begin); });
}

bool has_many_rows(const SelectJob& job) { return job.rows >= tuning::kListedMaskRows; }

// Reads the flags once, and not once for each row.
void select_by_a_list(const SelectJob& job, const Pool& pool) {
  std::vector<int64_t> positions(job.ranks.total());
  int64_t* next = positions.data();
  for_each_true(job.flags, 0, job.length, [&](int64_t at) ASCEND_INLINE_LAMBDA { *next++ = at; });
  gather_from_each_row(job.data, job.rows, job.length, job.slice_bytes, positions, job.out, pool);
}

// ---- Writing.

// Writes the replacements of the slices from `first` on, which must be asked for in order.
template <int Fixed>
class Replacer {
 public:
  Replacer(const MaskedWriteJob& job, int64_t first)
      : bytes_(job.slice_bytes),
        step_(job.replacing == Replacing::kInOrder ? bytes_ : 0),
        stride_(job.replacing == Replacing::kByOwnSlice ? bytes_ : 0),
        fills_(job.replacing == Replacing::kByElement),
        patterns_{job.pattern, job.pattern},
        next_(fills_ ? reinterpret_cast<const char*>(patterns_) : job.source),
        out_(job.out) {
    if (step_) next_ += true_before(*job.ranks, job.flags, first) * bytes_;
  }

  ASCEND_INLINE void operator()(int64_t at) {
    if (!Fixed && fills_) return fill_bytes(out_ + at * bytes_, patterns_[0], bytes_);
    copy_slice<Fixed>(out_ + at * (Fixed ? Fixed : bytes_), next_ + at * stride_, bytes_);
    next_ += step_;
  }

 private:
  const int64_t bytes_, step_, stride_;
  const bool fills_;
  const uint64_t patterns_[2];
  const char* next_;
  char* const out_;
};

// A tile of the data is copied, and then written over while it is in the cache. A wide slice is a tile of its own,
// and is not copied if it will be replaced.
template <int Fixed>
void overwrite_range(const MaskedWriteJob job, int64_t begin, int64_t end) {
  const int64_t bytes = job.slice_bytes;
  Replacer<Fixed> replace(job, begin);
  const auto keep = [&](int64_t first, int64_t last) {
    if (job.out != job.data) copy_bytes(job.out + first * bytes, job.data + first * bytes, (last - first) * bytes);
  };
  if (bytes >= tuning::kWideSlice) {
    for_each_true(job.flags, begin, end, [&](int64_t at) {
      keep(std::exchange(begin, at + 1), at);
      replace(at);
    });
    return keep(begin, end);
  }
  const int64_t step = (kTile / bytes + kWordFlags - 1) / kWordFlags * kWordFlags;
  for (int64_t first = begin; first < end; first += step) {
    const int64_t last = std::min(end, first + step);
    keep(first, last);
    for_each_true(job.flags, first, last, [&](int64_t at) ASCEND_INLINE_LAMBDA { replace(at); });
  }
}

void overwrite(const MaskedWriteJob& job, const Pool& pool) {
  const auto write = with_fixed_size(job.slice_bytes, [](auto fixed) { return &overwrite_range<fixed()>; });
  for_ranges(pool, job.length, 2 * job.slice_bytes + 1, [&](int64_t begin, int64_t end) { write(job, begin, end); });
}

bool fits_blending(const MaskedWriteJob& job) {
  const bool keeps_places = job.replacing == Replacing::kByElement || job.replacing == Replacing::kByOwnSlice;
  return keeps_places &&
         is_a_lane(job.slice_bytes, address_of(job.data) | address_of(job.source) | address_of(job.out));
}

// The compiler turns this into vector selects. Both values are read first, or it would have to branch.
template <class Lane, class Replacement>
void blend_range(const Lane* data, const char* flags, Lane* out, int64_t begin, int64_t end, Replacement replacement) {
  for (int64_t at = begin; at < end; ++at) {
    const Lane old = data[at], fresh = replacement(at), chosen = flags[at] ? ~Lane{0} : Lane{0};
    out[at] = old ^ ((old ^ fresh) & chosen);
  }
}

void blend(const MaskedWriteJob& job, const Pool& pool) {
  with_lane(job.slice_bytes, [&](auto lane) {
    using Lane = decltype(lane);
    const auto *data = reinterpret_cast<const Lane*>(job.data), *source = reinterpret_cast<const Lane*>(job.source);
    const auto run = [&](auto replacement) {
      for_ranges(pool, job.length, 2 * sizeof lane + 1, [&](int64_t begin, int64_t end) {
        blend_range(data, job.flags, reinterpret_cast<Lane*>(job.out), begin, end, replacement);
      });
    };
    if (job.replacing == Replacing::kByOwnSlice) return run([source](int64_t at) { return source[at]; });
    run([element = static_cast<Lane>(job.pattern)](int64_t) { return element; });
  });
}

constexpr Strategy<SelectJob> kSelectStrategies[] = {
    {"list", always, has_many_rows, select_by_a_list},
    {"true_flags", always, always, select_slices},
};

constexpr Strategy<MaskedWriteJob> kWriteStrategies[] = {
    {"blend", fits_blending, always, blend},
    {"overwrite", always, always, overwrite},
};

}  // namespace

extern const Strategies<SelectJob> kSelect = kSelectStrategies;
extern const Strategies<MaskedWriteJob> kMaskedWrite = kWriteStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
