#include "core/system.h"

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <dlfcn.h>
#include <unistd.h>
#if defined(ASCEND_HAS_AVX2)
#include <cpuid.h>
#endif
#endif

namespace ascend {

bool has_avx2() {
#if !defined(ASCEND_HAS_AVX2)
  return false;
#elif defined(_WIN32)
  constexpr DWORD kAvx2 = 40;  // PF_AVX2_INSTRUCTIONS_AVAILABLE, which older SDKs lack
  return IsProcessorFeaturePresent(kAvx2) != 0;
#else
  // Zig's runtime cannot link __builtin_cpu_supports into a shared library.
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE)) return false;
  __asm__("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  const bool system_saves_the_registers = (eax & 0b110) == 0b110;
  return system_saves_the_registers && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_AVX2);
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
