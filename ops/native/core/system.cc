#include "core/system.h"

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#include <unistd.h>
#endif

namespace ascend {

bool has_avx2() {
#if !defined(ASCEND_HAS_AVX2)
  return false;
#elif defined(_WIN32)
  constexpr DWORD kAvx2 = 40;  // PF_AVX2_INSTRUCTIONS_AVAILABLE, which older SDKs lack
  return IsProcessorFeaturePresent(kAvx2) != 0;
#else
  return __builtin_cpu_supports("avx2");
#endif
}

int64_t level_3_cache_bytes() {
#if defined(_SC_LEVEL3_CACHE_SIZE)
  return sysconf(_SC_LEVEL3_CACHE_SIZE);
#else
  return 0;
#endif
}

void keep_library_loaded() {
  static const char in_this_library = 0;
#if defined(_WIN32)
  HMODULE library = nullptr;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, &in_this_library,
                     &library);
#else
  Dl_info library;
  if (dladdr(&in_this_library, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
#endif
}

}  // namespace ascend
