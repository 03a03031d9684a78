#include "c/arguments.h"

#include <optional>

#include "c/handles.h"
#include "c/runtime.h"
#include "c/status.h"

namespace ascend::acl {
namespace {

// As the program gave it, unchecked. Strides and offset count elements.
struct Description {
  Shape shape;
  ElementType element;
  std::optional<Shape> strides;
  int64_t offset;
  aclFormat format;
  Shape storage;
  char* data;
};

using Tensors = Handles<aclTensor, const Description>;
using Scalars = Handles<aclScalar, const Scalar>;
using Arrays = Handles<aclIntArray, const std::vector<int64_t>>;

// Far above any call's limit. More can only be a mistake, and we would read past the caller's array.
constexpr uint64_t kMostAxes = 64, kLongestArray = uint64_t{1} << 32;

std::vector<int64_t> copied(const char* name, const int64_t* first, uint64_t count, uint64_t most) {
  if (count > most) {
    reject(name + (" has " + std::to_string(count)) + " entries, and the limit is " + std::to_string(most));
  }
  if (count > 0) require(name, first);
  return {first, first + count};
}

// Null if `make` fails.
template <class Make>
auto created(const char* call, Make make) {
  decltype(make()) handle = nullptr;
  status_of(call, kOperatorStatuses, [&] { handle = make(); });
  return handle;
}

template <class Kind, class Handle>
aclnnStatus destroy(const char* call, const char* name, const Handle* handle) {
  return handle ? status_of(call, kOperatorStatuses, [&] { Kind::all().remove(name, handle); }) : ACLNN_SUCCESS;
}

// The other formats lay the elements out in tiles.
bool is_plain(aclFormat format) {
  const auto plain = {ACL_FORMAT_ND,   ACL_FORMAT_NC,   ACL_FORMAT_NCL,   ACL_FORMAT_NCHW,
                      ACL_FORMAT_NHWC, ACL_FORMAT_HWCN, ACL_FORMAT_NCDHW, ACL_FORMAT_NDHWC};
  return std::count(plain.begin(), plain.end(), format) > 0;
}

void check_not_negative(const std::string& what, const Shape& numbers) {
  if (std::any_of(numbers.begin(), numbers.end(), [](int64_t each) { return each < 0; })) {
    reject(what + " " + to_text(numbers) + ", and none may be negative");
  }
}

int64_t checked_size(const std::string& what, const Shape& shape) {
  check_not_negative(what, shape);
  try {
    return product(shape);
  } catch (const Error&) {
    reject(what + " " + to_text(shape) + ", which is too many elements");
  }
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] = product(shape, axis + 1);
  return strides;
}

// Counts down, so that nothing overflows.
bool stays_within(int64_t stored, const Shape& shape, const Shape& strides, int64_t offset) {
  int64_t left = stored - 1 - offset;
  for (size_t axis = 0; axis < shape.size() && left >= 0; ++axis) {
    if (shape[axis] > 1 && strides[axis] > left / (shape[axis] - 1)) return false;
    left -= strides[axis] * (shape[axis] - 1);
  }
  return left >= 0;
}

// Strides are not negative, and the view is not empty.
bool overlaps_itself(const StridedArray& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;  // strides in elements, and lengths
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1) axes.emplace_back(view.strides[axis] / view.width(), view.shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  int64_t span = 1;
  bool interleaves = false;
  for (const auto& [stride, length] : axes) {
    if (stride == 0) return true;
    interleaves |= stride < span;
    span += stride * (length - 1);
  }
  if (!interleaves) return false;
  if (view.size() > span) return true;
  std::vector<bool> taken(span);
  for (int64_t element = 0, count = view.size(); element < count; ++element) {
    int64_t place = 0, rest = element;
    for (const auto& [stride, length] : axes) {
      place += rest % length * stride;
      rest /= length;
    }
    if (taken[place]) return true;
    taken[place] = true;
  }
  return false;
}

}  // namespace

