// What the strategies and the loops of the reductions share. Include after target.h.
// An update is an edge from a slice of the source to a slice of the output.
#pragma once

#include "kernels/common/arithmetic.h"

namespace ascend::ASCEND_TARGET {

// `count` edges; they may be read up to `readable`, to prefetch. Null stands for `first`, `first + 1` and so on.
struct EdgeBatch {
  const int64_t *targets, *sources, *numbers;
  int64_t first, count, readable;

  ASCEND_INLINE int64_t source(int64_t at) const { return sources ? sources[at] : first + at; }
  ASCEND_INLINE int64_t number(int64_t at) const { return numbers ? numbers[at] : first + at; }
};

// One row's memory, whose slices have `inner` elements.
struct Window {
  char* slices;
  const char *source, *weights;
  int64_t inner;
  bool cached;  // needs no prefetching
};

inline Window window_of(const ReduceJob& job, int64_t row) {
  const int64_t source_bytes = job.source_length * job.slice_bytes();
  const char* weights = job.weights.data;
  if (weights) weights += batch_offset(job.weights.outer, row) * job.width;
  return {job.out + row * job.row_bytes(), job.source + row * source_bytes, weights, job.inner,
          job.row_bytes() + source_bytes <= tuning::kCached / 2};
}

enum class Weighting { kNone, kShared, kPerElement };

// Multiplies `update`, a T or a vector of them, by one weight or by as many.
template <Weighting kWeighting, class Lanes, class T>
ASCEND_INLINE void weigh(Lanes& update, const T* weight) {
  Lanes factor;
  if constexpr (kWeighting == Weighting::kShared) spread(factor, *weight);
  if constexpr (kWeighting == Weighting::kPerElement) std::memcpy(&factor, weight, sizeof factor);
  Mul::apply<T>(update, factor);
}

// Add, Mul, Max or Min, as the loops use it.
template <class Op>
struct Plain {
  explicit Plain(const ReduceJob&) {}

  template <class T, class Lanes>
  ASCEND_INLINE void apply(Lanes& old, const Lanes& update) const {
    Op::template apply<T>(old, update);
  }
};

// Max and Min of signed and unsigned integers, all by the loop for a signed Max. Flipping the sign bit orders unsigned
// integers as signed ones, and flipping every bit reverses the order.
struct IntegerExtreme {
  explicit IntegerExtreme(const ReduceJob& job) {
    const Type type = job.type;
    if (type == Type::kUint8 || type == Type::kUint16 || type == Type::kUint32 || type == Type::kUint64) {
      flip = uint64_t{1} << (8 * job.width - 1);
    }
    if (job.reduction == Reduction::kMin) flip = ~flip;
  }

  template <class T, class Lanes>
  ASCEND_INLINE void apply(Lanes& old, const Lanes& update) const {
    const auto bits = static_cast<T>(flip);
    Lanes larger = old ^ bits;
    Max::apply<T, Lanes>(larger, update ^ bits);
    old = larger ^ bits;
  }

  uint64_t flip = 0;
};

template <template <class, class, Weighting> class Loop, class T, class Op>
auto loop_for_weights(const Weights& weights) {
  if (!weights.data) return Loop<T, Op, Weighting::kNone>::get();
  return weights.per_element ? Loop<T, Op, Weighting::kPerElement>::get() : Loop<T, Op, Weighting::kShared>::get();
}

// Integers go by their width alone.
template <template <class, class, Weighting> class Loop, class Op, class IntegerOp = Op>
auto loop_for_type(const ReduceJob& job) {
  if (job.type == Type::kFloat32) return loop_for_weights<Loop, float, Op>(job.weights);
  if (job.type == Type::kFloat64) return loop_for_weights<Loop, double, Op>(job.weights);
  if constexpr (std::is_same_v<IntegerOp, IntegerExtreme>) {
    if (job.type == Type::kFloat16) return loop_for_weights<Loop, Half, Op>(job.weights);
  }
  return with_lane(job.width, [&](auto lane) {
    return loop_for_weights<Loop, std::make_signed_t<decltype(lane)>, IntegerOp>(job.weights);
  });
}

// Loop<T, Op, weighting>::get() for the job's type, reduction and weights.
template <template <class, class, Weighting> class Loop>
auto loop_for(const ReduceJob& job) {
  if (job.reduction == Reduction::kAdd) return loop_for_type<Loop, Plain<Add>>(job);
  if (job.reduction == Reduction::kMul) return loop_for_type<Loop, Plain<Mul>>(job);
  if (job.reduction == Reduction::kMax) return loop_for_type<Loop, Plain<Max>, IntegerExtreme>(job);
  return loop_for_type<Loop, Plain<Min>, IntegerExtreme>(job);
}

// Applies edges in their order, each to the memory of its target. In loops.cc.
using Apply = void (*)(const ReduceJob&, EdgeBatch, Window);
Apply inner_loop(const ReduceJob& job);

// In by_target.cc.
bool fits_by_target(const ReduceJob& job);
void reduce_by_target(const ReduceJob& job, const Pool& pool);

}  // namespace ascend::ASCEND_TARGET
