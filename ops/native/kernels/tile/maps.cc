// The elementwise steps, with the bits that onnxruntime's own operators give.
#include "kernels/common/target.h"
#include "kernels/tile/rows.h"

namespace ascend::ASCEND_TARGET {

TileLoop tile_copy(int64_t width);

namespace {

using Flag = uint8_t;

// T is an element, or for arithmetic a vector of floats.
template <Operation kOperation, class T>
ASCEND_INLINE auto of_two(T a, T b) {
  if constexpr (kOperation == Operation::kAdd) return T(a + b);
  if constexpr (kOperation == Operation::kSub) return T(a - b);
  if constexpr (kOperation == Operation::kMul) return T(a * b);
  if constexpr (kOperation == Operation::kDiv) return T(a / b);
  if constexpr (kOperation == Operation::kAtLeast) return b > a ? b : a;
  if constexpr (kOperation == Operation::kAtMost) return b < a ? b : a;
  if constexpr (kOperation == Operation::kMax) return ((b > a) | (b != b)) ? b : a;
  if constexpr (kOperation == Operation::kMin) return ((b < a) | (b != b)) ? b : a;
  if constexpr (kOperation == Operation::kLeakyRelu) return a >= 0 ? a : a * b;
  if constexpr (kOperation == Operation::kAnd) return T(a & b);
  if constexpr (kOperation == Operation::kOr) return T(a | b);
  if constexpr (kOperation == Operation::kXor) return T(a ^ b);
  if constexpr (kOperation == Operation::kEqual) return Flag(a == b);
  if constexpr (kOperation == Operation::kLess) return Flag(a < b);
  if constexpr (kOperation == Operation::kLessOrEqual) return Flag(a <= b);
}

template <Operation kOperation, class T, bool kFirstMoves, bool kSecondMoves>
ASCEND_NOINLINE void pair_loop(const Block& block) {
  using Out = decltype(of_two<kOperation>(T{}, T{}));
  const auto apply = [](auto& out, auto a, auto b) ASCEND_INLINE_LAMBDA { out = of_two<kOperation>(a, b); };
  // A comparison takes 32 elements at once. Doing a few twice is quicker than doing the last ones singly.
  constexpr int64_t kAtOnce = 32;
  const int64_t rest = std::is_same_v<Out, Flag> && block.length > kAtOnce ? block.length % kAtOnce : 0;
  if (rest == 0) return for_vectors<Writes::kInOrder, Out, Side<T, kFirstMoves>, Side<T, kSecondMoves>>(block, apply);
  Block part = block;
  part.length = block.length - rest;
  pair_loop<kOperation, T, kFirstMoves, kSecondMoves>(part);
  part.length = kAtOnce;
  for (int at = 0; at < 3; ++at) part.streams[at].data += (block.length - kAtOnce) * part.streams[at].step;
  pair_loop<kOperation, T, kFirstMoves, kSecondMoves>(part);
}

template <TileLoop kLoop>
void with_inputs_swapped(const Block& block) {
  Block swapped = block;
  std::swap(swapped.streams[1], swapped.streams[2]);
  kLoop(swapped);
}

template <Operation kOperation, class T>
TileLoop ordered_pair(unsigned fixed) {
  if (fixed == 1) return pair_loop<kOperation, T, false, true>;
  return fixed == 2 ? pair_loop<kOperation, T, true, false> : pair_loop<kOperation, T, true, true>;
}

// For an operation whose operands may change places, which saves compiling one loop.
template <Operation kOperation, class T>
TileLoop any_pair(unsigned fixed) {
  if (fixed == 1) return with_inputs_swapped<pair_loop<kOperation, T, true, false>>;
  return fixed == 2 ? pair_loop<kOperation, T, true, false> : pair_loop<kOperation, T, true, true>;
}

// The remainder has the divisor's sign. No branch depends on the signs, which are often random.
template <class T, bool kRemainder>
ASCEND_INLINE T divided(T a, T b) {
  if (b == 0) reject("integer division by zero");
  if (b == -1) return kRemainder ? 0 : static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));  // may overflow
  if (!kRemainder) return a / b;
  const T rest = a % b;
  return rest + (b & -T((rest != 0) & ((rest ^ b) < 0)));
}

