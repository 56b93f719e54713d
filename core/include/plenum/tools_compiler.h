/* Compiler annotations. UPC++ pastes the expansions of several into a header of its own, so they
 * must leave no name of Plenum's behind. */
#ifndef PLENUM_TOOLS_COMPILER_H
#define PLENUM_TOOLS_COMPILER_H

#include <plenum/base.h>

#define GASNETT_INLINE(name) static __inline__ __attribute__((__always_inline__, __unused__))
#define GASNETT_NEVER_INLINE(name, declarator) __attribute__((__noinline__)) declarator
#define GASNETT_FORMAT_PRINTF(name, format_at, first_at, declarator) \
    __attribute__((__format__(__printf__, format_at, first_at))) declarator
#define GASNETT_FORMAT_PRINTF_FUNCPTR GASNETT_FORMAT_PRINTF

#ifdef GASNETT_USE_RESTRICT
#define GASNETT_RESTRICT GASNETT_USE_RESTRICT
#else
#define GASNETT_RESTRICT __restrict__
#endif

#define GASNETT_NORETURN __attribute__((__noreturn__))
#define GASNETT_MALLOC __attribute__((__malloc__))
#define GASNETT_PURE __attribute__((__pure__))
#define GASNETT_CONST __attribute__((__const__))
#define GASNETT_HOT __attribute__((__hot__))
#define GASNETT_COLD __attribute__((__cold__))
#define GASNETT_DEPRECATED __attribute__((__deprecated__))
#define GASNETT_WARN_UNUSED_RESULT __attribute__((__warn_unused_result__))
#define GASNETT_USED __attribute__((__used__))
#define GASNETT_FALLTHROUGH __attribute__((__fallthrough__));

/* These serve compilers that annotate by pragma. */
#define GASNETT_NORETURNP(name)
#define GASNETT_MALLOCP(name)
#define GASNETT_PUREP(name)
#define GASNETT_CONSTP(name)

#ifndef GASNETT_USE_PRAGMA_GCC_DIAGNOSTIC
#define GASNETT_USE_PRAGMA_GCC_DIAGNOSTIC 1
#endif

#define GASNETT_PREDICT_TRUE(condition) (__builtin_expect(!!(condition), 1))
#define GASNETT_PREDICT_FALSE(condition) (__builtin_expect(!!(condition), 0))
#ifndef if_pt
#define if_pt(condition) if (GASNETT_PREDICT_TRUE(condition))
#define if_pf(condition) if (GASNETT_PREDICT_FALSE(condition))
#endif

#define gasnett_constant_p(expression) __builtin_constant_p(expression)
#ifdef GASNET_DEBUG
#define gasnett_unreachable() __builtin_abort()
#else
#define gasnett_unreachable() __builtin_unreachable()
#endif
#define gasnett_assume(condition) \
    (GASNETT_PREDICT_TRUE(condition) ? (void)0 : gasnett_unreachable())

#define GASNETT_CURRENT_FUNCTION __func__

/* "retain" keeps the text when the linker collects unused sections. */
#if __has_attribute(__retain__)
#define PLI_KEPT __attribute__((__used__, __retain__))
#else
#define PLI_KEPT __attribute__((__used__))
#endif
/* NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared */
#define GASNETT_IDENT(name, text) \
    extern const char name[];     \
    PLI_KEPT const char name[] = text
/* NOLINTEND(bugprone-macro-parentheses) */

#define GASNETT_UNUSED_ARGS1(a) ((void)(a))
#define GASNETT_UNUSED_ARGS2(a, b) ((void)(a), (void)(b))
#define GASNETT_UNUSED_ARGS3(a, ...) ((void)(a), GASNETT_UNUSED_ARGS2(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS4(a, ...) ((void)(a), GASNETT_UNUSED_ARGS3(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS5(a, ...) ((void)(a), GASNETT_UNUSED_ARGS4(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS6(a, ...) ((void)(a), GASNETT_UNUSED_ARGS5(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS7(a, ...) ((void)(a), GASNETT_UNUSED_ARGS6(__VA_ARGS__))
#define GASNETT_UNUSED_ARGS8(a, ...) ((void)(a), GASNETT_UNUSED_ARGS7(__VA_ARGS__))

#endif
