#include "ops/shared/products.h"

#include <numeric>
#include <thread>

#include "core/strided_array.h"
#include "core/tasks.h"
#include "kernels/common/thresholds.h"

namespace ascend {
namespace {

using Entry = ProductOrder::Entry;

// What is known of MLAS, onnxruntime's library of matrix products. It gives a thread this many multiplications...
constexpr int64_t kWorkPerThread = 64 << 10;
// ...adds this many terms in one go, or more if the product has few columns...
constexpr int64_t kTermsAtOnce = 128, kFewColumns = 64;
// ...and takes rows and columns in groups that divide this number.
constexpr int64_t kRowBlock = 16;
#if defined(__x86_64__) || defined(_M_X64)
constexpr bool kHasTransposedVectorKernel = true;
#else
constexpr bool kHasTransposedVectorKernel = false;
#endif

// Into how many parts the host may cut a lone product. It counts up to four parts for each thread.
int64_t most_parts(int64_t rows, int64_t depth, int64_t columns) {
  static const double parts = 4.0 * std::max(std::thread::hardware_concurrency(), 2u);
  const double work = static_cast<double>(rows) * static_cast<double>(depth) * static_cast<double>(columns);
  return static_cast<int64_t>(std::min(work / kWorkPerThread + 1, parts));
}

int64_t most_parts(const Products& products) { return most_parts(products.rows, products.depth, products.columns); }

// Matrix times vector is taken as a batch of blocks of rows. A block then stays in the cache for all the vectors, and
// there are so many blocks that the host gives each to one thread, whole.
bool has_row_blocks(const Products& products) {
  const bool is_plain = products.on_left && !products.transposed && products.weights.type == Type::kFloat32;
  return is_plain && products.columns == 1 && products.rows % kRowBlock == 0 &&
         products.rows / kRowBlock >= most_parts(kRowBlock, products.depth, 1);
}

// Whether each product gets a call of its own, on x where it lies. Otherwise those of one matrix are copied together.
bool goes_singly(const Products& products) {
  const int64_t staged = products.x_bytes() + products.out_bytes();
  if (staged >= tuning::kTile && 4 * staged > products.weight_bytes()) return true;
  return most_parts(products) == 1 && products.weight_bytes() >= 2 * tuning::kBytesPerHostCall;
}

Tensor weights_as(const Products& products, int64_t matrix, Shape shape) {
  return {products.weights.data + matrix * products.weight_bytes(), products.weights.type, std::move(shape)};
}

// `count` dense matrices of x, times one matrix of the weights. The right operand has the higher rank: otherwise the
// host would join the left one's matrices into a tall one, which adds in another order.
void multiply_batch(const Products& products, int64_t matrix, const char* x, char* out, int64_t count,
                    const Call& call) {
  const Type type = products.weights.type;
  const int64_t height = products.weights.shape[1], width = products.weights.shape[2];
  const Tensor result = {out, type, {1, count, products.rows, products.columns}};
  if (products.on_left) {
    const Tensor right = {x, type, {1, count, products.depth, products.columns}};
    products.kernel.run(call, {weights_as(products, matrix, {1, height, width}), right}, result);
  } else {
    const Tensor left = {x, type, {count, products.rows, products.depth}};
    products.kernel.run(call, {left, weights_as(products, matrix, {1, 1, height, width})}, result);
  }
}

// As `multiply_batch`, but the result is [block, vector, row in the block].
void multiply_row_blocks(const Products& products, int64_t matrix, const char* x, char* out, int64_t count,
                         const Call& call) {
  const int64_t blocks = products.rows / kRowBlock;
  const Tensor left = weights_as(products, matrix, {blocks, 1, kRowBlock, products.depth});
  const Tensor right = {x, Type::kFloat32, {1, 1, count, products.depth, 1}};
  products.kernel.run(call, {left, right}, {out, Type::kFloat32, {1, blocks, count, kRowBlock, 1}});
}

void multiply_singly(const Products& products, const std::vector<Entry>& entries, const Call& call) {
  const auto count = static_cast<int64_t>(entries.size());
  const auto multiply = has_row_blocks(products) && most_parts(products) > 1 ? multiply_row_blocks : multiply_batch;
  // Either the host divides each product among the threads, or the products are divided here.
  const int64_t wanted = most_parts(products) > 1 ? 1 : count * products.weight_bytes() / tuning::kBytesPerTask;
  const int64_t tasks = std::clamp<int64_t>(wanted, 1, tuning::kMaxTasks);
  run_tasks(call, tasks, [&](int64_t task) {
    for (int64_t at = count * task / tasks; at < count * (task + 1) / tasks; ++at) {
      const Entry& entry = entries[at];
      multiply(products, entry.matrix, products.x + entry.x * products.x_bytes(),
               products.out + entry.out * products.out_bytes(), 1, call);
    }
  });
}

// Calls body(first, count, x, out) for runs of entries with one matrix. `x` and `out` have room for a run.
template <class Body>
void for_staged_runs(const Products& products, const std::vector<Entry>& entries, Call& call, Body body) {
  const auto total = static_cast<int64_t>(entries.size());
  const int64_t most =
      std::clamp<int64_t>(tuning::kStagedBytes / (products.x_bytes() + products.out_bytes()), 1, total);
  char *x = call.scratch(most * products.x_bytes()), *out = call.scratch(most * products.out_bytes());
  for (int64_t first = 0, end = 0; first < total; first = end) {
    while (end < total && end - first < most && entries[end].matrix == entries[first].matrix) ++end;
    body(&entries[first], end - first, x, out);
  }
}

void multiply_run(const Products& products, const Entry* run, int64_t count, char* x, char* out, const Call& call) {
  const int64_t x_bytes = products.x_bytes(), out_bytes = products.out_bytes();
  for (int64_t at = 0; at < count; ++at) std::memcpy(x + at * x_bytes, products.x + run[at].x * x_bytes, x_bytes);
  const bool in_blocks = has_row_blocks(products) && most_parts(products) > 1;
  (in_blocks ? multiply_row_blocks : multiply_batch)(products, run->matrix, x, out, count, call);
  const int64_t piece = in_blocks ? kRowBlock * products.weights.width() : out_bytes;
  for (int64_t offset = 0; offset < out_bytes; offset += piece) {
    for (int64_t at = 0; at < count; ++at, out += piece) {
      std::memcpy(products.out + run[at].out * out_bytes + offset, out, piece);
    }
  }
}

// Vectors of `length` elements within a matrix: its rows, or else its columns. The matrix has `all` such vectors.
StridedArray vectors_in(const char* matrix, Type type, int64_t first, int64_t count, int64_t all, int64_t length,
                        bool are_rows) {
  const int64_t width = width_of(type);
  const Shape strides = are_rows ? Shape{length * width, width} : Shape{width, all * width};
  return {const_cast<char*>(matrix) + first * strides[0], type, "", {count, length}, strides};
}

void multiply_joined_run(const Products& products, const Entry* run, int64_t count, char* x, char* out,
                         const Call& call) {
  const Type type = products.weights.type;
  const int64_t each = products.on_left ? products.columns : products.rows, all = count * each;
  const int64_t depth = products.depth, length = products.on_left ? products.rows : products.columns;
  // The weights go to the side on which they need no transposing.
  const bool joins_rows = products.on_left == products.transposed;
  const auto joined = [&](char* matrix, int64_t at, int64_t size) {
    return vectors_in(matrix, type, at * each, each, all, size, joins_rows);
  };
  const auto own = [&](const char* matrices, int64_t number, int64_t size) {
    return vectors_in(matrices + number * each * size * width_of(type), type, 0, each, each, size, !products.on_left);
  };
  for (int64_t at = 0; at < count; ++at) copy(joined(x, at, depth), own(products.x, run[at].x, depth));
  const Tensor weights = weights_as(products, run->matrix, {products.weights.shape[1], products.weights.shape[2]});
  if (joins_rows) {
    products.kernel.run(call, {{x, type, {all, depth}}, weights}, {out, type, {all, length}});
  } else {
    products.kernel.run(call, {weights, {x, type, {depth, all}}}, {out, type, {length, all}});
  }
  for (int64_t at = 0; at < count; ++at) copy(own(products.out, run[at].out, length), joined(out, at, length));
}

// For each position in `batch`, its number in a tensor of `shape` that broadcasts to it.
std::vector<int64_t> broadcast_numbers(const Shape& shape, const Shape& batch) {
  std::vector<int64_t> numbers = {0};
  numbers.reserve(product(batch));
  int64_t stride = 1;
  for (size_t back = 1; back <= batch.size(); ++back) {
    const int64_t own = back <= shape.size() ? shape[shape.size() - back] : 1;
    const size_t inner = numbers.size();
    for (int64_t position = 1; position < batch[batch.size() - back]; ++position) {
      for (size_t at = 0; at < inner; ++at) numbers.push_back(numbers[at] + (own == 1 ? 0 : position * stride));
    }
    stride *= own;
  }
  return numbers;
}

}  // namespace

ProductOrder::ProductOrder(const int64_t* matrices, int64_t matrix_count, const Shape& index_shape,
                           const Shape& x_shape, const Shape& batch)
    : entries(product(batch)) {
  const std::vector<int64_t> picks = broadcast_numbers(index_shape, batch), xs = broadcast_numbers(x_shape, batch);
  std::vector<int64_t> next(matrix_count + 1);
  for (int64_t pick : picks) ++next[matrices[pick] + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (size_t at = 0; at < picks.size(); ++at) {
    const int64_t matrix = matrices[picks[at]];
    entries[next[matrix]++] = {matrix, xs[at], static_cast<int64_t>(at)};
  }
}

bool keeps_bits_apart(const Products& products, bool share_x) {
  // The host joins the left operand's matrices if there is only one on the right.
  if (share_x && products.on_left && !products.transposed && products.rows % kRowBlock != 0) return false;
  // In a batch, it gives each product of floats to one thread. A lone one it cuts up, along its longer side.
  const int64_t parts = most_parts(products);
  if (parts == 1 || products.weights.type != Type::kFloat32 || has_row_blocks(products)) return true;
  // A single row or column takes a kernel of its own.
  if (products.rows >= products.columns) return products.columns > 1 && products.rows / parts > 1;
  if (products.rows == 1 && (products.on_left || !products.transposed || kHasTransposedVectorKernel)) {
    return !(products.on_left && products.transposed);
  }
  return products.depth <= kTermsAtOnce || products.columns / parts > kFewColumns + kRowBlock;
}

bool pays_apart(const Products& products, int64_t indices, int64_t count) {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const int64_t matrices = products.weights.shape[0];
  const double copying = 2 * real(indices) * real(products.weight_bytes());
  const double sorting = tuning::kBytesPerSortedProduct * real(count) + 16 * real(matrices);
  if (goes_singly(products)) return sorting + real(count) * tuning::kBytesPerHostCall < copying;
  const double staging = 2 * real(count) * real(products.x_bytes() + products.out_bytes());
  return sorting + staging + real(std::min(matrices, indices)) * tuning::kBytesPerHostCall < copying;
}

void multiply_apart(const Products& products, const ProductOrder& order, Call& call) {
  if (goes_singly(products)) return multiply_singly(products, order.entries, call);
  for_staged_runs(products, order.entries, call, [&](auto... run) { multiply_run(products, run..., call); });
}

void multiply_joined(const Products& products, const ProductOrder& order, Call& call) {
  for_staged_runs(products, order.entries, call, [&](auto... run) { multiply_joined_run(products, run..., call); });
}

}  // namespace ascend
