// Tensors, errors and the parallel-for, as every layer of the library sees them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace ascend {

// The numbers are ONNX's TensorProto.DataType.
enum class Type : int {
  kAbsent = 0,  // an optional input that was left out
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

// Bytes per element, or 0 for a type that the domain lacks.
inline int64_t width_of(Type type) {
  switch (type) {
    case Type::kUint8:
    case Type::kInt8:
    case Type::kBool:
      return 1;
    case Type::kUint16:
    case Type::kInt16:
    case Type::kFloat16:
    case Type::kBfloat16:
      return 2;
    case Type::kFloat32:
    case Type::kInt32:
    case Type::kUint32:
      return 4;
    case Type::kInt64:
    case Type::kFloat64:
    case Type::kUint64:
      return 8;
    case Type::kAbsent:
      break;
  }
  return 0;
}

enum class Fault : int { kIndex = 1, kType = 2, kValue = 3, kMemory = 4, kMissing = 5 };

struct Error : std::runtime_error {
  Error(Fault kind, const std::string& message) : std::runtime_error(message), fault(kind) {}
  Fault fault;
};

using Shape = std::vector<int64_t>;

inline std::string to_text(const Shape& shape) {
  std::string text = "[";
  for (int64_t size : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(size);
  return text + "]";
}

// Leaves room to turn any element count into a byte count.
constexpr int64_t kMaxElements = INT64_MAX / 16;

// Elements in the axes [begin, end).
inline int64_t product(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX) {
  end = std::min(end, shape.size());
  for (size_t axis = begin; axis < end; ++axis) {
    if (shape[axis] == 0) return 0;
  }
  int64_t count = 1;
  for (size_t axis = begin; axis < end; ++axis) {
    if (shape[axis] < 0 || shape[axis] > kMaxElements / count) {
      throw Error(Fault::kValue, "the shape " + to_text(shape) + " has too many elements");
    }
    count *= shape[axis];
  }
  return count;
}

// Dense and row-major.
struct Tensor {
  const char* data = nullptr;
  Type type = Type::kAbsent;
  Shape shape;

  bool present() const { return type != Type::kAbsent; }
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  int64_t size() const { return product(shape); }
  int64_t width() const { return width_of(type); }
  int64_t bytes() const { return size() * width(); }
};

// The caller's threads. The base class has none.
class Pool {
 public:
  using Task = void (*)(void* state, size_t number);
  virtual ~Pool() = default;
  virtual void run(Task task, void* state, size_t count) const {
    for (size_t number = 0; number < count; ++number) task(state, number);
  }
};

}  // namespace ascend