StridedArray view_to_read(const char* name, const aclTensor* tensor, Blocks& blocks) {
  const std::shared_ptr<const Description> given = Tensors::all().find(name, tensor);
  const std::string has = std::string(name) + " has ";
  if (!is_plain(given->format))
    reject(has + "format " + std::to_string(given->format) + ", and must have ACL_FORMAT_ND");
  const int64_t size = checked_size(has + "the sizes", given->shape);
  const int64_t stored = checked_size(has + "the storage sizes", given->storage);
  if (given->strides) check_not_negative(has + "the strides", *given->strides);
  if (given->offset < 0) reject(has + "offset " + std::to_string(given->offset) + ", which must not be negative");

  StridedArray view{given->data, given->element.type, given->element.name, given->shape, Shape(given->shape.size())};
  if (size == 0 || view.width() == 0) return view;  // the plan refuses such a type
  require(("the data of " + std::string(name)).c_str(), given->data);
  const Shape strides = given->strides ? *given->strides : contiguous_strides(view.shape);
  if (!stays_within(stored, view.shape, strides, given->offset)) {
    reject(has + "sizes " + to_text(view.shape) + ", strides " + to_text(strides) + " and offset " +
           std::to_string(given->offset) + ", which leave its storage of " + std::to_string(stored) + " elements");
  }
  const Room room = room_at(given->data);
  if (stored * view.width() > room.bytes) {
    const std::string limit = room.block ? "its memory has " + std::to_string(room.bytes) : "no memory is so large";
    reject(has + "a storage of " + std::to_string(stored * view.width()) + " bytes, but " + limit);
  }
  if (room.block) blocks.emplace_back(name, room.block);
  view.data += given->offset * view.width();
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1) view.strides[axis] = strides[axis] * view.width();
  }
  return view;
}

StridedArray view_to_write(const char* name, const aclTensor* tensor, Blocks& blocks) {
  StridedArray view = view_to_read(name, tensor, blocks);
  if (view.size() > 0 && view.width() > 0 && overlaps_itself(view)) {
    reject(std::string(name) + " cannot be written: several of its elements share memory, as in a broadcast view");
  }
  return view;
}

Scalar scalar_of(const char* name, const aclScalar* scalar) { return *Scalars::all().find(name, scalar); }

std::shared_ptr<const std::vector<int64_t>> integers_of(const char* name, const aclIntArray* array) {
  return Arrays::all().find(name, array);
}

}  // namespace ascend::acl

using namespace ascend;
using namespace ascend::acl;

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t* stride,
                           int64_t offset, aclFormat format, const int64_t* storageDims, uint64_t storageDimsNum,
                           void* tensorData) {
  return created(__func__, [&] {
    const Shape shape = copied("viewDims", viewDims, viewDimsNum, kMostAxes);
    const Shape storage = storageDims ? copied("storageDims", storageDims, storageDimsNum, kMostAxes) : shape;
    Description given{shape, element_type(dataType), {}, offset, format, storage, static_cast<char*>(tensorData)};
    if (stride) given.strides = copied("stride", stride, viewDimsNum, kMostAxes);
    return Tensors::all().add(std::make_shared<Description>(std::move(given)));
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return created(__func__, [&] {
    require("value", value);
    Scalar scalar{element_type(dataType), 0};
    std::memcpy(&scalar.bits, value, width_of(scalar.element.type));
    return Scalars::all().add(std::make_shared<Scalar>(std::move(scalar)));
  });
}

aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size) {
  return created(__func__, [&] {
    return Arrays::all().add(std::make_shared<std::vector<int64_t>>(copied("value", value, size, kLongestArray)));
  });
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return destroy<Tensors>(__func__, "tensor", tensor); }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return destroy<Scalars>(__func__, "scalar", scalar); }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return destroy<Arrays>(__func__, "array", array); }
