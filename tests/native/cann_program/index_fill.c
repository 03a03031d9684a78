/* CANN's IndexFillTensor from plain C: rows into a second tensor, then columns in place, then a call that fails. */
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_index_fill_tensor.h"

enum { kSide = 3, kBytes = kSide * kSide * sizeof(float) };

static void check(int status) {
  if (status == ACL_SUCCESS) return;
  fprintf(stderr, "%s\n", aclGetRecentErrMsg());
  exit(1);
}

static aclTensor* new_matrix(void** memory) {
  const int64_t shape[] = {kSide, kSide}, strides[] = {kSide, 1};
  check(aclrtMalloc(memory, kBytes, ACL_MEM_MALLOC_HUGE_FIRST));
  return aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, shape, 2, *memory);
}

static void print(const void* memory, aclrtStream stream) {
  float rows[kSide][kSide];
  check(aclrtSynchronizeStream(stream));
  check(aclrtMemcpy(rows, sizeof rows, memory, kBytes, ACL_MEMCPY_DEVICE_TO_HOST));
  for (int row = 0; row < kSide; ++row) printf("%g %g %g\n", rows[row][0], rows[row][1], rows[row][2]);
}

int main(void) {
  aclrtStream stream;
  check(aclInit(NULL));
  check(aclrtSetDevice(0));
  check(aclrtCreateStream(&stream));

  const float numbers[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  const int64_t positions[] = {0, 2};
  float zero = 0;
  void *self_memory, *out_memory;
  aclTensor *self = new_matrix(&self_memory), *out = new_matrix(&out_memory);
  aclIntArray* index = aclCreateIntArray(positions, 2);
  aclScalar* value = aclCreateScalar(&zero, ACL_FLOAT);
  check(aclrtMemcpy(self_memory, kBytes, numbers, sizeof numbers, ACL_MEMCPY_HOST_TO_DEVICE));

  uint64_t size;
  aclOpExecutor* executor;
  check(aclnnIndexFillTensorGetWorkspaceSize(self, 0, index, value, out, &size, &executor));
  check(aclnnIndexFillTensor(NULL, size, executor, stream)); /* these tensors need no workspace */
  print(out_memory, stream);

  check(aclnnInplaceIndexFillTensorGetWorkspaceSize(self, 1, index, value, &size, &executor));
  check(aclSetAclOpExecutorRepeatable(executor));
  for (int run = 0; run < 2; ++run) check(aclnnInplaceIndexFillTensor(NULL, size, executor, stream));
  check(aclDestroyAclOpExecutor(executor));
  print(self_memory, stream);

  if (aclnnInplaceIndexFillTensorGetWorkspaceSize(self, 2, index, value, &size, &executor)) puts(aclGetRecentErrMsg());

  check(aclDestroyTensor(self));
  check(aclDestroyTensor(out));
  check(aclDestroyIntArray(index));
  check(aclDestroyScalar(value));
  check(aclrtFree(self_memory));
  check(aclrtFree(out_memory));
  check(aclrtDestroyStream(stream));
  check(aclrtResetDevice(0));
  check(aclFinalize());
  return 0;
}
