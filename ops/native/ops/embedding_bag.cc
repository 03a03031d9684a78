#include "ops/shared/indices.h"

namespace ascend {
namespace {

void check_rank(const char* name, const Tensor& tensor, int64_t rank) {
  if (tensor.rank() == rank) return;
  reject(std::string(name) + " must have rank " + std::to_string(rank) + ", but has shape " + to_text(tensor.shape));
}

void check_shapes(const Call& call, bool weighted) {
  const Tensor &indices = call.inputs[1], &starts = call.inputs[2], &ends = call.inputs[3], &weights = call.inputs[4];
  check_rank("table", call.inputs[0], 2);
  check_rank("starts", starts, 1);
  check_rank("ends", ends, 1);
  if (starts.size() != ends.size()) {
    reject("starts has " + std::to_string(starts.size()) + " entries, but ends has " + std::to_string(ends.size()));
  }
  if (indices.rank() == 0) reject("indices must have rank 1 or more");
  if (const Shape wanted = weighted ? indices.shape : Shape{0}; weights.shape != wanted) {
    reject("weights has shape " + to_text(weights.shape) + ", but needs " + to_text(wanted));
  }
  if (indices.rank() > 1 && starts.size() > 0) {
    reject("starts and ends must be empty, since each row of indices is a bag");
  }
}

std::vector<Bag> ragged_bags(const Tensor& starts, const Tensor& ends, int64_t length) {
  const auto *start = reinterpret_cast<const int64_t*>(starts.data), *end = reinterpret_cast<const int64_t*>(ends.data);
  std::vector<Bag> bags(starts.size());
  for (Bag& bag : bags) {
    const int64_t begin = slice_bound(*start++, length);
    bag = {begin, std::max(begin, slice_bound(*end++, length))};
  }
  return bags;
}

std::vector<Bag> padded_bags(const Shape& shape) {
  const int64_t length = shape.back();
  std::vector<Bag> bags(product(shape, 0, shape.size() - 1));
  for (int64_t at = 0, count = bags.size(); at < count; ++at) bags[at] = {at * length, (at + 1) * length};
  return bags;
}

bool cover_all(const std::vector<Bag>& bags, int64_t count) {
  int64_t covered = 0;
  for (const Bag& bag : bags) covered = bag.begin <= covered ? std::max(covered, bag.end) : covered;
  return covered == count;
}

void run_embedding_bag(const Attributes& attributes, Call& call) {
  const bool weighted = attributes.get("weighted");
  check_shapes(call, weighted);
  const Tensor &table = call.inputs[0], &indices = call.inputs[1], &starts = call.inputs[2], &weights = call.inputs[4];
  const int64_t rows = table.shape[0], columns = table.shape[1], count = indices.size();
  const bool padded = indices.rank() > 1;
  Shape shape = padded ? Shape(indices.shape.begin(), indices.shape.end() - 1) : starts.shape;
  shape.push_back(columns);
  char* out = call.output(shape);
  const bool is_empty = product(shape) == 0;
  if (padded && is_empty) return static_cast<void>(kernels().check_range(raw_indices(indices), rows, true));

  const auto widened = indices.type == Type::kInt32 ? kernels().widened(indices, 0) : std::vector<int64_t>();
  const int64_t* wide = widened.empty() ? reinterpret_cast<const int64_t*>(indices.data) : widened.data();
  const std::vector<Bag> bags = padded ? padded_bags(indices.shape) : ragged_bags(starts, call.inputs[3], count);
  const auto check = [&](Bag bag) {
    kernels().check_range({reinterpret_cast<const char*>(wide + bag.begin), bag.end - bag.begin, true}, rows, true);
  };
  if (attributes.get("strict") && !cover_all(bags, count)) check({0, count});
  if (is_empty || call.output_is_borrowed) std::for_each(bags.begin(), bags.end(), check);
  if (is_empty) return;
  Strays strays;
  kernels().bag.run({table.type, static_cast<Pooling>(attributes.get("mode")), table.data, rows, columns, wide, count,
                     weighted ? weights.data : nullptr, bags, padded, out, strays},
                    call);
  if (strays.seen()) std::for_each(bags.begin(), bags.end(), check);
}

}  // namespace

Operator embedding_bag_operator() {
  return {"EmbeddingBag",
          {{"table"}, {"indices", index_types()}, {"starts", {Type::kInt64}}, {"ends", {Type::kInt64}}, {"weights"}},
          {{"mode", int64_t{0}, false, {int64_t{0}, int64_t{1}, int64_t{2}}}, flag("weighted", 0), flag("strict", 0)},
          {Type::kFloat32, Type::kFloat64, Type::kFloat16},
          /*may_run_in_place=*/false,
          run_embedding_bag,
          kernels().bag.names()};
}

}  // namespace ascend
