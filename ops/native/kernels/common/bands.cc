#include "kernels/common/target.h"
#include "kernels/common/transpose.h"

namespace ascend::ASCEND_TARGET {
namespace {

constexpr int kWidestScatterSlice = kVectorBytes / 4;

template <int Width>
void scatter_bands(const Scatter& job, const char* source, int64_t source_length, const Pool& pool,
                   const std::function<void(Column*, const Column*)>& update) {
  using Rows = Band<Width>;
  const int64_t length = job.length, row_bytes = length * Width, source_bytes = source_length * Width;
  const int64_t bands = (job.outer + Rows::kRows - 1) / Rows::kRows;
  const int64_t cost = (4 * length + source_length + 2 * job.count) * kVectorBytes;
  for_ranges_with_columns(pool, bands, cost, length + source_length, [&](Column* targets, int64_t begin, int64_t end) {
    Column* sources = targets + length;
    for (int64_t row = begin * Rows::kRows; row < end * Rows::kRows; row += Rows::kRows) {
      const int64_t rows = std::min<int64_t>(Rows::kRows, job.outer - row);
      const auto ahead = [&](const char* first, int64_t bytes, int64_t rows_on, int64_t slices) {
        return RowPrefetcher(address_of(first) + (row + rows_on) * bytes, rows, bytes, bytes, Rows::steps(slices));
      };
      Rows(job.data + row * row_bytes, rows, row_bytes).read(targets, length, ahead(job.out, row_bytes, 0, length));
      Rows(source + row * source_bytes, rows, source_bytes)
          .read(sources, source_length, ahead(source, source_bytes, rows, source_length));
      update(targets, sources);
      Rows(job.out + row * row_bytes, rows, row_bytes)
          .write(length, ahead(job.data, row_bytes, rows, length), [targets](int64_t at) { return targets + at; });
    }
  });
}

}  // namespace

// Tasks must not throw, so one set of columns is made beforehand. A task that finds it taken, and gets no other, waits.
void for_ranges_with_columns(const Pool& pool, int64_t count, int64_t cost, int64_t columns,
                             const std::function<void(Column*, int64_t, int64_t)>& body) {
  const std::unique_ptr<Column[]> reserve(new Column[columns]);
  std::mutex reserve_lock;
  for_ranges(pool, count, cost, [&](int64_t begin, int64_t end) {
    std::unique_lock<std::mutex> held(reserve_lock, std::try_to_lock);
    const std::unique_ptr<Column[]> own(held ? nullptr : new (std::nothrow) Column[columns]);
    if (!held && !own) held.lock();
    body(own ? own.get() : reserve.get(), begin, end);
  });
}

bool scatter_fits_bands(const Scatter& job, int64_t source_length) {
  return has_bands(job.slice_bytes(), kWidestScatterSlice) && job.length + source_length <= kMaxColumns &&
         std::min(job.length, source_length) >= band_block(job.slice_bytes());
}

bool scatter_pays_in_bands(const Scatter& job, int64_t source_length, int64_t saving) {
  // In cycles. The narrower the slices, the more steps a transposition takes.
  const int64_t columns = (job.in_place() ? 4 : 3) * job.length + source_length;
  const int64_t cost = columns * (8 + band_block(job.slice_bytes())) / 10 + job.count;
  const int64_t rows = std::min(job.outer, band_rows(job.slice_bytes()));
  return job.outer >= tuning::kBandedScatterRows && job.count * rows * saving >= cost;
}

void scatter_in_bands(const Scatter& job, const char* source, int64_t source_length, const Pool& pool,
                      const std::function<void(Column*, const Column*)>& update) {
  with_fixed_size(job.slice_bytes(), [&](auto width) {
    if constexpr (width() > 0 && width() <= kWidestScatterSlice) {
      scatter_bands<width()>(job, source, source_length, pool, update);
    }
  });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
