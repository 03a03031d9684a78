#include "kernels/common/target.h"

namespace ascend::ASCEND_TARGET {
namespace {

// Where each line starts in the data and in the value. The data's offsets only grow.
class Lines {
 public:
  Lines(const BoxJob& job, int64_t line) : axes_(job.axes.data()), outer_(job.axes.size() - 1), data_(job.first) {
    for (int64_t axis = outer_ - 1; axis >= 0; line /= axes_[axis--].count) {
      places_[axis] = line % axes_[axis].count;
      move(axis, places_[axis]);
    }
  }

  int64_t data() const { return data_; }
  int64_t value() const { return value_; }

  ASCEND_INLINE void advance() {
    for (int64_t axis = outer_ - 1; axis >= 0; --axis) {
      if (ASCEND_LIKELY(++places_[axis] < axes_[axis].count)) return move(axis, 1);
      move(axis, 1 - std::exchange(places_[axis], 0));
    }
  }

 private:
  ASCEND_INLINE void move(int64_t axis, int64_t steps) {
    data_ += steps * axes_[axis].data_stride;
    value_ += steps * axes_[axis].value_stride;
  }

  const BoxAxis* const axes_;
  const int64_t outer_;
  int64_t places_[64];  // each outer axis has two places or more, so there are fewer axes than this
  int64_t data_, value_ = 0;
};

template <int Fixed>
ASCEND_INLINE void write_pieces(char* to, const char* from, BoxAxis line, int64_t bytes, int64_t width) {
  if (Fixed && line.value_stride == 0 && line.data_stride == Fixed && Fixed == width) {
    uint64_t pattern;
    for (int at = 0; at < 8; at += Fixed) std::memcpy(reinterpret_cast<char*>(&pattern) + at, from, std::min(Fixed, 8));
    return fill_bytes(to, pattern, line.count * Fixed);
  }
  for (int64_t at = 0; at < line.count; ++at, to += line.data_stride, from += line.value_stride) {
    copy_slice<Fixed>(to, from, bytes);
  }
}

// Writes the lines [begin, end). With `copies`, also the data from the first of them up to the line after the last.
template <int Fixed>
void write_lines(const BoxJob& job, int64_t begin, int64_t end, bool copies) {
  const BoxAxis line = job.axes.back();
  const int64_t bytes = job.piece_bytes, width = job.width, extent = (line.count - 1) * line.data_stride + bytes;
  const char *const data = job.data, *const value = job.value;
  char* const out = job.out;
  Lines lines(job, begin);
  const int64_t limit = end < job.lines() ? Lines(job, end).data() : job.data_bytes;
  int64_t copied = !copies ? limit : begin ? lines.data() : 0;
  const auto copy_up_to = [&](int64_t offset) {
    copy_bytes(out + copied, data + copied, offset - copied);
    copied = offset;
  };
  // Short or strided lines are written over a copy, a tile at a time. For others, only the gaps are copied.
  const bool is_solid = extent == line.count * bytes && extent >= tuning::kWideSlice;
  const int64_t pitch = job.axes.size() > 1 ? job.axes.end()[-2].data_stride : 0, ahead = pitch * (kLookahead / extent);
  const bool looks_ahead = !copies && !is_solid && ahead && job.data_bytes > tuning::kNearby;
  for (int64_t left = end - begin; left > 0; --left, lines.advance()) {
    if (copied < lines.data() + extent) {
      copy_up_to(is_solid ? lines.data() : std::min(limit, lines.data() + std::max(extent, kTile)));
      if (is_solid) copied += extent;
    }
    // Many small stores fill the processor's queue before it reaches the next line.
    if (looks_ahead) prefetch(address_of(out) + lines.data() + ahead, extent);
    write_pieces<Fixed>(out + lines.data(), value + lines.value(), line, bytes, width);
  }
  copy_up_to(limit);
}

void write_all(const BoxJob& job, const Pool& pool, bool copies) {
  const auto write = with_fixed_size(job.piece_bytes, [](auto fixed) { return &write_lines<fixed()>; });
  const int64_t line_bytes = copies ? job.data_bytes / job.lines() : job.axes.back().count * job.piece_bytes;
  for_ranges(pool, job.lines(), 2 * line_bytes + kLine,
             [&](int64_t begin, int64_t end) { write(job, begin, end, copies); });
}

bool is_out_of_place(const BoxJob& job) { return job.out != job.data; }

// The threads divide the lines among them, which is fair only if the box reaches over most of the data.
bool pays_merged(const BoxJob& job) {
  int64_t reach = job.piece_bytes;
  for (const BoxAxis& axis : job.axes) reach += (axis.count - 1) * axis.data_stride;
  return 2 * reach >= job.data_bytes && job.lines() >= tuning::kRowsForThreads;
}

void merge(const BoxJob& job, const Pool& pool) { write_all(job, pool, true); }

void overwrite(const BoxJob& job, const Pool& pool) {
  if (is_out_of_place(job)) copy_in_parallel(pool, job.out, job.data, job.data_bytes);
  write_all(job, pool, false);
}

constexpr Strategy<BoxJob> kBoxStrategies[] = {
    {"merge", is_out_of_place, pays_merged, merge},
    {"overwrite", always, always, overwrite},
};

}  // namespace

extern const Strategies<BoxJob> kBox = kBoxStrategies;

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
