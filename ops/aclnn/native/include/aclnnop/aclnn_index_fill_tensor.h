/* CANN's IndexFillTensor on a CPU. From ascend-onnx; see acl/acl.h. */
#ifndef ASCEND_ONNX_ACLNN_INDEX_FILL_TENSOR_H_
#define ASCEND_ONNX_ACLNN_INDEX_FILL_TENSOR_H_

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Plans a copy of `self` in which the slices `index` along `dim` hold `value`. */
ASCEND_ACL_API aclnnStatus aclnnIndexFillTensorGetWorkspaceSize(const aclTensor* self, int64_t dim,
                                                                const aclIntArray* index, const aclScalar* value,
                                                                aclTensor* out, uint64_t* workspaceSize,
                                                                aclOpExecutor** executor);
ASCEND_ACL_API aclnnStatus aclnnIndexFillTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                                aclrtStream stream);

/* Plans to write `value` to the slices `index` of `selfRef` along `dim`. */
ASCEND_ACL_API aclnnStatus aclnnInplaceIndexFillTensorGetWorkspaceSize(aclTensor* selfRef, int64_t dim,
                                                                       const aclIntArray* index, const aclScalar* value,
                                                                       uint64_t* workspaceSize,
                                                                       aclOpExecutor** executor);
ASCEND_ACL_API aclnnStatus aclnnInplaceIndexFillTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                                       aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
