/* What all of the communication headers stand on. Names that start with pli_ or PLI_ serve these
 * headers' inline code and are not for clients. */
#ifndef PLENUM_BASE_H
#define PLENUM_BASE_H

#include <stddef.h>
#include <stdint.h>

#include <gasnet_config.h>
#include <gasnet_fwd.h>

#ifdef __cplusplus
#define PLI_BEGIN_C extern "C" {
#define PLI_END_C }
#else
#define PLI_BEGIN_C
#define PLI_END_C
#endif

#define PLI_INLINE static inline __attribute__((__always_inline__, __unused__))
#define PLI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PLI_PASTE_(a, b) a##b
#define PLI_PASTE(a, b) PLI_PASTE_(a, b)

/* For a function that may take only nanoseconds: a call into a shared library saves a jump. */
#if __has_attribute(__noplt__)
#define PLI_QUICK __attribute__((__noplt__))
#else
#define PLI_QUICK
#endif

#ifdef __OPTIMIZE__
#define PLI_IS_CONSTANT(value) __builtin_constant_p(value)
#else
#define PLI_IS_CONSTANT(value) 0
#endif

/* ThreadSanitizer does not model fences, and gcc refuses them under it. */
#ifdef __SANITIZE_THREAD__
#define PLI_FENCE(order) __atomic_signal_fence(order)
#else
#define PLI_FENCE(order) __atomic_thread_fence(order)
#endif

#define GASNET_OK 0
#define GASNET_ERR_NOT_INIT 10001
#define GASNET_ERR_RESOURCE 10002
#define GASNET_ERR_BAD_ARG 10003
#define GASNET_ERR_NOT_READY 10004
#define GASNET_ERR_BARRIER_MISMATCH 10005

PLI_BEGIN_C

const char *gasnet_ErrorName(int code);
const char *gasnet_ErrorDesc(int code);

PLI_END_C

#endif
