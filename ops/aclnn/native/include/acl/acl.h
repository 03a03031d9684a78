/* The part of CANN's runtime that a program needs around its operator calls, on a CPU. From ascend-onnx, which is
 * independent of Huawei. Names and numbers are those of CANN's public manual. docs/cann.md gives the rules. */
#ifndef ASCEND_ONNX_ACL_H_
#define ASCEND_ONNX_ACL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define ASCEND_ACL_API __attribute__((visibility("default")))
#elif defined(ASCEND_ACL_BUILDING)
#define ASCEND_ACL_API __declspec(dllexport)
#else
#define ASCEND_ACL_API
#endif

/* As in C, an enumeration may hold any int. */
#ifdef __cplusplus
#define ASCEND_ACL_ENUM enum : int
extern "C" {
#else
#define ASCEND_ACL_ENUM enum
#endif

typedef int aclError;
typedef void* aclrtStream;
typedef uint16_t aclFloat16;

#define ACL_SUCCESS 0
#define ACL_ERROR_NONE 0
#define ACL_ERROR_INVALID_PARAM 100000
#define ACL_ERROR_REPEAT_INITIALIZE 100002
#define ACL_ERROR_BAD_ALLOC 200000

/* clang-format off */
typedef ASCEND_ACL_ENUM {
  ACL_DT_UNDEFINED = -1,
  ACL_FLOAT = 0,
  ACL_FLOAT16 = 1,
  ACL_INT8 = 2,
  ACL_INT32 = 3,
  ACL_UINT8 = 4,
  ACL_INT16 = 6,
  ACL_UINT16 = 7,
  ACL_UINT32 = 8,
  ACL_INT64 = 9,
  ACL_UINT64 = 10,
  ACL_DOUBLE = 11,
  ACL_BOOL = 12,
  ACL_STRING = 13,
  ACL_COMPLEX64 = 16,
  ACL_COMPLEX128 = 17,
  ACL_BF16 = 27,
  ACL_INT4 = 29,
  ACL_UINT1 = 30,
  ACL_COMPLEX32 = 33
} aclDataType;

typedef ASCEND_ACL_ENUM {
  ACL_FORMAT_UNDEFINED = -1,
  ACL_FORMAT_NCHW = 0,
  ACL_FORMAT_NHWC = 1,
  ACL_FORMAT_ND = 2,
  ACL_FORMAT_NC1HWC0 = 3,
  ACL_FORMAT_FRACTAL_Z = 4,
  ACL_FORMAT_NC1HWC0_C04 = 12,
  ACL_FORMAT_HWCN = 16,
  ACL_FORMAT_NDHWC = 27,
  ACL_FORMAT_FRACTAL_NZ = 29,
  ACL_FORMAT_NCDHW = 30,
  ACL_FORMAT_NDC1HWC0 = 32,
  ACL_FRACTAL_Z_3D = 33,
  ACL_FORMAT_NC = 35,
  ACL_FORMAT_NCL = 47
} aclFormat;

typedef ASCEND_ACL_ENUM {
  ACL_MEM_MALLOC_HUGE_FIRST = 0,
  ACL_MEM_MALLOC_HUGE_ONLY = 1,
  ACL_MEM_MALLOC_NORMAL_ONLY = 2,
  ACL_MEM_MALLOC_HUGE_FIRST_P2P = 3,
  ACL_MEM_MALLOC_HUGE_ONLY_P2P = 4,
  ACL_MEM_MALLOC_NORMAL_ONLY_P2P = 5,
  ACL_MEM_TYPE_LOW_BAND_WIDTH = 0x0100,
  ACL_MEM_TYPE_HIGH_BAND_WIDTH = 0x1000
} aclrtMemMallocPolicy;

typedef ASCEND_ACL_ENUM {
  ACL_MEMCPY_HOST_TO_HOST = 0,
  ACL_MEMCPY_HOST_TO_DEVICE = 1,
  ACL_MEMCPY_DEVICE_TO_HOST = 2,
  ACL_MEMCPY_DEVICE_TO_DEVICE = 3,
  ACL_MEMCPY_DEFAULT = 4
} aclrtMemcpyKind;
/* clang-format on */

/* The configuration is not read. */
ASCEND_ACL_API aclError aclInit(const char* configPath);
ASCEND_ACL_API aclError aclFinalize(void);

/* Every device is this CPU. */
ASCEND_ACL_API aclError aclrtSetDevice(int32_t deviceId);
ASCEND_ACL_API aclError aclrtResetDevice(int32_t deviceId);

/* A call has run by the time that its launch returns. A null stream is the default one. */
ASCEND_ACL_API aclError aclrtCreateStream(aclrtStream* stream);
ASCEND_ACL_API aclError aclrtSynchronizeStream(aclrtStream stream);
ASCEND_ACL_API aclError aclrtDestroyStream(aclrtStream stream);

/* `size` must be above 0. The policy has no effect. */
ASCEND_ACL_API aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy);
ASCEND_ACL_API aclError aclrtFree(void* devPtr);
ASCEND_ACL_API aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind);

/* Why this thread's last failed call failed, once; then null. The text lasts until the thread calls this again. */
ASCEND_ACL_API const char* aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif

#endif