template <class T, bool kRemainder>
void divide_integers(const Block& given) {
  const Block block = given;
  const int64_t a_step = block.streams[1].step / int64_t{sizeof(T)},
                b_step = block.streams[2].step / int64_t{sizeof(T)};
  for (int64_t row = 0; row < block.rows; ++row) {
    T* out = row_at<T>(block.streams[0], row);
    const T *a = row_at<T>(block.streams[1], row), *b = row_at<T>(block.streams[2], row);
    for (int64_t at = 0; at < block.length; ++at) out[at] = divided<T, kRemainder>(a[at * a_step], b[at * b_step]);
  }
}

template <Operation kOperation, class T>
void single_loop(const Block& block) {
  for_elements<Writes::kInOrder, T, Side<T, true>>(block, [](T& out, T a) ASCEND_INLINE_LAMBDA {
    if constexpr (kOperation == Operation::kNeg) out = -a;
    if constexpr (kOperation == Operation::kAbs) out = std::abs(a);
    if constexpr (kOperation == Operation::kFloor) out = std::floor(a);
    if constexpr (kOperation == Operation::kCeil) out = std::ceil(a);
  });
}

// C++ does not define a float that the integer cannot hold. onnxruntime gives what the processor does.
template <class To, class From>
ASCEND_INLINE To converted(From a) {
  if constexpr (std::is_same_v<To, Flag>) {
    return a != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr From kLowest = static_cast<From>(std::numeric_limits<To>::min());
#if defined(__x86_64__) || defined(_M_X64)
    return static_cast<To>(((a > kLowest) & (a < -kLowest)) ? a : kLowest);
#else
    if (a >= -kLowest) return std::numeric_limits<To>::max();
    return a != a ? 0 : static_cast<To>(a > kLowest ? a : kLowest);
#endif
  } else {
    return static_cast<To>(a);
  }
}

template <class To, class From>
void cast_loop(const Block& block) {
  for_elements<Writes::kInOrder, To, Side<From, true>>(
      block, [](To& out, From a) ASCEND_INLINE_LAMBDA { out = converted<To>(a); });
}

template <class From>
TileLoop cast_to(Type result) {
  if (result == Type::kFloat32) return cast_loop<float, From>;
  if (result == Type::kFloat64) return cast_loop<double, From>;
  if (result == Type::kInt32) return cast_loop<int32_t, From>;
  if (result == Type::kInt64) return cast_loop<int64_t, From>;
  return result == Type::kBool ? cast_loop<Flag, From> : nullptr;
}

template <class Index>
void positions_loop(const Block& block) {
  const int64_t length = block.axis_length, count = block.length;
  for (int64_t row = 0; row < block.rows; ++row) {
    const Index* __restrict indices = row_at<Index>(block.streams[1], row);
    uint64_t* __restrict out = row_at<uint64_t>(block.streams[0], row);
    uint64_t signs = 0;  // the highest bit is set once a position lies before the start or past the last
    for (int64_t at = 0; at < count; ++at) {
      out[at] = position_of(indices[at], length);
      signs |= out[at] | (length - 1 - out[at]);
    }
    for (int64_t at = 0; signs >> 63 && at < count; ++at) {
      if (out[at] >= static_cast<uint64_t>(length)) reject_index(indices[at], -length, length);
    }
  }
}

template <class T, bool kFirstMoves, bool kSecondMoves>
void select_loop(const Block& block) {
  for_elements<Writes::kInOrder, T, Side<Flag, true>, Side<T, kFirstMoves>, Side<T, kSecondMoves>>(
      block, [](T& out, Flag flag, T a, T b) ASCEND_INLINE_LAMBDA { out = b ^ ((a ^ b) & T(T{0} - T(flag != 0))); });
}

template <class T>
TileLoop select_for(unsigned fixed) {
  if (fixed & 2) return fixed & 4 ? select_loop<T, false, false> : select_loop<T, false, true>;
  return fixed & 4 ? select_loop<T, true, false> : select_loop<T, true, true>;
}

