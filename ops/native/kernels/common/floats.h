// Eight floats with the operators of a GNU vector, for compilers that have only intrinsics. Part of arithmetic.h.
#pragma once

namespace ascend::ASCEND_TARGET {

struct Floats {
  Floats() = default;
  ASCEND_INLINE Floats(__m256 all) : lanes(all) {}
  ASCEND_INLINE Floats(float each) : lanes(_mm256_set1_ps(each)) {}

  __m256 lanes;
};

ASCEND_INLINE Floats operator-(Floats a) { return _mm256_xor_ps(a.lanes, _mm256_set1_ps(-0.0f)); }
ASCEND_INLINE Floats operator+(Floats a, Floats b) { return _mm256_add_ps(a.lanes, b.lanes); }
ASCEND_INLINE Floats operator-(Floats a, Floats b) { return _mm256_sub_ps(a.lanes, b.lanes); }
ASCEND_INLINE Floats operator*(Floats a, Floats b) { return _mm256_mul_ps(a.lanes, b.lanes); }
ASCEND_INLINE Floats operator/(Floats a, Floats b) { return _mm256_div_ps(a.lanes, b.lanes); }
ASCEND_INLINE void operator+=(Floats& a, Floats b) { a = a + b; }
ASCEND_INLINE void operator*=(Floats& a, Floats b) { a = a * b; }
ASCEND_INLINE void operator/=(Floats& a, Floats b) { a = a / b; }

// A comparison gives a mask, which is false for NaN.
ASCEND_INLINE Floats operator<(Floats a, Floats b) { return _mm256_cmp_ps(a.lanes, b.lanes, _CMP_LT_OQ); }
ASCEND_INLINE Floats operator<=(Floats a, Floats b) { return _mm256_cmp_ps(a.lanes, b.lanes, _CMP_LE_OQ); }
ASCEND_INLINE Floats operator>(Floats a, Floats b) { return b < a; }
ASCEND_INLINE Floats operator>=(Floats a, Floats b) { return b <= a; }

ASCEND_INLINE Floats choose(Floats mask, Floats yes, Floats no) {
  return _mm256_blendv_ps(no.lanes, yes.lanes, mask.lanes);
}

}  // namespace ascend::ASCEND_TARGET
