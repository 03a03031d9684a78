#include "core/strided_array.h"
#include "ops/shared/sampler.h"

namespace ascend {
namespace {

constexpr int64_t kPointAxis = 3;

// onnxruntime adds a row in vectors of four from its first aligned element on, so other rows differ among themselves.
bool has_one_order(int64_t terms) { return terms <= 4 || terms % 4 == 0; }

class Attention : public Prepared {
 public:
  Attention(const Attributes& attributes, const Host& host)
      : sampler_(attributes, host), levels_(attributes.get("levels")), may_reorder_(attributes.get("reorder")) {
    if (levels_ < 1 || levels_ > kMostTerms || host.input_count() != static_cast<size_t>(1 + 2 * levels_)) {
      reject("DeformableAttention takes its weights, and then data and a grid for each of 1 to 256 levels");
    }
    mul_ = host.borrow({"Mul", 14, Type::kFloat32, 2});
    sum_ = host.borrow({"ReduceSum", 13, Type::kFloat32, 2, {{"keepdims", int64_t{0}}}});
  }

  void run(Call& call) const {
    const Tensor& weights = call.inputs[0];
    if (weights.rank() != 4) reject("weights must have rank 4, but have shape " + to_text(weights.shape));
    const Shape samples = joined_shape(call), products = broadcast_shape(samples, weights.shape);
    const Shape shape(products.begin(), products.end() - 1);
    const Tensor out = {call.output(shape), weights.type, shape};
    if (product(products) == 0) return static_cast<void>(std::fill_n(floats_to_write(out), out.size(), 0.0f));

    const bool channels_share_weights = weights.shape[1] == 1 && products == samples;
    if (!channels_share_weights || !run_in_one_pass(call, samples[kPointAxis], out))
      run_node_by_node(call, samples, products, out);
  }

 private:
  static const Tensor& data_of(const Call& call, int64_t level) { return call.inputs[1 + 2 * level]; }
  static const Tensor& grid_of(const Call& call, int64_t level) { return call.inputs[2 + 2 * level]; }

  // Of all samples.
  Shape joined_shape(const Call& call) const {
    Shape joined;
    for (int64_t level = 0; level < levels_; ++level) {
      const Shape shape = sampled_shape(data_of(call, level), grid_of(call, level));
      if (shape.size() != 4) reject("data must have rank 4, but has shape " + to_text(data_of(call, level).shape));
      if (level == 0) joined = {shape[0], shape[1], shape[2], 0};
      if (!std::equal(shape.begin(), shape.end() - 1, joined.begin())) {
        reject("the levels must have the same numbers of images, channels and queries");
      }
      joined[kPointAxis] += std::min(shape[kPointAxis], kMaxElements / kMostTerms);
    }
    return joined;
  }

  // A copy, if images, queries or points share their weights.
  static Tensor spread_weights(Call& call, const Shape& shape) {
    const Tensor& weights = call.inputs[0];
    if (weights.shape == shape) return weights;
    StridedArray repeated = {const_cast<char*>(weights.data), weights.type, "", shape, Shape(shape.size())};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (weights.shape[axis] != 1) repeated.strides[axis] = product(weights.shape, axis + 1) * weights.width();
    }
    char* spread = call.scratch(product(shape) * weights.width());
    copy(repeated.dense_at(spread), repeated);
    return {spread, weights.type, shape};
  }

  // False if the kernel would not give the host's bits.
  bool run_in_one_pass(Call& call, int64_t terms, const Tensor& out) const {
    if (terms > kMostTerms) return false;
    std::optional<Formula> formula;
    std::vector<Level> levels;
    for (int64_t level = 0; level < levels_; ++level) {
      const Tensor &data = data_of(call, level), &grid = grid_of(call, level);
      if (grid.size() == 0) continue;
      if (!(formula = sampler_.formula_for(call, data))) return false;
      levels.push_back(level_of(data, grid, grid.shape[2]));
    }
    if (!may_reorder_ && !(has_one_order(terms) && trial_.outcome([&] { return adds_as_the_host(call); })))
      return false;
    const Tensor weights = spread_weights(call, {out.shape[0], 1, out.shape[2], terms});
    kernels().sample.run({*formula, 2, out.shape[0], out.shape[1], out.shape[2], std::move(levels), floats_of(weights),
                          floats_to_write(out), scratch_of(call)},
                         call);
    return true;
  }

