// The part of onnxruntime's C ABI (version 18) that the adapter uses. Its wheels ship no headers.
// tests/native/check_ort_abi.cc holds every number and layout here against the real header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ascend::ort {

constexpr uint32_t kApiVersion = 18;
constexpr int kInvalidArgument = 2;
constexpr int kArenaAllocator = 1, kDefaultMemory = 0;
constexpr int kIntegerAttribute = 1, kFloatAttribute = 3, kTextAttribute = 5;

struct Allocator;
struct MemoryInfo;
struct Op;
struct OpAttr;
struct Status;
struct SessionOptions;
struct Domain;
struct KernelInfo;
struct KernelContext;
struct Value;
struct TypeAndShape;
struct CustomOp;

// OrtApi is a table of function pointers. Each entry is (name, place in the table, result, parameters).
#define ASCEND_ORT_FUNCTIONS(X)                                                                                       \
  X(CreateStatus, 0, Status*, (int, const char*))                                                                     \
  X(GetErrorMessage, 2, const char*, (const Status*))                                                                 \
  X(CreateCustomOpDomain, 26, Status*, (const char*, Domain**))                                                       \
  X(CustomOpDomain_Add, 27, Status*, (Domain*, const CustomOp*))                                                      \
  X(AddCustomOpDomain, 28, Status*, (SessionOptions*, Domain*))                                                       \
  X(CreateTensorWithDataAsOrtValue, 49, Status*,                                                                      \
    (const MemoryInfo*, void*, size_t, const int64_t*, size_t, int, Value**))                                         \
  X(GetTensorMutableData, 51, Status*, (Value*, void**))                                                              \
  X(GetTensorElementType, 60, Status*, (const TypeAndShape*, int*))                                                   \
  X(GetDimensionsCount, 61, Status*, (const TypeAndShape*, size_t*))                                                  \
  X(GetDimensions, 62, Status*, (const TypeAndShape*, int64_t*, size_t))                                              \
  X(GetTensorTypeAndShape, 65, Status*, (const Value*, TypeAndShape**))                                               \
  X(CreateCpuMemoryInfo, 69, Status*, (int, int, MemoryInfo**))                                                       \
  X(AllocatorAlloc, 75, Status*, (Allocator*, size_t, void**))                                                        \
  X(AllocatorFree, 76, Status*, (Allocator*, void*))                                                                  \
  X(KernelInfoGetAttribute_float, 85, Status*, (const KernelInfo*, const char*, float*))                              \
  X(KernelInfoGetAttribute_int64, 86, Status*, (const KernelInfo*, const char*, int64_t*))                            \
  X(KernelInfoGetAttribute_string, 87, Status*, (const KernelInfo*, const char*, char*, size_t*))                     \
  X(KernelContext_GetInputCount, 88, Status*, (const KernelContext*, size_t*))                                        \
  X(KernelContext_GetInput, 90, Status*, (const KernelContext*, size_t, Value**))                                     \
  X(KernelContext_GetOutput, 91, Status*, (KernelContext*, size_t, const int64_t*, size_t, Value**))                  \
  X(ReleaseStatus, 93, void, (Status*))                                                                               \
  X(ReleaseMemoryInfo, 94, void, (MemoryInfo*))                                                                       \
  X(ReleaseValue, 96, void, (Value*))                                                                                 \
  X(ReleaseTensorTypeAndShapeInfo, 99, void, (TypeAndShape*))                                                         \
  X(AddSessionConfigEntry, 130, Status*, (SessionOptions*, const char*, const char*))                                 \
  X(ReleaseAllocator, 132, void, (Allocator*))                                                                        \
  X(KernelInfoGetAttributeArray_float, 162, Status*, (const KernelInfo*, const char*, float*, size_t*))               \
  X(KernelInfoGetAttributeArray_int64, 163, Status*, (const KernelInfo*, const char*, int64_t*, size_t*))             \
  X(CreateOpAttr, 211, Status*, (const char*, const void*, int, int, OpAttr**))                                       \
  X(ReleaseOpAttr, 212, void, (OpAttr*))                                                                              \
  X(CreateOp, 213, Status*,                                                                                           \
    (const KernelInfo*, const char*, const char*, int, const char**, const int*, int, const OpAttr* const*, int, int, \
     int, Op**))                                                                                                      \
  X(InvokeOp, 214, Status*, (const KernelContext*, const Op*, const Value* const*, int, Value* const*, int))          \
  X(ReleaseOp, 215, void, (Op*))                                                                                      \
  X(CopyKernelInfo, 217, Status*, (const KernelInfo*, KernelInfo**))                                                  \
  X(ReleaseKernelInfo, 218, void, (KernelInfo*))                                                                      \
  X(KernelInfo_GetInputCount, 230, Status*, (const KernelInfo*, size_t*))                                             \
  X(KernelInfo_GetOutputCount, 231, Status*, (const KernelInfo*, size_t*))                                            \
  X(HasSessionConfigEntry, 237, Status*, (const SessionOptions*, const char*, int*))                                  \
  X(GetSessionConfigEntry, 238, Status*, (const SessionOptions*, const char*, char*, size_t*))                        \
  X(KernelInfoGetConstantInput_tensor, 249, Status*, (const KernelInfo*, size_t, int*, const Value**))                \
  X(KernelContext_GetAllocator, 253, Status*, (const KernelContext*, const MemoryInfo*, Allocator**))                 \
  X(KernelContext_ParallelFor, 274, Status*, (const KernelContext*, void (*)(void*, size_t), size_t, size_t, void*))

struct Api {
  using Entry = void (*)();

#define ASCEND_ORT_CALL(name, place, Result, Parameters)                       \
  template <class... Arguments>                                                \
  Result name(Arguments... arguments) const {                                  \
    return reinterpret_cast<Result(*) Parameters>(table[place])(arguments...); \
  }
  ASCEND_ORT_FUNCTIONS(ASCEND_ORT_CALL)
#undef ASCEND_ORT_CALL

  const Entry* table;
};

struct ApiBase {
  const Api::Entry* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

struct CustomOp {
  uint32_t version;
  void* CreateKernel;
  const char* (*GetName)(const CustomOp*);
  const char* (*GetExecutionProviderType)(const CustomOp*);
  int (*GetInputType)(const CustomOp*, size_t);
  size_t (*GetInputTypeCount)(const CustomOp*);
  int (*GetOutputType)(const CustomOp*, size_t);
  size_t (*GetOutputTypeCount)(const CustomOp*);
  void* KernelCompute;
  void (*KernelDestroy)(void* kernel);
  int (*GetInputCharacteristic)(const CustomOp*, size_t);
  int (*GetOutputCharacteristic)(const CustomOp*, size_t);
  int (*GetInputMemoryType)(const CustomOp*, size_t);
  int (*GetVariadicInputMinArity)(const CustomOp*);
  int (*GetVariadicInputHomogeneity)(const CustomOp*);
  int (*GetVariadicOutputMinArity)(const CustomOp*);
  int (*GetVariadicOutputHomogeneity)(const CustomOp*);
  Status* (*CreateKernelV2)(const CustomOp*, const Api::Entry*, const KernelInfo*, void** kernel);
  Status* (*KernelComputeV2)(void* kernel, KernelContext*);
  void* InferOutputShapeFn;
  int (*GetStartVersion)(const CustomOp*);
  int (*GetEndVersion)(const CustomOp*);
  size_t (*GetMayInplace)(int** inputs, int** outputs);
  void (*ReleaseMayInplace)(int* inputs, int* outputs);
  void* GetAliasMap;
  void* ReleaseAliasMap;
};

}  // namespace ascend::ort
