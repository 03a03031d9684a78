// The reductions, element by element, exactly as onnxruntime computes them. Include after target.h.
#pragma once

#if defined(ASCEND_TARGET_avx2) && !defined(ASCEND_GNU)
#include "kernels/common/floats.h"
#endif

namespace ascend::ASCEND_TARGET {

struct Half {
  uint16_t bits;
};

inline float to_float(Half half) {
  const uint32_t magnitude = half.bits & 0x7fffu, shifted = magnitude << 13;
  float value;
  if (magnitude < 0x400) {
    value = static_cast<float>(magnitude) * 0x1p-24f;
  } else {
    const uint32_t bits = magnitude >= 0x7c00 ? shifted | 0x7f800000u : shifted + (112u << 23);
    std::memcpy(&value, &bits, sizeof value);
  }
  return half.bits & 0x8000 ? -value : value;
}

// Rounds to nearest, ties to even.
inline Half to_half(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  const uint32_t sign = bits >> 16 & 0x8000u, magnitude = bits & 0x7fffffffu;
  uint32_t rounded;
  if (magnitude > 0x7f800000u) {
    rounded = 0x7e00;
  } else if (magnitude >= 0x47800000u) {
    rounded = 0x7c00;
  } else if (magnitude >= 0x38800000u) {
    rounded = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  } else {
    // Subnormal: next to 0.5, a float's last place is worth 2^-24, so the addition does the rounding.
    const float sum = (sign ? -value : value) + 0.5f;
    std::memcpy(&rounded, &sum, sizeof rounded);
    rounded -= 0x3f000000u;
  }
  return {static_cast<uint16_t>(sign | rounded)};
}

// `Bytes` bytes of T as one value of the compiler's; a single T where it has no such type.
template <class T, int Bytes>
struct VectorOf {
#if defined(ASCEND_GNU)
  typedef T type __attribute__((vector_size(Bytes)));
#else
  using type = T;
#endif
};
template <int Bytes>
struct VectorOf<Half, Bytes> {
  using type = Half;
};
#if defined(ASCEND_TARGET_avx2) && !defined(ASCEND_GNU)
template <>
struct VectorOf<float, kVectorBytes> {
  using type = Floats;
};
#endif
template <class T, int Bytes>
using Vector = typename VectorOf<T, Bytes>::type;

// `?:`, lane by lane. No class can overload that operator.
#if defined(ASCEND_GNU)
#define ASCEND_CHOOSE(condition, yes, no) ((condition) ? (yes) : (no))
#else
#define ASCEND_CHOOSE choose
template <class T>
ASCEND_INLINE T choose(bool condition, T yes, T no) {
  return condition ? yes : no;
}
#endif

// `to_float` for a float or a vector of them.
template <class Lanes>
ASCEND_INLINE void widen(Lanes& lanes, const Half* from) {
  if constexpr (std::is_same_v<Lanes, float>) {
    lanes = to_float(*from);
  } else {
#if defined(ASCEND_GNU)
    using Bits = Vector<int32_t, sizeof lanes>;
    Vector<uint16_t, sizeof lanes / 2> halves;
    std::memcpy(&halves, from, sizeof halves);
    const Bits bits = __builtin_convertvector(halves, Bits), magnitude = bits & 0x7fff, shifted = magnitude << 13;
    const Bits small = (Bits)(__builtin_convertvector(magnitude, Lanes) * 0x1p-24f);
    const Bits large = magnitude >= 0x7c00 ? shifted | 0x7f800000 : shifted + (112 << 23);
    lanes = (Lanes)((magnitude < 0x400 ? small : large) | ((bits > 0x7fff) & INT32_MIN));
#else
    float each[sizeof lanes / sizeof(float)];
    std::transform(from, from + std::size(each), each, to_float);
    load_lanes(lanes, each);
#endif
  }
}

template <class Lanes, class T>
ASCEND_INLINE void spread(Lanes& lanes, T value) {
  if constexpr (std::is_same_v<Lanes, T>) {
    lanes = value;
  } else {
    lanes = value - Lanes{};  // unlike adding zero, this keeps -0.0
  }
}

// Integers wrap, so they are combined as unsigned; single ones at least as wide as int, to avoid promotion.
template <class T, class Lanes>
ASCEND_INLINE auto wrapping(const Lanes& value) {
  if constexpr (!std::is_integral_v<T>) {
    return value;
  } else if constexpr (std::is_same_v<Lanes, T>) {
    return static_cast<std::common_type_t<std::make_unsigned_t<T>, unsigned>>(value);
  } else {
    return (Vector<std::make_unsigned_t<T>, sizeof(Lanes)>)value;
  }
}

template <class Lanes>
ASCEND_INLINE auto ordered(const Lanes& value) {
  if constexpr (std::is_same_v<Lanes, Half>) {
    return to_float(value);
  } else {
    return value;
  }
}

// Each reduction updates `old`, which is a T or a vector of them.
struct Add {
  template <class T, class Lanes>
  static ASCEND_INLINE void apply(Lanes& old, const Lanes& update) {
    old = (Lanes)(wrapping<T>(old) + wrapping<T>(update));
  }
};

struct Mul {
  template <class T, class Lanes>
  static ASCEND_INLINE void apply(Lanes& old, const Lanes& update) {
    if constexpr (std::is_same_v<T, Half>) {
      old = to_half(to_float(old) * to_float(update));
    } else {
      old = (Lanes)(wrapping<T>(old) * wrapping<T>(update));
    }
  }
};

struct Max {
  template <class T, class Lanes>
  static ASCEND_INLINE void apply(Lanes& old, const Lanes& update) {
    old = ASCEND_CHOOSE(ordered(old) > ordered(update), old, update);
  }
};

struct Min {
  template <class T, class Lanes>
  static ASCEND_INLINE void apply(Lanes& old, const Lanes& update) {
    old = ASCEND_CHOOSE(ordered(old) < ordered(update), old, update);
  }
};

}  // namespace ascend::ASCEND_TARGET
