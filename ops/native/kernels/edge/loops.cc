// The arithmetic of edge programs, with the bits that onnxruntime's own operators give.
#include "kernels/common/target.h"
#include "kernels/common/arithmetic.h"
#include "kernels/edge/loops.h"

namespace ascend::ASCEND_TARGET {
namespace {

using Wide = Vector<float, kVectorBytes>;
constexpr int64_t kWide = sizeof(Wide) / sizeof(float);

// Updates `value`, a float or a vector of them.
template <Action kAction, class Lanes>
ASCEND_INLINE void act(Lanes& value, [[maybe_unused]] const Lanes& other, [[maybe_unused]] float slope) {
  if constexpr (kAction == Action::kNeg) value = -value;
  if constexpr (kAction == Action::kAbs) value = ASCEND_CHOOSE(value <= 0.0f, 0.0f - value, value);
  if constexpr (kAction == Action::kRelu) value = ASCEND_CHOOSE(value < 0.0f, Lanes{}, value);
  if constexpr (kAction == Action::kLeakyRelu) value = ASCEND_CHOOSE(value >= 0.0f, value, value * slope);
  if constexpr (kAction == Action::kAdd) value = value + other;
  if constexpr (kAction == Action::kSub) value = value - other;
  if constexpr (kAction == Action::kMul) value = value * other;
  if constexpr (kAction == Action::kDiv) value = value / other;
  if constexpr (kAction == Action::kMax) Max::apply<float>(value, other);
  if constexpr (kAction == Action::kMin) Min::apply<float>(value, other);
}

// One side of a run. Unless it moves, its first element serves the whole run.
template <bool kMoves>
struct Side {
  ASCEND_INLINE explicit Side(const float* start) : elements(start), first(kMoves ? 0 : *start) {}

  template <class Lanes>
  ASCEND_INLINE void read(Lanes& lanes, int64_t at) const {
    kMoves ? load_lanes(lanes, elements + at) : spread(lanes, first);
  }

  const float* elements;
  float first;
};

template <Action kAction, bool kLeftMoves, bool kRightMoves>
void each_element(const Loop& loop, const BlockRows rows) {
  const int64_t length = loop.length;
  const float slope = loop.slope;
  for (const Loop::Run run : loop.runs) {
    for (int64_t edge = 0; edge < rows.count; ++edge) {
      float* out = rows.out[edge] + run.out;
      const Side<kLeftMoves> left(rows.left[edge] + run.left);
      const Side<kRightMoves> right(rows.right[edge] + run.right);
      const auto take = [&](auto value, int64_t at) ASCEND_INLINE_LAMBDA {
        auto other = value;
        left.read(value, at);
        if constexpr (kAction >= Action::kAdd) right.read(other, at);
        act<kAction>(value, other, slope);
        store_lanes(out + at, value);
      };
      int64_t at = 0;
      for (; at + 4 * kWide <= length; at += 4 * kWide) {
#pragma GCC unroll 4
        for (int64_t step = 0; step < 4 * kWide; step += kWide) take(Wide{}, at + step);
      }
      if (at == length) continue;
      for (; at + kWide <= length; at += kWide) take(Wide{}, at);
      for (; at < length; ++at) take(0.0f, at);
    }
  }
}

// The order is fixed: eight running sums, which are then halved three times, and then the terms that are left.
void each_sum(const Loop& loop, const BlockRows rows) {
  constexpr int64_t kSums = 8;
  const int64_t length = loop.length;
  for (const Loop::Run run : loop.runs) {
    for (int64_t edge = 0; edge < rows.count; ++edge) {
      const float* terms = rows.left[edge] + run.left;
      Wide held[kSums / kWide] = {};
      int64_t at = 0;
      for (; at + kSums <= length; at += kSums) {
        for (int64_t part = 0; part < kSums / kWide; ++part) {
          Wide more;
          load_lanes(more, terms + at + part * kWide);
          held[part] += more;
        }
      }
      float sums[kSums];
      std::memcpy(sums, held, sizeof sums);
      float total = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
      for (; at < length; ++at) total += terms[at];
      rows.out[edge][run.out] = total;
    }
  }
}

using Runner = void (*)(const Loop&, BlockRows);

template <Action kAction>
Runner runner_for(bool left_moves, [[maybe_unused]] bool right_moves) {
  if constexpr (kAction >= Action::kAdd) {
    if (!right_moves) return left_moves ? each_element<kAction, true, false> : each_element<kAction, false, false>;
  }
  return left_moves ? each_element<kAction, true, true> : each_element<kAction, false, true>;
}

Runner runner_for(Action action, bool left_moves, bool right_moves) {
  if (action == Action::kCopy) return runner_for<Action::kCopy>(left_moves, right_moves);
  if (action == Action::kNeg) return runner_for<Action::kNeg>(left_moves, right_moves);
  if (action == Action::kAbs) return runner_for<Action::kAbs>(left_moves, right_moves);
  if (action == Action::kRelu) return runner_for<Action::kRelu>(left_moves, right_moves);
  if (action == Action::kLeakyRelu) return runner_for<Action::kLeakyRelu>(left_moves, right_moves);
  if (action == Action::kAdd) return runner_for<Action::kAdd>(left_moves, right_moves);
  if (action == Action::kSub) return runner_for<Action::kSub>(left_moves, right_moves);
  if (action == Action::kMul) return runner_for<Action::kMul>(left_moves, right_moves);
  if (action == Action::kDiv) return runner_for<Action::kDiv>(left_moves, right_moves);
  if (action == Action::kMax) return runner_for<Action::kMax>(left_moves, right_moves);
  if (action == Action::kMin) return runner_for<Action::kMin>(left_moves, right_moves);
  return each_sum;
}

}  // namespace

Loop::Loop(const Pass& pass) : slope(pass.slope) {
  const Shape& sizes = pass.out.sizes;
  bool left_moves = true, right_moves = true;
  size_t outer = sizes.size();
  if (pass.action == Action::kSum) length = pass.left.sizes.back();
  // A run takes in the last axes for as long as each side goes on as it began.
  for (; pass.action != Action::kSum && outer > 0; length *= sizes[--outer]) {
    const size_t axis = outer - 1;
    if (sizes[axis] == 1) continue;
    const int64_t left = pass.left.strides[axis], right = pass.right.strides[axis];
    if (length == 1) left_moves = left != 0, right_moves = right != 0;
    if (pass.out.strides[axis] != length || left != length * left_moves || right != length * right_moves) break;
  }
  run = runner_for(pass.action, left_moves, right_moves);
  runs.assign(product(sizes, 0, outer), {pass.out.offset, pass.left.offset, pass.right.offset});
  for (size_t number = 0; number < runs.size(); ++number) {
    int64_t rest = static_cast<int64_t>(number);
    for (size_t axis = outer; axis-- > 0; rest /= sizes[axis]) {
      const int64_t position = rest % sizes[axis];
      runs[number].out += position * pass.out.strides[axis];
      runs[number].left += position * pass.left.strides[axis];
      runs[number].right += position * pass.right.strides[axis];
    }
  }
}

}  // namespace ascend::ASCEND_TARGET

#include "kernels/common/end_target.h"
