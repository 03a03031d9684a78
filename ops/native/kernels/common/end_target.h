// Closes what target.h opened.
#if defined(ASCEND_TARGET_avx2)
#if defined(__clang__)
#pragma clang attribute pop
#elif defined(__GNUC__)
#pragma GCC pop_options
#endif
#endif
