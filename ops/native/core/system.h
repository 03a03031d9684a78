// What differs between operating systems.
#pragma once

#include <cstdint>

namespace ascend {

bool has_avx2();

// 0 where it is not known.
int64_t level_3_cache_bytes();

// Sessions outlive the options that loaded the library, so it must never unload.
void keep_library_loaded();

}  // namespace ascend
