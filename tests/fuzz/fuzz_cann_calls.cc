// libFuzzer harness for CANN's C calls. It makes a call on strided views, spoils parts of it, and holds every byte of
// every block against scalar loops. All memory is from aclrtMalloc, so the library can know where it ends.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <numeric>
#include <random>

#include "aclnnop/aclnn_index_fill_tensor.h"
#include "aclnnop/aclnn_one_hot.h"
#include "dice.h"

namespace ascend {
namespace {

using Bytes = std::vector<char>;

constexpr uint64_t kMaxWorkspace = 1 << 22;

struct Element {
  aclDataType type;
  int64_t width;
};

const std::vector<Element> kIndexTypes = {{ACL_INT64, 8}, {ACL_INT32, 4}};
const std::vector<Element> kOneHotTypes = {{ACL_FLOAT, 4}, {ACL_FLOAT16, 2}, {ACL_INT32, 4}, {ACL_INT64, 8}};
const std::vector<Element> kFillTypes = {{ACL_FLOAT, 4}, {ACL_FLOAT16, 2}, {ACL_BF16, 2},
                                         {ACL_INT32, 4}, {ACL_INT64, 8},   {ACL_BOOL, 1}};

void promise(bool holds, const char* what) {
  if (holds) return;
  const char* message = aclGetRecentErrMsg();
  std::fprintf(stderr, "broken promise: %s (last error: %s)\n", what, message ? message : "none");
  std::abort();
}

// Device memory, and what it should hold.
struct Block {
  explicit Block(int64_t size) : expected(size) {
    promise(aclrtMalloc(reinterpret_cast<void**>(&memory), size, ACL_MEM_MALLOC_HUGE_FIRST) == 0, "there is memory");
  }
  Block(const Block&) = delete;
  ~Block() { aclrtFree(memory); }

  void upload() { std::copy(expected.begin(), expected.end(), memory); }
  bool is_as_expected() const { return std::equal(expected.begin(), expected.end(), memory); }

  char* memory = nullptr;
  Bytes expected;
};

struct Strided {
  // Element `number` in row-major order, in the expected bytes.
  char* at(int64_t number) const {
    int64_t place = offset;
    for (size_t axis = shape.size(); axis-- > 0; number /= shape[axis]) place += number % shape[axis] * strides[axis];
    return block->expected.data() + skipped + place * element.width;
  }

  int64_t read(int64_t number) const {
    int64_t bits = 0;
    std::memcpy(&bits, at(number), element.width);
    return element.type == ACL_INT32 ? static_cast<int32_t>(bits) : bits;
  }

  std::vector<int64_t> read_all() const {
    std::vector<int64_t> elements;
    for (int64_t number = 0; number < product(shape); ++number) elements.push_back(read(number));
    return elements;
  }

  void write(int64_t number, int64_t bits) const { std::memcpy(at(number), &bits, element.width); }
  int64_t coordinate(int64_t number, size_t axis) const { return number / product(shape, axis + 1) % shape[axis]; }

  Element element;
  Shape shape, strides;
  int64_t offset, skipped;  // in elements within the storage, and in bytes before it
  Block* block;
  std::shared_ptr<aclTensor> handle;
};

class Trial : Dice {
 public:
  using Dice::Dice;

  void run() { below(3) == 2 ? one_hot() : index_fill(); }

 private:
  Shape some_shape() {
    Shape shape(below(4));
    for (int64_t& size : shape) size = one_of<int64_t>({3, 2, 1, 5, 4, 0, 8, 17, 33});
    if (rarely()) shape.insert(shape.begin(), below(9), 1);
    has_spoiled |= shape.size() > 7;
    return shape;
  }

