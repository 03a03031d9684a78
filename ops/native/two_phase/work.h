// The operators on views. Each writes nothing if it throws.
#pragma once

#include "two_phase/view.h"

namespace ascend {

// A scalar's element, in the machine's byte order, in the word's first bytes.
uint64_t element_of(const View& view);

// A scalar counts as one slice.
int64_t fill_axis(int64_t dim, const View& data);

// The int32 or int64 index, checked and counted from the start.
std::vector<int64_t> fill_positions(const Tensor& index, const View& data, int64_t axis);

// `indices` and `out` are dense.
void one_hot(const View& indices, uint64_t on, uint64_t off, int64_t axis, const View& out);

// `data` and `out` are dense.
void fill_copy(const View& data, int64_t dim, const Tensor& index, uint64_t value, const View& out);

// In any layout. Touches only the elements that it fills.
void fill_in_place(const View& data, int64_t dim, const Tensor& index, uint64_t value);

}  // namespace ascend
