/* Intrinsic assignment along one row: copies, conversions and padding. */
#include <string.h>

#include "section.h"

#define FOR_EACH_ELEMENT for (; count--; to.first += to.step, from.first += from.step)

static inline __attribute__((always_inline)) void copy_each(struct caf_row to, struct caf_row from,
                                                            size_t count, size_t size)
{
    FOR_EACH_ELEMENT
    memcpy(to.first, from.first, size);
}

/* On AMD, glibc gives up its quickest way for a copy as large as the second-level cache, though it
 * still pays. Far larger copies are left whole, so that they may bypass the caches. */
static void copy_bytes(char *to, const char *from, size_t size)
{
    enum { PIECE = 256 << 10, MOST_IN_PIECES = 8 << 20 };
    for (; size > PIECE && size <= MOST_IN_PIECES; size -= PIECE, to += PIECE, from += PIECE)
        memcpy(to, from, PIECE);
    memcpy(to, from, size);
}

static void copy(struct caf_row to, struct caf_row from, size_t count)
{
    size_t size = to.type->size < from.type->size ? to.type->size : from.type->size;
    if (to.step == (ptrdiff_t)size && from.step == to.step)
        copy_bytes(to.first, from.first, count * size);
    else if (size == 4)
        copy_each(to, from, count, 4);
    else if (size == 8)
        copy_each(to, from, count, 8);
    else if (size == 16)
        copy_each(to, from, count, 16);
    else
        copy_each(to, from, count, size);
}

static void set_character(char *text, int kind, size_t index, uint32_t code)
{
    if (kind == 1)
        text[index] = (char)(code <= UINT8_MAX ? code : '?');
    else
        memcpy(text + index * sizeof code, &code, sizeof code);
}

static void convert_text(struct caf_row to, struct caf_row from, size_t count)
{
    int to_kind = to.type->kind, from_kind = from.type->kind;
    size_t room = to.type->size / (size_t)to_kind, length = from.type->size / (size_t)from_kind;
    FOR_EACH_ELEMENT
    for (size_t i = 0; i < room; i++) {
        uint32_t code = ' ';
        if (i < length && from_kind == 1)
            code = (unsigned char)from.first[i];
        else if (i < length)
            memcpy(&code, from.first + i * sizeof code, sizeof code);
        set_character(to.first, to_kind, i, code);
    }
}

/* A logical counts as an integer, and a complex number as its real part. */
static int code_of(const struct caf_type *type)
{
    return type->basic == CAF_REAL || type->basic == CAF_COMPLEX ? -type->kind : type->kind;
}

/* A macro cannot expand inside itself, so the list stands twice. */
#define EACH_TARGET(DO) \
    DO(1, int8_t)       \
    DO(2, int16_t)      \
    DO(4, int32_t)      \
    DO(8, int64_t)      \
    DO(16, caf_int128) DO(-4, float) DO(-8, double) DO(-10, long double) DO(-16, caf_quad)
#define EACH_SOURCE(DO, To) \
    DO(1, int8_t, To)       \
    DO(2, int16_t, To)      \
    DO(4, int32_t, To)      \
    DO(8, int64_t, To)      \
    DO(16, caf_int128, To)  \
    DO(-4, float, To) DO(-8, double, To) DO(-10, long double, To) DO(-16, caf_quad, To)

#define CONVERT_FROM(code, From, To)                  \
    case code:                                        \
        FOR_EACH_ELEMENT                              \
        {                                             \
            From value;                               \
            memcpy(&value, from.first, sizeof value); \
            To result = (To)value;                    \
            memcpy(to.first, &result, sizeof result); \
        }                                             \
        return;
#define CONVERT_TO(code, To)              \
    case code:                            \
        switch (code_of(from.type)) {     \
            EACH_SOURCE(CONVERT_FROM, To) \
        }                                 \
        return;

static void convert_numbers(struct caf_row to, struct caf_row from, size_t count)
{
    switch (code_of(to.type)) {
        EACH_TARGET(CONVERT_TO) /* NOLINT(bugprone-signed-char-misuse): integer(1) is no text */
    }
}

static void convert_imaginary_parts(struct caf_row to, struct caf_row from, size_t count)
{
    static const struct caf_type byte = {CAF_INTEGER, 1, 1};
    to.first += to.type->size / 2;
    if (from.type->basic == CAF_COMPLEX)
        from.first += from.type->size / 2;
    else
        from = (struct caf_row){"", 0, &byte};
    convert_numbers(to, from, count);
}

static bool is_number(const struct caf_type *type)
{
    return type->basic >= CAF_INTEGER && type->basic <= CAF_COMPLEX;
}

void caf_convert(struct caf_row to, struct caf_row from, size_t count)
{
    bool differ = !caf_is_same_type(to.type, from.type);
    if (differ && to.type->basic == CAF_CHARACTER) {
        convert_text(to, from, count);
    } else if (differ && is_number(to.type) && is_number(from.type)) {
        convert_numbers(to, from, count);
        if (to.type->basic == CAF_COMPLEX)
            convert_imaginary_parts(to, from, count);
    } else {
        copy(to, from, count);
    }
}