  // With its axes in any order in memory, and gaps between them. It may lie anywhere in a block that is there.
  Strided tensor(Element element, const Shape& shape) {
    Strided made{element, shape, Shape(shape.size()), below(3), 0, nullptr, nullptr};
    Shape order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    for (size_t place = 0; place < order.size(); ++place)
      std::swap(order[place], order[place + below(order.size() - place)]);
    int64_t span = 1;
    for (int64_t axis : order) {
      made.strides[axis] = span + (below(4) == 3 ? below(3) : 0);
      span += made.strides[axis] * std::max<int64_t>(shape[axis] - 1, 0);
    }
    const int64_t stored = made.offset + span, bytes = stored * element.width;
    made.block = !blocks_.empty() && below(4) == 3 ? &blocks_.front() : nullptr;
    const int64_t spare = made.block ? static_cast<int64_t>(made.block->expected.size()) - bytes : -1;
    made.skipped = spare >= 0 ? below(spare + 1) : below(8) == 7;
    if (spare < 0) made.block = &noisy_block(made.skipped + bytes);

    for (int64_t& size : made.shape) size = spoiled(size);
    for (int64_t& stride : made.strides) stride = spoiled(stride);
    made.offset = spoiled(made.offset);
    const int64_t storage = spoiled(stored);
    const auto format = static_cast<aclFormat>(spoiled(ACL_FORMAT_ND));
    made.handle.reset(aclCreateTensor(made.shape.data(), shape.size(), element.type, made.strides.data(), made.offset,
                                      format, &storage, 1, or_null(made.block->memory + made.skipped)),
                      aclDestroyTensor);
    return made;
  }

  Block& noisy_block(int64_t size) {
    Block& block = blocks_.emplace_back(size);
    for (char& byte : block.expected) byte = static_cast<char>(noise_());
    return block;
  }

  template <class T>
  T* or_null(T* pointer) {
    return spoiled(1) ? pointer : nullptr;
  }

  // Whether the call has run.
  template <class FirstPhase, class SecondPhase>
  bool call(FirstPhase first_phase, SecondPhase second_phase) {
    for (Block& block : blocks_) block.upload();
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    if (!passes(first_phase(&size, &executor))) return false;
    if (size > kMaxWorkspace) {  // for a huge broadcast view
      aclDestroyAclOpExecutor(executor);
      return false;
    }

    const int64_t skipped = 1 + below(8), lacking = size > 1 && !spoiled(1);
    Block workspace(skipped + size - lacking);
    const uint64_t claimed = spoiled(size);
    if (passes(second_phase(or_null(workspace.memory + skipped), claimed, executor, nullptr))) {
      promise(second_phase(workspace.memory + skipped, size, executor, nullptr) != 0, "an executor runs once");
      return true;
    }
    promise(aclDestroyAclOpExecutor(executor) == 0, "a refused launch leaves the executor");
    return false;
  }

  bool passes(aclnnStatus status) {
    if (status == ACLNN_SUCCESS) return true;
    promise(has_spoiled, "a well-formed call passes");
    promise(status == ACLNN_ERR_PARAM_NULLPTR || status == ACLNN_ERR_PARAM_INVALID, "a failure has a known status");
    promise(aclGetRecentErrMsg() != nullptr, "a failure has a message");
    check_memory("a failed call writes nothing");
    return false;
  }

  void check_memory(const char* what) const {
    for (const Block& block : blocks_) promise(block.is_as_expected(), what);
  }

  void one_hot() {
    Shape shape = some_shape();
    const int64_t rank = shape.size(), place = below(rank + 1), classes = 1 + below(20);
    const Strided self = tensor(one_of(kIndexTypes), shape);
    for (int64_t number = 0; !has_spoiled && number < product(shape); ++number) {
      self.write(number, static_cast<int64_t>(noise_() % (classes + 4)) - 2);
    }
    const Element element = one_of(kOneHotTypes);
    const Strided on = tensor(element, {1 + below(2)}), off = tensor(element, {});
    shape.insert(shape.begin() + place, classes);
    const Strided out = tensor(element, shape);
    const int64_t axis = spoiled(place == rank && below(2) ? -1 : place);
    const auto count = static_cast<int>(spoiled(classes));
    const auto plan = [&](uint64_t* size, aclOpExecutor** executor) {
      return aclnnOneHotGetWorkspaceSize(or_null(self.handle.get()), count, on.handle.get(), off.handle.get(), axis,
                                         or_null(out.handle.get()), size, executor);
    };
    if (!call(plan, aclnnOneHot)) return;

    if (product(out.shape) > 0) {
      const size_t along = axis < 0 ? rank : axis;
      const int64_t inner = product(out.shape, along + 1), on_bits = on.read(0), off_bits = off.read(0);
      const std::vector<int64_t> indices = self.read_all();
      for (int64_t number = 0; number < product(out.shape); ++number) {
        const int64_t index = indices[number / inner / count * inner + number % inner];
        out.write(number, index == out.coordinate(number, along) ? on_bits : off_bits);
      }
    }
    check_memory("OneHot writes its result and nothing else");
  }

