// Compiles only if ort_abi.h agrees with onnxruntime's own header.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "bindings/ort_abi.h"
#include "core/tensor.h"

namespace {

namespace ort = ascend::ort;
using namespace ort;  // for the types in ASCEND_ORT_FUNCTIONS

// A type as the calling convention sees it: all pointers are alike, and an enum is an int.
template <class T>
using Passed = std::conditional_t<std::is_pointer_v<T>, void*, std::conditional_t<std::is_enum_v<T>, int, T>>;

template <class Result, class... Parameters>
auto convention(Result (*)(Parameters...)) -> Passed<Result> (*)(Passed<Parameters>...);

// A field that the adapter leaves null is declared as void*.
template <class Ours, class Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_function_v<std::remove_pointer_t<Ours>>) {
    return std::is_same_v<decltype(convention(Ours{})), decltype(convention(Theirs{}))>;
  } else {
    return std::is_same_v<Ours, Passed<Theirs>>;
  }
}

static_assert(ort::kApiVersion <= ORT_API_VERSION);
static_assert(ort::kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(ort::kArenaAllocator == OrtArenaAllocator && ort::kDefaultMemory == OrtMemTypeDefault);
static_assert(ort::kIntegerAttribute == ORT_OP_ATTR_INT && ort::kFloatAttribute == ORT_OP_ATTR_FLOAT);
static_assert(ort::kTextAttribute == ORT_OP_ATTR_STRING);
static_assert(INPUT_OUTPUT_REQUIRED == 0 && INPUT_OUTPUT_OPTIONAL == 1 && OrtMemTypeDefault == 0);

#define CHECK_FUNCTION(name, place, Result, Parameters)                            \
  static_assert(offsetof(OrtApi, name) == place * sizeof(ort::Api::Entry), #name); \
  static_assert(passed_alike<Result(*) Parameters, decltype(OrtApi::name)>(), #name);
ASCEND_ORT_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_FIELD(Struct, name)                                                   \
  static_assert(offsetof(ort::Struct, name) == offsetof(Ort##Struct, name), #name); \
  static_assert(passed_alike<decltype(ort::Struct::name), decltype(Ort##Struct::name)>(), #name)

CHECK_FIELD(ApiBase, GetApi);
CHECK_FIELD(ApiBase, GetVersionString);
static_assert(sizeof(ort::ApiBase) == sizeof(OrtApiBase));

CHECK_FIELD(CustomOp, version);
CHECK_FIELD(CustomOp, CreateKernel);
CHECK_FIELD(CustomOp, GetName);
CHECK_FIELD(CustomOp, GetExecutionProviderType);
CHECK_FIELD(CustomOp, GetInputType);
CHECK_FIELD(CustomOp, GetInputTypeCount);
CHECK_FIELD(CustomOp, GetOutputType);
CHECK_FIELD(CustomOp, GetOutputTypeCount);
CHECK_FIELD(CustomOp, KernelCompute);
CHECK_FIELD(CustomOp, KernelDestroy);
CHECK_FIELD(CustomOp, GetInputCharacteristic);
CHECK_FIELD(CustomOp, GetOutputCharacteristic);
CHECK_FIELD(CustomOp, GetInputMemoryType);
CHECK_FIELD(CustomOp, GetVariadicInputMinArity);
CHECK_FIELD(CustomOp, GetVariadicInputHomogeneity);
CHECK_FIELD(CustomOp, GetVariadicOutputMinArity);
CHECK_FIELD(CustomOp, GetVariadicOutputHomogeneity);
CHECK_FIELD(CustomOp, CreateKernelV2);
CHECK_FIELD(CustomOp, KernelComputeV2);
CHECK_FIELD(CustomOp, InferOutputShapeFn);
CHECK_FIELD(CustomOp, GetStartVersion);
CHECK_FIELD(CustomOp, GetEndVersion);
CHECK_FIELD(CustomOp, GetMayInplace);
CHECK_FIELD(CustomOp, ReleaseMayInplace);
CHECK_FIELD(CustomOp, GetAliasMap);
CHECK_FIELD(CustomOp, ReleaseAliasMap);
// A field added to CustomOp must be added above.
static_assert(sizeof(ort::CustomOp) == offsetof(OrtCustomOp, ReleaseAliasMap) + sizeof(void*));

#define CHECK_TYPE(ours, theirs) \
  static_assert(static_cast<int>(ascend::Type::ours) == ONNX_TENSOR_ELEMENT_DATA_TYPE_##theirs)

CHECK_TYPE(kFloat32, FLOAT);
CHECK_TYPE(kFloat64, DOUBLE);
CHECK_TYPE(kFloat16, FLOAT16);
CHECK_TYPE(kBfloat16, BFLOAT16);
CHECK_TYPE(kBool, BOOL);
CHECK_TYPE(kInt8, INT8);
CHECK_TYPE(kInt16, INT16);
CHECK_TYPE(kInt32, INT32);
CHECK_TYPE(kInt64, INT64);
CHECK_TYPE(kUint8, UINT8);
CHECK_TYPE(kUint16, UINT16);
CHECK_TYPE(kUint32, UINT32);
CHECK_TYPE(kUint64, UINT64);

}  // namespace
