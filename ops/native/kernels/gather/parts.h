// What the files of the gather share, and lend to other kernels. Include after target.h.
#pragma once

namespace ascend::ASCEND_TARGET {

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
