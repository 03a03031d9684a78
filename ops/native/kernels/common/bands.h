// For slices of a few bytes, where many rows share their indices. Include after target.h.
//
// A band of rows is transposed into columns of one vector each, so that one index moves a slice of every row.
#pragma once

namespace ascend::ASCEND_TARGET {

struct alignas(kVectorBytes) Column {
  ASCEND_INLINE void assign(const Column& other) {
    if constexpr (kVectorBytes == kChunk) return store(bytes, load(other.bytes));
    *this = other;
  }

  char bytes[kVectorBytes];
};

constexpr int64_t kMaxColumns = tuning::kBandBytes / kVectorBytes;

// How many rows a band has, and how many slices each must have at least.
constexpr int64_t band_rows(int64_t slice_bytes) { return kVectorBytes / slice_bytes; }
constexpr int64_t band_block(int64_t slice_bytes) { return 16 / slice_bytes; }

// Whether slices of this size can form bands, given the widest that the caller has a loop for.
constexpr bool has_bands(int64_t slice_bytes, int64_t widest) {
  return slice_bytes <= widest && (slice_bytes & (slice_bytes - 1)) == 0;
}

// As for_ranges, for a body(columns, begin, end) that needs this many columns.
void for_ranges_with_columns(const Pool& pool, int64_t count, int64_t cost, int64_t columns,
                             const std::function<void(Column*, int64_t, int64_t)>& body);

// A scatter whose source has `source_length` slices in each row.
bool scatter_fits_bands(const Scatter& job, int64_t source_length);
// `saving` is about the cycles that an update of one row costs without bands.
bool scatter_pays_in_bands(const Scatter& job, int64_t source_length, int64_t saving);
void scatter_in_bands(const Scatter& job, const char* source, int64_t source_length, const Pool& pool,
                      const std::function<void(Column* targets, const Column* sources)>& update);

}  // namespace ascend::ASCEND_TARGET
