// Seeded, well-formed cases for every operator.
#pragma once

#include "scalar_operators.h"

namespace ascend::test {

// A tensor's shape, its indexed axis, and the number of indices.
struct Geometry {
  Shape shape;
  int64_t dim, count;
};

void seed_cases(uint64_t seed);
Geometry random_geometry();

// With `strays`, some indices, flags, steps or counts are out of range.
Case random_case(const Operator& op, Type type, const Geometry& geometry, bool strays);

}  // namespace ascend::test
