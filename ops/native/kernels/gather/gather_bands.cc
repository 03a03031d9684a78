// GatherV2 on slices of one or two bytes, where many rows share their indices.
#include "kernels/common/target.h"
#include "kernels/common/transpose.h"
#include "kernels/gather/parts.h"

namespace ascend::ASCEND_TARGET {
namespace {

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

template <int Width>
void gather_bands(const GatherJob& job, const Pool& pool) {
  using Rows = Band<Width>;
  const SharingRows sharing = sharing_rows(job);
  const int64_t shared = sharing.count, apart = sharing.apart, bands = (shared + Rows::kRows - 1) / Rows::kRows;
  const int64_t length = job.length, picks = job.picks, from_bytes = length * Width, to_bytes = picks * Width;
  const int64_t cost = (length + 3 * picks) * kVectorBytes;
  // A column for each slice, one of zeros, and then the numbers of those that are picked.
  const int64_t held = length + 1 + picks * sizeof(uint32_t) / kVectorBytes + 1;
  for_ranges_with_columns(
      pool, job.rows / shared * bands, cost, held, [&](Column* columns, int64_t begin, int64_t end) {
        columns[length] = {};
        auto* numbers = reinterpret_cast<uint32_t*>(columns + length + 1);
        for (int64_t item = begin, numbered = -1; item < end; ++item) {
          const int64_t band = item / apart, first = band % bands * Rows::kRows;
          const int64_t row = (band / bands * shared + first) * apart + item % apart;
          const int64_t count = std::min<int64_t>(Rows::kRows, shared - first), offset = batch_offset(job.batch, row);
          const auto renumber = [&](auto* indices) {
            return number_columns(indices + offset, picks, length, job.wrap(), numbers);
          };
          if (std::exchange(numbered, offset) != offset) job.strays.note(with_indices(job.indices, renumber));
          const char* from = job.params + row * from_bytes;
          char* out = job.out + row * to_bytes;
          const RowPrefetcher this_output(address_of(out), count, to_bytes, apart * to_bytes, Rows::steps(length));
          const RowPrefetcher next_input(address_of(from) + (apart == 1 ? count : 1) * from_bytes, count, from_bytes,
                                         apart * from_bytes, Rows::steps(picks));
          Rows(from, count, apart * from_bytes).read(columns, length, this_output);
          Rows(out, count, apart * to_bytes).write(picks, next_input, [=](int64_t at) {
            return columns + numbers[at];
          });
        }
      });
}

}  // namespace

// Those that fill a band best; of equals, the closest together.
SharingRows sharing_rows(const GatherJob& job) {
  SharingRows best;
  int64_t apart = 1;
  for (auto axis = job.batch.rbegin(); axis != job.batch.rend(); apart *= axis->size, ++axis) {
    if (axis->stride == 0 && std::min(axis->size, band_rows(job.slice_bytes)) > best.count) best = {axis->size, apart};
  }
  return best;
}

bool gather_fits_bands(const GatherJob& job) {
  return has_bands(job.slice_bytes, tuning::kBandedGatherSlice) && job.length <= kMaxColumns &&
         std::min(job.picks, job.length) >= band_block(job.slice_bytes);
}

bool gather_pays_in_bands(const GatherJob& job) {
  // A column costs about as much to read as one slice does to pick, and twice as much to write.
  const int64_t rows = std::min(sharing_rows(job).count, band_rows(job.slice_bytes));
  return job.rows * job.picks >= tuning::kBandedGatherPicks && job.picks * rows >= job.length + 2 * job.picks;
}

void gather_in_bands(const GatherJob& job, const Pool& pool) {
  with_fixed_size(job.slice_bytes, [&](auto width) {
    if constexpr (width() > 0 && width() <= tuning::kBandedGatherSlice) gather_bands<width()>(job, pool);
  });
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