  void run_node_by_node(Call& call, const Shape& joined_shape, const Shape& product_shape, const Tensor& out) const {
    const auto tensor = [&](const Shape& shape) {
      return Tensor{call.scratch(product(shape) * sizeof(float)), Type::kFloat32, shape};
    };
    const Tensor joined = tensor(joined_shape), level_samples = tensor(joined_shape);
    const int64_t rows = product(joined_shape, 0, kPointAxis), terms = joined_shape[kPointAxis];
    // Not with the host's Concat: a borrowed one sees only its first input.
    for (int64_t level = 0, first = 0; level < levels_; ++level) {
      const Tensor &data = data_of(call, level), &grid = grid_of(call, level);
      const int64_t points = grid.shape[2];
      sampler_.run(call, data, grid, {level_samples.data, Type::kFloat32, sampled_shape(data, grid)});
      for (int64_t row = 0; row < rows; ++row) {
        std::copy_n(floats_of(level_samples) + row * points, points, floats_to_write(joined) + row * terms + first);
      }
      first += points;
    }
    const Tensor products = product_shape == joined_shape ? level_samples : tensor(product_shape);
    mul_->run(call, {joined, call.inputs[0]}, products);
    sum_rows(call, products, out);
    last_strategy() = kHostStrategy;
  }

  void sum_rows(Call& call, const Tensor& rows, const Tensor& out) const {
    sum_->run(call, {rows, {reinterpret_cast<const char*>(&kPointAxis), Type::kInt64, {1}}}, out);
  }

  // Every sample of an image of one pixel is that pixel. So with a 1 there, the kernel adds just the weights.
  bool adds_as_the_host(Call& call) const {
    constexpr int64_t kQueries = 16;
    const float pixel = 1;
    for (int64_t terms : {1, 2, 3, 4, 8, 12, 16, 20, 32, 72}) {
      TrialTensor weights({1, 1, kQueries, terms}, 9, 3), grid({1, kQueries, terms, 2});
      std::fill_n(weights.floats.begin(), terms, -0.0f);
      // The order depends on the address, and the host's own tensors are aligned.
      const Tensor rows = {call.scratch(kQueries * terms * sizeof(float)), Type::kFloat32, weights.shape};
      std::copy(weights.floats.begin(), weights.floats.end(), floats_to_write(rows));
      TrialTensor theirs({1, 1, kQueries}), ours(theirs.shape);
      sum_rows(call, rows, theirs);
      const Formula nearest = {Blend::kNearest, Padding::kBorder, true, true};
      kernels().sample.run({nearest,
                            2,
                            1,
                            1,
                            kQueries,
                            {{&pixel, grid.floats.data(), {1, 1, 1}, terms}},
                            weights.floats.data(),
                            ours.floats.data(),
                            scratch_of(call)},
                           call);
      if (!(ours == theirs)) return false;
    }
    return true;
  }

  const Sampler sampler_;
  const int64_t levels_;
  const bool may_reorder_;
  std::unique_ptr<HostKernel> mul_, sum_;
  Trial<bool> trial_;
};

}  // namespace

Operator deformable_attention_operator() {
  std::vector<AttributeSpec> attributes = sampling_attributes();
  attributes.insert(attributes.end(), {required_integer("levels"), flag("reorder", 0)});
  Operator op = {"DeformableAttention",
                 {{"weights"}, {"maps", {Type::kFloat32}, /*optional=*/false, /*variadic=*/true}},
                 attributes,
                 {Type::kFloat32},
                 /*may_run_in_place=*/false,
                 [](const Attributes&, Call& call) { call.prepared<Attention>().run(call); },
                 with_host(kernels().sample)};
  op.name_count = 16;
  op.prepare = [](const Attributes& given, const Host& host, Type) -> std::unique_ptr<Prepared> {
    return std::make_unique<Attention>(given, host);
  };
  return op;
}

}  // namespace ascend
