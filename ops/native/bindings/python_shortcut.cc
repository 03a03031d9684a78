// Python functions that run a call on plain NumPy arrays from start to end, where ctypes alone would cost more than a
// small kernel. They return None for anything unusual or wrong, having written nothing: the Python code then converts
// the arguments or words the error.
//
// The library links no Python. ops/arrays/shortcut.py lends it the functions of the stable ABI and of NumPy that it needs.
#include <cfloat>
#include <cmath>
#include <cstring>

#include "bindings/array_call.h"
#include "bindings/c_api.h"

namespace ascend {
namespace {

struct Object;

// What follows an ndarray's object header. NumPy's C ABI fixes it.
struct ArrayFields {
  char* data;
  int rank;
  const intptr_t *shape, *strides;
  Object *base, *dtype;
  int flags;
};

constexpr int kDense = 0x0101, kWriteable = 0x0400, kWarnOnWrite = INT32_MIN;
constexpr int kTypeNumbers = 17;

using MakeArray = Object* (*)(int rank, const intptr_t* shape, Object* dtype, int column_major);

// In the order in which ops/arrays/shortcut.py lists them.
struct Python {
  intptr_t header_bytes, lazily_zeroed_bytes;
  Object *none, *integer_type, *float_type, *array_type;
  Object* dtypes[kTypeNumbers];  // by ONNX number
  void (*keep)(Object*);
  void (*release)(Object*);
  long long (*as_integer)(Object*, int* overflow);
  double (*as_double)(Object*);
  void (*clear_error)();
  void* (*unlock)();
  void (*lock)(void*);
  MakeArray empty, zeros;
} python;

// Other Python threads run during calls on this many bytes or more. A shorter one is over before they could start.
constexpr int64_t kUnlockedBytes = 128 << 10;

const char* past_header(Object* object) { return reinterpret_cast<const char*>(object) + python.header_bytes; }

// The header ends with the object's type.
bool has_type(Object* object, Object* type) {
  return reinterpret_cast<Object* const*>(past_header(object))[-1] == type;
}

const ArrayFields& fields_of(Object* array) { return *reinterpret_cast<const ArrayFields*>(past_header(array)); }

bool read_integer(Object* object, int64_t& value) {
  if (!has_type(object, python.integer_type)) return false;
  int overflow = 0;
  value = python.as_integer(object, &overflow);
  return !overflow;
}

bool read_type(Object* dtype, Type& type) {
  type = static_cast<Type>(std::find(python.dtypes, python.dtypes + kTypeNumbers, dtype) - python.dtypes);
  return width_of(type) > 0;
}

bool read_array(Object* object, Tensor& tensor, int needed_flags = kDense) {
  if (!has_type(object, python.array_type)) return false;
  const ArrayFields& array = fields_of(object);
  if ((array.flags & (needed_flags | kWarnOnWrite)) != needed_flags) return false;
  tensor.data = array.data;
  tensor.shape.assign(array.shape, array.shape + array.rank);
  return read_type(array.dtype, tensor.type);
}

template <class T, class Number>
bool store(Number number, uint64_t& storage) {
  const auto value = static_cast<T>(number);
  std::memcpy(&storage, &value, sizeof value);
  return std::is_floating_point_v<T> || (static_cast<Number>(value) == number && (value > 0) == (number > 0));
}

// A Python number that `type` plainly holds.
bool read_number(Object* object, Type type, uint64_t& storage) {
  int64_t whole = 0;
  const bool is_whole = read_integer(object, whole);
  if (type == Type::kFloat32 || type == Type::kFloat64) {
    if (!is_whole && !has_type(object, python.float_type)) return false;
    const double number = is_whole ? static_cast<double>(whole) : python.as_double(object);
    if (type == Type::kFloat64) return store<double>(number, storage);
    return (std::fabs(number) <= FLT_MAX || !std::isfinite(number)) && store<float>(number, storage);
  }
  if (!is_whole) return false;
  if (type == Type::kBool) return store<bool>(whole, storage);
  if (type == Type::kInt8) return store<int8_t>(whole, storage);
  if (type == Type::kInt16) return store<int16_t>(whole, storage);
  if (type == Type::kInt32) return store<int32_t>(whole, storage);
  if (type == Type::kInt64) return store<int64_t>(whole, storage);
  if (type == Type::kUint8) return store<uint8_t>(whole, storage);
  if (type == Type::kUint16) return store<uint16_t>(whole, storage);
  if (type == Type::kUint32) return store<uint32_t>(whole, storage);
  return type == Type::kUint64 && store<uint64_t>(whole, storage);
}

// What the interpreter must get back after a call, whether it failed or not.
struct Borrowed {
  void* thread = nullptr;
  Object* result = nullptr;  // a reference of our own

  void unlock_for(int64_t bytes) {
    if (bytes >= kUnlockedBytes) thread = python.unlock();
  }
};

class PythonCall : public ArrayCall {
 public:
  explicit PythonCall(Borrowed& borrowed) : borrowed_(borrowed) {}

