/* CANN's OneHot on a CPU. From ascend-onnx; see acl/acl.h. */
#ifndef ASCEND_ONNX_ACLNN_ONE_HOT_H_
#define ASCEND_ONNX_ACLNN_ONE_HOT_H_

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Plans the one-hot encoding of the indices `self`. The first element of onValue and offValue counts. */
ASCEND_ACL_API aclnnStatus aclnnOneHotGetWorkspaceSize(const aclTensor* self, int numClasses, const aclTensor* onValue,
                                                       const aclTensor* offValue, int64_t axis, aclTensor* out,
                                                       uint64_t* workspaceSize, aclOpExecutor** executor);
ASCEND_ACL_API aclnnStatus aclnnOneHot(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                       aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
