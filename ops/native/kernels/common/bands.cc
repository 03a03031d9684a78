#include "kernels/common/target.h"
#include "kernels/common/arithmetic.h"
#include "kernels/common/bands.h"
#include "kernels/common/transpose.h"

namespace ascend::ASCEND_TARGET {
namespace {

// Columns of one table. This many stay in the second-level cache.
constexpr int64_t kMaxColumns = kCachedBytes / 2 / kVectorBytes;

// Columns for tasks to work in. Tasks must not throw, so one set is made beforehand, and a task that finds it taken
// and gets no other waits for it.
class Workspace {
 public:
  explicit Workspace(int64_t count) : count_(count), first_(new Column[count]) {}

  template <class Body>
  void lend(Body body) {
    const bool was_free = !taken_.exchange(true, std::memory_order_acquire);
    const std::unique_ptr<Column[]> own(was_free ? nullptr : new (std::nothrow) Column[count_]);
    while (!was_free && !own && taken_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    body(own ? own.get() : first_.get());
    if (!own) taken_.store(false, std::memory_order_release);
  }

 private:
  const int64_t count_;
  const std::unique_ptr<Column[]> first_;
  std::atomic<bool> taken_{false};
};

// As for_ranges, for a body(columns, begin, end) that needs this many columns.
template <class Body>
void for_ranges_with_columns(const Pool& pool, int64_t count, int64_t cost, int64_t columns, Body body) {
  Workspace workspace(columns);
  for_ranges(pool, count, cost,
             [&](int64_t begin, int64_t end) { workspace.lend([&](Column* lent) { body(lent, begin, end); }); });
}

// Writes a band as Band::write does. Given `staging`, as many columns as it writes, it goes past the cache.
template <int Width, class ColumnAt>
void write_band(char* out, int64_t rows, int64_t stride, int64_t count, Column* staging, RowPrefetcher ahead,
                ColumnAt column_at) {
  const int64_t row_bytes = count * Width;
  char* staged = reinterpret_cast<char*>(staging);
  Band<Width>(staged ? staged : out, rows, staged ? row_bytes : stride).write(count, ahead, column_at);
  if (!staged) return;
  if (stride == row_bytes) return copy_bytes(out, staged, rows * row_bytes, true);
  for (int64_t row = 0; row < rows; ++row) copy_bytes(out + row * stride, staged + row * row_bytes, row_bytes, true);
}

// Calls `body` with a slice's size as a constant, if it is a power of two up to `Widest`.
template <int Widest, class Body>
void with_band_width(int64_t slice_bytes, Body body) {
  with_fixed_size(slice_bytes, [&](auto fixed) {
    if constexpr (fixed() > 0 && fixed() <= Widest) body(fixed);
  });
}

// Each index as the number of a column; `length` for one out of range. Returns whether there is none such.
template <class Index>
bool number_columns(const Index* indices, int64_t count, int64_t length, int64_t wrap, uint32_t* numbers) {
  uint64_t unusual = 0;
  for (int64_t at = 0; at < count; ++at) {
    const auto index = static_cast<uint64_t>(indices[at]);
    unusual |= index | (length - 1 - index);
    numbers[at] = static_cast<uint32_t>(index);
  }
  bool in_range = true;
  for (int64_t at = 0; unusual >> 63 && at < count; ++at) {
    numbers[at] = static_cast<uint32_t>(std::min<uint64_t>(position_of(indices[at], wrap), length));
    in_range &= numbers[at] < length;
  }
  return in_range;
}

// `shared` rows, `apart` rows apart, have the same indices.
template <int Width>
bool gather_bands(const GatherJob& job, int64_t rows, int64_t shared, int64_t apart, const Pool& pool) {
  using Rows = Band<Width>;
  const int64_t bands = (shared + Rows::kRows - 1) / Rows::kRows, length = job.length, picks = job.picks;
  const int64_t from_bytes = length * Width, to_bytes = picks * Width;
  const bool streaming = worth_streaming(rows * (from_bytes + to_bytes)) && picks <= kMaxColumns &&
                         streams_well(job.out, apart == 1 ? Rows::kRows * to_bytes : to_bytes);
  std::atomic<bool> all_in_range{true};
  const int64_t cost = (length + 3 * picks) * kVectorBytes, staged = streaming ? picks : 0;
  const int64_t held = length + 1 + staged + picks * sizeof(uint32_t) / kVectorBytes + 1;
  for_ranges_with_columns(pool, rows / shared * bands, cost, held, [&](Column* columns, int64_t begin, int64_t end) {
    columns[length] = {};
    auto* numbers = reinterpret_cast<uint32_t*>(columns + length + 1 + staged);
    for (int64_t item = begin, numbered = -1; item < end; ++item) {
      const int64_t band = item / apart, first = band % bands * Rows::kRows;
      const int64_t row = (band / bands * shared + first) * apart + item % apart;
      const int64_t count = std::min<int64_t>(Rows::kRows, shared - first), offset = batch_offset(job.rows, row);
      const auto renumber = [&](auto* indices) {
        return number_columns(indices + offset, picks, length, job.wrap_negative ? length : 0, numbers);
      };
      if (std::exchange(numbered, offset) != offset && !with_indices(job.indices, renumber)) {
        all_in_range.store(false, std::memory_order_relaxed);
      }
      const char* from = job.params + row * from_bytes;
      char* out = job.out + row * to_bytes;
      const RowPrefetcher this_output(address_of(out), streaming ? 0 : count, to_bytes, apart * to_bytes,
                                      Rows::steps(length));
      const RowPrefetcher next_input(address_of(from) + (apart == 1 ? count : 1) * from_bytes, count, from_bytes,
                                     apart * from_bytes, Rows::steps(picks));
      Rows(from, count, apart * from_bytes).read(columns, length, this_output);
      write_band<Width>(out, count, apart * to_bytes, picks, streaming ? columns + length + 1 : nullptr, next_input,
                        [columns, numbers](int64_t at) { return columns + numbers[at]; });
    }
  });
  return all_in_range;
}

template <int Width>
void scatter_bands(const Scatter& job, const ColumnUpdate& update, const Pool& pool) {
  using Rows = Band<Width>;
  const int64_t length = job.length, source_length = update.source_length;
  const int64_t row_bytes = length * Width, source_bytes = source_length * Width;
  const bool streaming = job.out != job.data && worth_streaming(job.outer * (2 * row_bytes + source_bytes));
  const int64_t bands = (job.outer + Rows::kRows - 1) / Rows::kRows;
  const int64_t cost = (4 * length + source_length + 2 * job.count) * kVectorBytes;
  const int64_t held = (streaming ? 2 : 1) * length + source_length;
  for_ranges_with_columns(pool, bands, cost, held, [&](Column* targets, int64_t begin, int64_t end) {
    Column* sources = targets + length;
    for (int64_t row = begin * Rows::kRows; row < end * Rows::kRows; row += Rows::kRows) {
      const int64_t rows = std::min<int64_t>(Rows::kRows, job.outer - row);
      const auto ahead = [&](const char* first, int64_t bytes, int64_t rows_on, int64_t slices) {
        return RowPrefetcher(address_of(first) + (row + rows_on) * bytes, rows, bytes, bytes, Rows::steps(slices));
      };
      Rows(job.data + row * row_bytes, rows, row_bytes)
          .read(targets, length, streaming ? RowPrefetcher() : ahead(job.out, row_bytes, 0, length));
      Rows(update.source + row * source_bytes, rows, source_bytes)
          .read(sources, source_length, ahead(update.source, source_bytes, rows, source_length));
      update.apply(targets, sources);
      write_band<Width>(job.out + row * row_bytes, rows, row_bytes, length,
                        streaming ? sources + source_length : nullptr, ahead(job.data, row_bytes, rows, length),
                        [targets](int64_t at) { return targets + at; });
    }
  });
}

}  // namespace

std::optional<bool> gather_in_bands(const GatherJob& job, int64_t rows, const Pool& pool) {
  std::optional<bool> in_range;
  // Wider slices are picked as fast from where they lie.
  with_band_width<2>(job.slice_bytes, [&](auto width) {
    using Rows = Band<width()>;
    if (std::min(job.picks, job.length) < Rows::kBlock || job.length > kMaxColumns || rows * job.picks < 512) return;
    int64_t apart = 1;
    for (size_t at = job.rows.size(); !in_range && at-- > 0; apart *= job.rows[at].size) {
      const int64_t shared = job.rows[at].index_stride == 0 ? job.rows[at].size : 1;
      // A column costs about as much to read as one slice does to pick, and twice as much to write.
      if (job.picks * std::min<int64_t>(shared, Rows::kRows) >= job.length + 2 * job.picks) {
        in_range = gather_bands<width()>(job, rows, shared, apart, pool);
      }
    }
  });
  return in_range;
}

bool scattered_in_bands(const Scatter& job, const ColumnUpdate& update, const Pool& pool) {
  bool done = false;
  with_band_width<kVectorBytes / 4>(job.inner * job.width, [&](auto width) {
    using Rows = Band<width()>;
    if (std::min(job.length, update.source_length) < Rows::kBlock || job.length + update.source_length > kMaxColumns)
      return;
    // In cycles. The narrower the slices, the more steps a transposition takes.
    const int64_t columns = (job.out == job.data ? 4 : 3) * job.length + update.source_length;
    const int64_t cost = columns * (8 + Rows::kBlock) / 10 + job.count;
    done = job.outer >= 4 && job.count * std::min<int64_t>(job.outer, Rows::kRows) * update.saving >= cost;
    if (done) scatter_bands<width()>(job, update, pool);
  });
  return done;
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
