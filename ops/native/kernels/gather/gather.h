// The kernel of GatherV2. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

// `params` is [rows, length] slices, and the output, which is not empty, [rows, picks].
struct GatherJob {
  int64_t row_bytes() const { return length * slice_bytes; }
  int64_t out_bytes() const { return rows * picks * slice_bytes; }
  int64_t wrap() const { return wrap_negative ? length : 0; }

  const char* params;
  RawIndices indices;
  std::vector<BatchAxis> batch;  // where each row finds its indices
  int64_t rows, length, picks, slice_bytes;
  bool wrap_negative;
  char* out;
  Strays& strays;
};

extern const Strategies<GatherJob> kGather;

// For other kernels: picks the same slices from each of the rows. The positions are in range, and there is one or more.
void gather_from_each_row(const char* data, int64_t rows, int64_t length, int64_t slice_bytes,
                          const std::vector<int64_t>& positions, char* out, const Pool& pool);

// `count` rows, `apart` rows apart, have the same indices.
struct SharingRows {
  int64_t count = 1, apart = 1;
};

// In gather_bands.cc.
SharingRows sharing_rows(const GatherJob& job);
bool gather_fits_bands(const GatherJob& job);
bool gather_pays_in_bands(const GatherJob& job);
void gather_in_bands(const GatherJob& job, const Pool& pool);

}  // namespace ascend::ASCEND_TARGET
