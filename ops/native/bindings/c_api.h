/* The entry points behind the NumPy-facing calls. They are private to the Python package.
 *
 * A request is a list of 64-bit words, so that ctypes converts a single argument. An array in it may have any layout:
 *     address, ONNX type, the type's name, 1 if its bytes are swapped, a list of sizes, a list of strides in bytes
 * A row-major array needs no strides. Type 0 is one that the domain lacks, or an optional input that is left out.
 * A list is its length and then its items. A text is a list of bytes, and a float has the bits of a double.
 * Each call returns 0, or a fault (1 index, 2 type, 3 value, 4 memory, 5 missing) and then has written nothing.
 */
#pragma once

#include <stdint.h>

#if defined(_WIN32)
#define ASCEND_EXPORT __declspec(dllexport)
#else
#define ASCEND_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Words: the operator's name; a list of attributes, each its name, its ONNX attribute type and its value; what is
 * known of the output (see core/array_call.h); the inputs; the output. */
ASCEND_EXPORT int ascend_run(const int64_t* words, int64_t count);

/* Words: a fill, which is data, dim, index and value. */
ASCEND_EXPORT int ascend_fill_in_place(const int64_t* words, int64_t count);

/* The two-phase calls: see plans.h and executor.h in ops/aclnn/native.
 * Words to check: the argument's name and its array.
 * Words to plan: the call's name, and its arguments in CANN's order, as arrays, integers and a fill. */
ASCEND_EXPORT int ascend_check_fillable(const int64_t* words, int64_t count);
ASCEND_EXPORT int ascend_plan(const int64_t* words, int64_t count, void** executor, int64_t* workspace_size);
ASCEND_EXPORT int ascend_make_repeatable(void* executor);
ASCEND_EXPORT int ascend_claim(void* executor, const char* call, char* workspace, int64_t claimed_size,
                               int64_t real_size);
ASCEND_EXPORT int ascend_execute(void* executor, char* workspace);
ASCEND_EXPORT void ascend_release(void* executor);

/* For tests and benchmarks, until the next call of this: every kernel that has the strategy takes it wherever it
 * fits, or with `avoid` only as its last resort. Null lets the kernels choose again. */
ASCEND_EXPORT int ascend_prefer_strategy(const char* name, int avoid);

/* The strategy of the kernel that this thread ran last. */
ASCEND_EXPORT const char* ascend_last_strategy(void);

/* The table of operators, as JSON. */
ASCEND_EXPORT const char* ascend_operators(void);

/* Why this thread's last call failed. */
ASCEND_EXPORT const char* ascend_last_error(void);

/* The kernels in use: "avx2" or "portable". Null if ASCEND_ONNX_ISA names neither. */
ASCEND_EXPORT const char* ascend_instruction_set(void);

#ifdef __cplusplus
}
#endif