  // What the library makes of a value for this type; the Python tests hold that against the Python calls.
  static int64_t converted(const aclScalar* value, Element element) {
    int64_t bits = 0;
    const int64_t first = 0;
    const std::shared_ptr<aclIntArray> index(aclCreateIntArray(&first, 1), aclDestroyIntArray);
    const std::shared_ptr<aclTensor> scalar(
        aclCreateTensor(nullptr, 0, element.type, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, &bits), aclDestroyTensor);
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    aclnnInplaceIndexFillTensorGetWorkspaceSize(scalar.get(), 0, index.get(), value, &size, &executor);
    promise(aclnnInplaceIndexFillTensor(nullptr, 0, executor, nullptr) == 0, "a value suits every tensor of a type");
    return bits;
  }

  void index_fill() {
    const Shape shape = some_shape();
    const Element element = one_of(kFillTypes);
    const int64_t axes = std::max<int64_t>(shape.size(), 1), place = below(axes);
    const int64_t dim = spoiled(axis(place, axes)), length = shape.empty() ? 1 : shape[place];
    std::vector<int64_t> positions(length ? below(9) : 0);
    for (int64_t& position : positions) position = spoiled(axis(below(length), length));
    const std::shared_ptr<aclIntArray> index(aclCreateIntArray(positions.data(), positions.size()), aclDestroyIntArray);

    const bool converts = below(4) == 3;
    has_spoiled |= converts;
    int64_t bits = input_.ConsumeIntegral<int64_t>();
    const aclDataType value_type = converts ? static_cast<aclDataType>(below(36) - 1) : element.type;
    const std::shared_ptr<aclScalar> value(aclCreateScalar(&bits, value_type), aclDestroyScalar);

    const bool in_place = below(2) == 0;
    const Strided self = tensor(element, shape), out = in_place || below(8) == 7 ? self : tensor(element, shape);
    const auto plan = [&](uint64_t* size, aclOpExecutor** executor) {
      aclTensor* data = or_null(self.handle.get());
      if (in_place)
        return aclnnInplaceIndexFillTensorGetWorkspaceSize(data, dim, index.get(), value.get(), size, executor);
      return aclnnIndexFillTensorGetWorkspaceSize(data, dim, index.get(), value.get(), out.handle.get(), size,
                                                  executor);
    };
    if (!call(plan, in_place ? aclnnInplaceIndexFillTensor : aclnnIndexFillTensor)) return;

    if (converts) bits = converted(value.get(), element);
    const std::vector<int64_t> before = self.read_all();
    const size_t along = (dim + axes) % axes;
    for (int64_t number = 0; number < product(out.shape); ++number) {
      const int64_t slice = shape.empty() ? 0 : out.coordinate(number, along);
      const int64_t from_end = slice - (shape.empty() ? 1 : out.shape[along]);
      const auto names_it = [&](int64_t position) { return position == slice || position == from_end; };
      out.write(number, std::any_of(positions.begin(), positions.end(), names_it) ? bits : before[number]);
    }
    check_memory("IndexFill writes its result and nothing else");
  }

  std::deque<Block> blocks_;
  std::minstd_rand noise_;
};

}  // namespace
}  // namespace ascend

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ascend::Trial(data, size).run();
  return 0;
}