template <class T>
TileLoop for_floats(Operation operation, unsigned fixed) {
  switch (operation) {
    case Operation::kNeg:
      return single_loop<Operation::kNeg, T>;
    case Operation::kAbs:
      return single_loop<Operation::kAbs, T>;
    case Operation::kFloor:
      return single_loop<Operation::kFloor, T>;
    case Operation::kCeil:
      return single_loop<Operation::kCeil, T>;
    case Operation::kAdd:
      return any_pair<Operation::kAdd, T>(fixed);
    case Operation::kSub:
      return ordered_pair<Operation::kSub, T>(fixed);
    case Operation::kMul:
      return any_pair<Operation::kMul, T>(fixed);
    case Operation::kDiv:
      return ordered_pair<Operation::kDiv, T>(fixed);
    case Operation::kAtLeast:
      return ordered_pair<Operation::kAtLeast, T>(fixed);
    case Operation::kAtMost:
      return ordered_pair<Operation::kAtMost, T>(fixed);
    case Operation::kMax:
      return ordered_pair<Operation::kMax, T>(fixed);
    case Operation::kMin:
      return ordered_pair<Operation::kMin, T>(fixed);
    case Operation::kLeakyRelu:
      return pair_loop<Operation::kLeakyRelu, T, true, false>;
    case Operation::kEqual:
      return any_pair<Operation::kEqual, T>(fixed);
    case Operation::kLess:
      return ordered_pair<Operation::kLess, T>(fixed);
    case Operation::kLessOrEqual:
      return ordered_pair<Operation::kLessOrEqual, T>(fixed);
    default:
      return nullptr;
  }
}

template <class Bits>
TileLoop for_bits(Operation operation, unsigned fixed) {
  switch (operation) {
    case Operation::kAnd:
      return any_pair<Operation::kAnd, Bits>(fixed);
    case Operation::kOr:
      return any_pair<Operation::kOr, Bits>(fixed);
    case Operation::kXor:
      return any_pair<Operation::kXor, Bits>(fixed);
    case Operation::kEqual:
      return any_pair<Operation::kEqual, Bits>(fixed);
    default:
      return nullptr;
  }
}

template <class T>
TileLoop for_integers(Operation operation, unsigned fixed) {
  using Wrapping = std::make_unsigned_t<T>;
  switch (operation) {
    case Operation::kPositions:
      return positions_loop<T>;
    case Operation::kAdd:
      return any_pair<Operation::kAdd, Wrapping>(fixed);
    case Operation::kSub:
      return ordered_pair<Operation::kSub, Wrapping>(fixed);
    case Operation::kMul:
      return any_pair<Operation::kMul, Wrapping>(fixed);
    case Operation::kDiv:
      return divide_integers<T, false>;
    case Operation::kMod:
      return divide_integers<T, true>;
    case Operation::kAtLeast:
    case Operation::kMax:
      return any_pair<Operation::kAtLeast, T>(fixed);
    case Operation::kAtMost:
    case Operation::kMin:
      return any_pair<Operation::kAtMost, T>(fixed);
    case Operation::kLess:
      return ordered_pair<Operation::kLess, T>(fixed);
    case Operation::kLessOrEqual:
      return ordered_pair<Operation::kLessOrEqual, T>(fixed);
    default:
      return for_bits<Wrapping>(operation, fixed);
  }
}

}  // namespace

TileLoop tile_map(Operation operation, Type type, Type result, unsigned fixed) {
  if (operation == Operation::kCopy) return tile_copy(width_of(type));
  if (operation == Operation::kSelect) {
    if (width_of(type) == 1) return select_for<uint8_t>(fixed);
    if (width_of(type) == 2) return nullptr;
    return width_of(type) == 4 ? select_for<uint32_t>(fixed) : select_for<uint64_t>(fixed);
  }
  const bool casts = operation == Operation::kCast;
  if (type == Type::kFloat32) return casts ? cast_to<float>(result) : for_floats<float>(operation, fixed);
  if (type == Type::kFloat64) return casts ? cast_to<double>(result) : for_floats<double>(operation, fixed);
  if (type == Type::kInt32) return casts ? cast_to<int32_t>(result) : for_integers<int32_t>(operation, fixed);
  if (type == Type::kInt64) return casts ? cast_to<int64_t>(result) : for_integers<int64_t>(operation, fixed);
  if (type == Type::kBool) return casts ? cast_to<Flag>(result) : for_bits<Flag>(operation, fixed);
  return nullptr;
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
