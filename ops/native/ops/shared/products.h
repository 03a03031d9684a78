// The products of IndexMatMul. The host's MatMul computes them; this only decides what it gets in each call.
#pragma once

#include "core/operator.h"

namespace ascend {

// For each matrix of the output, in order, one of `weights` times one of `x`.
struct Products {
  const HostKernel& kernel;  // MatMul, or FusedMatMul if it is to transpose the weights
  const Tensor& weights;     // of rank 3, as they are stored
  const char* x;
  char* out;
  bool on_left, transposed;
  int64_t rows, depth, columns;  // each product is [rows, depth] times [depth, columns]

  int64_t weight_bytes() const { return product(weights.shape, 1) * weights.width(); }
  int64_t x_bytes() const { return depth * (on_left ? columns : rows) * weights.width(); }
  int64_t out_bytes() const { return rows * columns * weights.width(); }
};

// The products that use one matrix of the weights lie together, so that it is read from memory once.
struct ProductOrder {
  struct Entry {
    int64_t matrix, x, out;  // the numbers of the three matrices
  };

  // `matrices` has the weights' number for each index. The two shapes are the batch axes, and broadcast to `batch`.
  ProductOrder(const int64_t* matrices, int64_t matrix_count, const Shape& index_shape, const Shape& x_shape,
               const Shape& batch);

  std::vector<Entry> entries;
};

// Whether taking the products apart gives the bits of one MatMul over all of them, on any number of threads.
// `share_x`: they all have the same matrix of x.
bool keeps_bits_apart(const Products& products, bool share_x);

// Whether that is quicker than copying a matrix for each of `indices`, for `count` products.
bool pays_apart(const Products& products, int64_t indices, int64_t count);

// The same product for each entry as the original computes.
void multiply_apart(const Products& products, const ProductOrder& order, Call& call);

// One product for each matrix of the weights, which adds in another order. `products.kernel` must be MatMul.
void multiply_joined(const Products& products, const ProductOrder& order, Call& call);

}  // namespace ascend
