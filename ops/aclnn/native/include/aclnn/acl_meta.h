/* The arguments and executors of CANN's two-phase calls. From ascend-onnx; see acl/acl.h. */
#ifndef ASCEND_ONNX_ACL_META_H_
#define ASCEND_ONNX_ACL_META_H_

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t aclnnStatus;
typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclOpExecutor aclOpExecutor;

#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 161001
#define ACLNN_ERR_PARAM_INVALID 161002
#define ACLNN_ERR_INNER 561000
#define ACLNN_ERR_INNER_NULLPTR 561103

/* The three makers copy their arguments, but for a tensor's data. They return null if they fail.
 *
 * Strides and offset count elements. Null strides are those of a contiguous tensor, and null storageDims are viewDims.
 * The first phase of a call checks that the view stays inside its storage. */
ASCEND_ACL_API aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                                          const int64_t* stride, int64_t offset, aclFormat format,
                                          const int64_t* storageDims, uint64_t storageDimsNum, void* tensorData);
ASCEND_ACL_API aclScalar* aclCreateScalar(void* value, aclDataType dataType);
ASCEND_ACL_API aclIntArray* aclCreateIntArray(const int64_t* value, uint64_t size);

/* Null is accepted. An executor that was planned with the argument stays good. */
ASCEND_ACL_API aclnnStatus aclDestroyTensor(const aclTensor* tensor);
ASCEND_ACL_API aclnnStatus aclDestroyScalar(const aclScalar* scalar);
ASCEND_ACL_API aclnnStatus aclDestroyIntArray(const aclIntArray* array);

/* An executor is destroyed by its first run, unless it was made repeatable before. */
ASCEND_ACL_API aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
ASCEND_ACL_API aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);

#ifdef __cplusplus
}
#endif

#endif
