/* One scheme for every family of calls that takes 0 to 16 handler arguments. */
#ifndef PLENUM_ARITY_H
#define PLENUM_ARITY_H

/* clang-format off */

/* PLI_EACH_ARITY(DEFINE) is DEFINE(0) DEFINE(1) ... DEFINE(16). */
#define PLI_EACH_ARITY(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)

/* PLI_REPEAT_3(X) is X(0) X(1) X(2). */
#define PLI_REPEAT_0(X)
#define PLI_REPEAT_1(X) X(0)
#define PLI_REPEAT_2(X) PLI_REPEAT_1(X) X(1)
#define PLI_REPEAT_3(X) PLI_REPEAT_2(X) X(2)
#define PLI_REPEAT_4(X) PLI_REPEAT_3(X) X(3)
#define PLI_REPEAT_5(X) PLI_REPEAT_4(X) X(4)
#define PLI_REPEAT_6(X) PLI_REPEAT_5(X) X(5)
#define PLI_REPEAT_7(X) PLI_REPEAT_6(X) X(6)
#define PLI_REPEAT_8(X) PLI_REPEAT_7(X) X(7)
#define PLI_REPEAT_9(X) PLI_REPEAT_8(X) X(8)
#define PLI_REPEAT_10(X) PLI_REPEAT_9(X) X(9)
#define PLI_REPEAT_11(X) PLI_REPEAT_10(X) X(10)
#define PLI_REPEAT_12(X) PLI_REPEAT_11(X) X(11)
#define PLI_REPEAT_13(X) PLI_REPEAT_12(X) X(12)
#define PLI_REPEAT_14(X) PLI_REPEAT_13(X) X(13)
#define PLI_REPEAT_15(X) PLI_REPEAT_14(X) X(14)
#define PLI_REPEAT_16(X) PLI_REPEAT_15(X) X(15)

/* The tail of a parameter list, and a declaration that gathers those parameters into an array. */
#define PLI_PARAMETER(i) , int32_t pli_a##i
#define PLI_PARAMETERS(n) PLI_REPEAT_##n(PLI_PARAMETER)
#define PLI_ELEMENT(i) pli_a##i,
#define PLI_GATHER(n) const int32_t pli_args[(n) + 1] = {PLI_REPEAT_##n(PLI_ELEMENT) 0}

/* PLI_ARITY(PLI_FIXED_4, arguments...) is the number of arguments after the first four. */
#define PLI_ARITY(fixed, ...) \
    fixed(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define PLI_FIXED_0(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, arity, ...) arity
#define PLI_FIXED_1(a, ...) PLI_FIXED_0(__VA_ARGS__)
#define PLI_FIXED_3(a, b, c, ...) PLI_FIXED_0(__VA_ARGS__)
#define PLI_FIXED_4(a, ...) PLI_FIXED_3(__VA_ARGS__)
#define PLI_FIXED_5(a, ...) PLI_FIXED_4(__VA_ARGS__)
#define PLI_FIXED_6(a, ...) PLI_FIXED_5(__VA_ARGS__)
#define PLI_FIXED_7(a, ...) PLI_FIXED_6(__VA_ARGS__)
#define PLI_FIXED_8(a, ...) PLI_FIXED_7(__VA_ARGS__)

/* Calls the member of a family that takes as many arguments as were given. */
#define PLI_BY_ARITY(family, suffix, fixed, ...) \
    PLI_PASTE(PLI_PASTE(family, PLI_ARITY(fixed, __VA_ARGS__)), suffix)(__VA_ARGS__)

/* The first argument, and the others with a comma before each. C99 allows no empty "...". */
#define PLI_HEAD(...) PLI_HEAD_(__VA_ARGS__, ~)
#define PLI_HEAD_(head, ...) head
#define PLI_TAIL(...) \
    PLI_PASTE(PLI_TAIL_, PLI_FIXED_1(__VA_ARGS__, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, ~))(__VA_ARGS__)
#define PLI_TAIL_0(head)
#define PLI_TAIL_1(head, ...) , __VA_ARGS__

/* clang-format on */

#endif