  bool read_input(size_t at, Object* object, Type type_of_number) {
    if (has_type(object, python.array_type)) return read_array(object, inputs[at]);
    inputs[at].data = reinterpret_cast<const char*>(&numbers_[at]);
    inputs[at].type = type_of_number;
    return read_number(object, type_of_number, numbers_[at]);
  }

  bool write_to(Object* array, Tensor& tensor) {
    python.keep(borrowed_.result = array);
    return read_array(array, tensor, kDense | kWriteable);
  }

  char* allocate(const Shape& shape) override {
    const int64_t bytes = product(shape) * out.width();
    char* data = borrowed_.result ? ArrayCall::allocate(shape) : make_result(shape, bytes);
    borrowed_.unlock_for(std::max({bytes, inputs[1].bytes(), inputs[2].bytes()}));
    return data;
  }

 private:
  char* make_result(const Shape& shape, int64_t bytes) {
    output_is_zero = mostly_zero && bytes >= python.lazily_zeroed_bytes;
    Object* dtype = python.dtypes[static_cast<int>(out.type)];
    python.keep(dtype);  // NumPy takes this reference
    borrowed_.result = (output_is_zero ? python.zeros : python.empty)(
        static_cast<int>(shape.size()), reinterpret_cast<const intptr_t*>(shape.data()), dtype, 0);
    if (borrowed_.result) return fields_of(borrowed_.result).data;
    python.clear_error();
    throw Error(Fault::kMemory, "NumPy made no array");
  }

  Borrowed& borrowed_;
  uint64_t numbers_[kMaxInputs];
};

// Arguments: the operator's number, the element type, out or None, the attributes, the inputs.
// An element type of None stands for that of input 0.
bool run(Object* const* arguments, size_t count, Borrowed& borrowed) {
  int64_t number = 0;
  if (count < 3 || !read_integer(arguments[0], number)) return false;
  const Operator& op = operator_number(number);
  if (count != 3 + op.attributes.size() + op.inputs.size()) return false;
  Object *const dtype = arguments[1], *const out = arguments[2];
  Object* const* next = arguments + 3;
  Attributes attributes;
  for (const AttributeSpec& spec : op.attributes) {
    if (!read_integer(*next++, attributes.*spec.field)) return false;
  }
  PythonCall call(borrowed);
  if (!read_array(next[0], call.inputs[0])) return false;
  Type element = call.inputs[0].type;
  if (dtype != python.none && !read_type(dtype, element)) return false;
  for (size_t at = 1; at < op.inputs.size(); ++at) {
    if (!call.read_input(at, next[at], op.inputs[at].types.empty() ? element : Type::kInt64)) return false;
  }
  call.out.type = element;
  call.keep_output_on_failure = out != python.none;
  if (out != python.none && (!call.write_to(out, call.out) || call.out.type != element)) return false;
  call.execute(op, attributes);
  return true;
}

// Arguments: data, dim, index, value.
bool fill_in_place(Object* const* arguments, size_t count, Borrowed& borrowed) {
  PythonCall call(borrowed);
  Tensor& data = call.inputs[0];
  int64_t dim = 0;
  if (count != 4 || !call.write_to(arguments[0], data) || !read_integer(arguments[1], dim)) return false;
  if (!call.read_input(1, arguments[2], Type::kInt64) || !call.read_input(2, arguments[3], data.type)) return false;
  const intptr_t* first_stride = fields_of(arguments[0]).strides;
  const Shape strides(first_stride, first_stride + data.rank());
  borrowed.unlock_for(data.bytes());
  call.execute_fill_in_place(dim, strides);
  return true;
}

template <bool (*Body)(Object* const*, size_t, Borrowed&)>
Object* entry(Object*, Object* const* arguments, intptr_t count) {
  Borrowed borrowed;
  bool done;
  try {
    done = Body(arguments, static_cast<size_t>(count), borrowed);
  } catch (const std::exception&) {
    done = false;
  }
  // Outside the try block, because this ends a daemon thread by unwinding it if the interpreter is shutting down.
  if (borrowed.thread) python.lock(borrowed.thread);
  if (done) return borrowed.result;
  python.release(borrowed.result);
  python.keep(python.none);
  return python.none;
}

// CPython's PyMethodDef.
struct Method {
  const char* name;
  Object* (*function)(Object*, Object* const*, intptr_t);
  int convention = 0x80;  // METH_FASTCALL
  const char* doc = nullptr;
};

Method methods[] = {{"run", entry<run>}, {"fill_in_place", entry<fill_in_place>}, {nullptr, nullptr, 0}};

}  // namespace
}  // namespace ascend

void* ascend_python_methods(const void* lent, int64_t bytes) {
  if (bytes != sizeof ascend::python || sizeof(intptr_t) != sizeof(int64_t)) return nullptr;
  std::memcpy(&ascend::python, lent, sizeof ascend::python);
  return ascend::methods;
}
