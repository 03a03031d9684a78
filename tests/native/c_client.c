/* Runs a converted model through onnxruntime's C API, as a server without Python would.
 * Usage: c_client LIBRARY MODEL, where write_c_client_model.py wrote the model. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kClasses = 21, kHeight = 5, kWidth = 67, kPixels = kHeight * kWidth };

static const OrtApi* ort;

static void require(int holds, const char* complaint) {
  if (holds) return;
  fprintf(stderr, "FAILED: %s\n", complaint);
  exit(1);
}

static void check(OrtStatus* status) {
  if (status) require(0, ort->GetErrorMessage(status));
}

/* The model has no function bodies, so only the library can run its ascend node. */
static void check_that_it_needs_the_library(OrtEnv* env, OrtSessionOptions* options, const char* model) {
  OrtSession* session = NULL;
  OrtStatus* status = ort->CreateSession(env, model, options, &session);
  require(status != NULL, "the model loads without the library");
  require(strstr(ort->GetErrorMessage(status), "ascend") != NULL, ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
}

static void check_one_hot(OrtValue* output, const int64_t* labels) {
  const int64_t expected_shape[4] = {1, kClasses, kHeight, kWidth};
  int64_t shape[4];
  size_t rank;
  OrtTensorTypeAndShapeInfo* info;
  check(ort->GetTensorTypeAndShape(output, &info));
  check(ort->GetDimensionsCount(info, &rank));
  require(rank == 4, "the output has the wrong rank");
  check(ort->GetDimensions(info, shape, rank));
  require(memcmp(shape, expected_shape, sizeof shape) == 0, "the output has the wrong shape");
  ort->ReleaseTensorTypeAndShapeInfo(info);

  void* data;
  check(ort->GetTensorMutableData(output, &data));
  const float* planes = data;
  for (int at = 0; at < kClasses * kPixels; ++at) {
    require(planes[at] == (labels[at % kPixels] == at / kPixels ? 1.0f : 0.0f), "the output has a wrong value");
  }
}

static void run(OrtSession* session) {
  const int64_t shape[3] = {1, kHeight, kWidth};
  int64_t labels[kPixels];
  for (int at = 0; at < kPixels; ++at) labels[at] = at * 11 % kClasses;

  OrtAllocator* allocator;
  OrtMemoryInfo* memory;
  OrtValue *input, *output = NULL;
  char *input_name, *output_name;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
  check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, labels, sizeof labels, shape, 3,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &input));
  check(ort->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)&output_name, 1, &output));
  check_one_hot(output, labels);

  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  ort->ReleaseMemoryInfo(memory);
  check(ort->AllocatorFree(allocator, input_name));
  check(ort->AllocatorFree(allocator, output_name));
}

int main(int count, char** arguments) {
  require(count == 3, "usage: c_client LIBRARY MODEL");
  const char *library = arguments[1], *model = arguments[2];
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  require(ort != NULL, "onnxruntime is older than its header");

  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "c_client", &env));
  check(ort->CreateSessionOptions(&options));
  check_that_it_needs_the_library(env, options, model);

  check(ort->RegisterCustomOpsLibrary_V2(options, library));
  check(ort->CreateSession(env, model, options, &session));
  ort->ReleaseSessionOptions(options);
  run(session);

  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  printf("The native kernel gave the right output in onnxruntime %s.\n", OrtGetApiBase()->GetVersionString());
  return 0;
}
