#include "core/strided_array.h"
#include "ops/shared/indices.h"
#include "ops/shared/products.h"

namespace ascend {
namespace {

constexpr size_t kFoldedInput = 3;

struct Multiplier : Prepared {
  std::unique_ptr<HostKernel> kernel;
  // The kernel also transposes and scales, as the one does that onnxruntime's optimiser makes of the three nodes.
  bool is_fused = false;
};

std::unique_ptr<Prepared> prepare_product(const Attributes& attributes, const Host& host, Type type) {
  const bool on_left = attributes.get("on_left"), transposed = attributes.get("transposed_rank") != 0;
  const float scale = attributes.get<float>("scale");
  auto multiplier = std::make_unique<Multiplier>();
  multiplier->is_fused = (transposed || scale != 1) && type == Type::kFloat32 && !attributes.get("reorder") &&
                         !host.is_computed(kFoldedInput);
  const HostOperator fused = {
      "FusedMatMul",
      1,
      type,
      2,
      {{"transA", int64_t{transposed && on_left}}, {"transB", int64_t{transposed && !on_left}}, {"alpha", scale}},
      "com.microsoft"};
  multiplier->kernel = host.borrow(multiplier->is_fused ? fused : HostOperator{"MatMul", 13, type, 2});
  return multiplier;
}

Shape followed_by(Shape shape, std::initializer_list<int64_t> more) {
  shape.insert(shape.end(), more);
  return shape;
}

// The sizes of `MatMul(Gather(weights, indices), x)`, or of the same with the operands swapped.
struct ProductShape {
  ProductShape(const Tensor& weights, const Tensor& indices, const Tensor& x, bool on_left, bool transposed) {
    if (weights.rank() != 3) reject("weights must have rank 3, but have shape " + to_text(weights.shape));
    if (x.rank() == 0) reject("x must have an axis");
    const int64_t height = weights.shape[1 + transposed], width = weights.shape[2 - transposed];
    const bool is_vector = x.rank() == 1;
    // A vector counts as one column on the right, and as one row on the left.
    Shape sizes = x.shape;
    if (is_vector) sizes.insert(sizes.begin() + on_left, 1);
    const int64_t x_height = sizes[sizes.size() - 2], x_width = sizes.back();
    rows = on_left ? height : x_height;
    depth = on_left ? width : height;
    columns = on_left ? x_width : width;
    if (depth != (on_left ? x_height : x_width)) {
      reject("x of shape " + to_text(x.shape) + " does not fit matrices of shape " + to_text(Shape{height, width}));
    }
    x_batch.assign(sizes.begin(), sizes.end() - 2);
    batch = broadcast_shape(indices.shape, x_batch);
    result = is_vector ? followed_by(batch, {on_left ? rows : columns}) : followed_by(batch, {rows, columns});
  }

  int64_t rows, depth, columns;
  Shape x_batch, batch, result;
};

// What the standard nodes would hand to MatMul. A single matrix needs no copy.
Tensor gathered(Call& call, const int64_t* matrices, bool transposes) {
  const Tensor &weights = call.inputs[0], &indices = call.inputs[1];
  const int64_t count = indices.size(), height = weights.shape[1], width = weights.shape[2];
  const int64_t step = weights.width(), bytes = product(weights.shape, 1) * step;
  const Shape shape = followed_by(indices.shape, {transposes ? width : height, transposes ? height : width});
  if (count == 1 && !transposes) return {weights.data + matrices[0] * bytes, weights.type, shape};
  char* copies = call.scratch(product(shape) * step);
  if (bytes > 0 && !transposes) {
    Strays strays;
    kernels().gather.run(
        {weights.data, raw_indices(indices), {}, 1, weights.shape[0], count, bytes, true, copies, strays}, call);
  }
  for (int64_t at = 0; transposes && at < count; ++at) {
    char* matrix = const_cast<char*>(weights.data) + matrices[at] * bytes;
    const StridedArray columns = {matrix, weights.type, "", {width, height}, {step, width * step}};
    copy(columns.dense_at(copies + at * bytes), columns);
  }
  return {copies, weights.type, shape};
}

template <class Real>
void scale_all(char* out, int64_t count, float scale) {
  for (Real *each = reinterpret_cast<Real*>(out), *end = each + count; each < end; ++each) *each *= scale;
}

void run_product(const Attributes& attributes, Call& call) {
  const auto& multiplier = call.prepared<Multiplier>();
  const Tensor &weights = call.inputs[0], &indices = call.inputs[1], &x = call.inputs[2];
  const bool on_left = attributes.get("on_left"), transposed = attributes.get("transposed_rank") != 0;
  if (transposed && attributes.get("transposed_rank") != indices.rank() + 2) {
    reject("transposed_rank must be 0, or two more than the rank of indices");
  }
  const ProductShape shape(weights, indices, x, on_left, transposed);
  char* out = call.output(shape.result);
  const Positions matrices(indices, weights.shape[0]);
  if (product(shape.result) == 0) return;

  const Products products = {*multiplier.kernel, weights,    x.data,      out,          on_left,
                             transposed,         shape.rows, shape.depth, shape.columns};
  const bool must_transpose = transposed && !multiplier.is_fused;
  const bool pays = indices.size() > 1 && shape.depth > 0 && pays_apart(products, indices.size(), product(shape.batch));
  const auto order = [&] {
    return ProductOrder(matrices.data(), weights.shape[0], indices.shape, shape.x_batch, shape.batch);
  };
  // The host has a way of its own for an x of rank 1.
  const bool may_part = !must_transpose && x.rank() > 1 && keeps_bits_apart(products, product(shape.x_batch) == 1);
  if (pays && attributes.get("reorder")) {
    multiply_joined(products, order(), call);
  } else if (pays && may_part) {
    multiply_apart(products, order(), call);
  } else {
    const Tensor picked = gathered(call, matrices.data(), must_transpose);
    Tensor other = x, result = {out, x.type, shape.result};
    // Before a vector, the host's fused kernel forgets to transpose. A column is safe.
    if (multiplier.is_fused && transposed && on_left && x.rank() == 1) {
      other.shape.push_back(1);
      result.shape.push_back(1);
    }
    multiplier.kernel->run(call, {on_left ? picked : other, on_left ? other : picked}, result);
  }
  const float scale = attributes.get<float>("scale");
  if (scale == 1 || multiplier.is_fused) return;
  (x.type == Type::kFloat32 ? scale_all<float> : scale_all<double>)(out, product(shape.result), scale);
}

}  // namespace

Operator index_mat_mul_operator() {
  Operator op = {"IndexMatMul",
                 {{"weights"}, {"indices", index_types()}, {"x"}, {"folded", {Type::kFloat32}, /*optional=*/true}},
                 {flag("on_left", 0), {"transposed_rank", int64_t{0}}, {"scale", 1.0f}, flag("reorder", 0)},
                 {Type::kFloat32, Type::kFloat64},
                 /*may_run_in_place=*/false,
                 run_product,
                 {}};
  op.name_count = 16;
  op.prepare = prepare_product;
  return op;
}

}  // namespace ascend
