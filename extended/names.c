/* Constants and transfers as text. */
#include "names.h"

#include <stdio.h>
#include <string.h>

#include <plenum/compat.h>

struct name {
    uint32_t bit;
    const char *text;
};

/* clang-format off */
#define NAME(constant) {constant, #constant}

static const struct name type_names[] = {
    NAME(GEX_DT_I32), NAME(GEX_DT_U32), NAME(GEX_DT_I64), NAME(GEX_DT_U64), NAME(GEX_DT_FLT),
    NAME(GEX_DT_DBL), NAME(GEX_DT_USER), {0, "unknown"},
};

static const struct name operation_names[] = {
    NAME(GEX_OP_AND), NAME(GEX_OP_FAND), NAME(GEX_OP_OR), NAME(GEX_OP_FOR),
    NAME(GEX_OP_XOR), NAME(GEX_OP_FXOR), NAME(GEX_OP_ADD), NAME(GEX_OP_FADD),
    NAME(GEX_OP_SUB), NAME(GEX_OP_FSUB), NAME(GEX_OP_MULT), NAME(GEX_OP_FMULT),
    NAME(GEX_OP_MIN), NAME(GEX_OP_FMIN), NAME(GEX_OP_MAX), NAME(GEX_OP_FMAX),
    NAME(GEX_OP_INC), NAME(GEX_OP_FINC), NAME(GEX_OP_DEC), NAME(GEX_OP_FDEC),
    NAME(GEX_OP_SET), NAME(GEX_OP_SWAP), NAME(GEX_OP_CAS), NAME(GEX_OP_FCAS),
    NAME(GEX_OP_GET), NAME(GEX_OP_USER), NAME(GEX_OP_USER_NC), {0, "unknown"},
};

static const struct name field_names[] = {
    NAME(GEX_TI_SRCRANK), NAME(GEX_TI_EP), NAME(GEX_TI_ENTRY), NAME(GEX_TI_IS_REQ),
    NAME(GEX_TI_IS_LONG), {0, "unknown"},
};
/* clang-format on */

static const char *name_of(const struct name *names, uint32_t bit)
{
    while (names->bit && names->bit != bit)
        names++;
    return names->text;
}

const char *pl_type_name(gex_DT_t type)
{
    return name_of(type_names, type);
}

const char *pl_operation_name(gex_OP_t op)
{
    return name_of(operation_names, op);
}

static size_t format_bits(char *text, const struct name *names, uint32_t bits)
{
    size_t length = 0;
    do {
        const char *name = bits ? name_of(names, bits & -bits) : "0";
        bits &= bits - 1;
        if (text)
            sprintf(text + length, "%s%s", name, bits ? "|" : "");
        length += strlen(name) + 1;
    } while (bits);
    return length;
}

size_t gasnett_format_dt(char *text, gex_DT_t types)
{
    return format_bits(text, type_names, types);
}

size_t gasnett_format_op(char *text, gex_OP_t ops)
{
    return format_bits(text, operation_names, ops);
}

size_t gasnett_format_ti(char *text, gex_TI_t fields)
{
    return format_bits(text, field_names, fields);
}

/* No line below is longer, with every number at its longest. */
enum { LINE = 128 };

size_t gasnett_format_memveclist_bufsz(size_t count)
{
    return (count + 1) * LINE;
}

void gasnett_format_memveclist(char *text, size_t count, const gex_Memvec_t *list)
{
    text += sprintf(text, "%zu runs", count);
    for (size_t i = 0; i < count; i++)
        text += sprintf(text, "\n  %zu bytes at %p", list[i].gex_len, list[i].gex_addr);
}

size_t gasnett_format_addrlist_bufsz(size_t count)
{
    return (count + 1) * LINE;
}

void gasnett_format_addrlist(char *text, size_t count, void *const *list, size_t size)
{
    text += sprintf(text, "%zu runs of %zu bytes", count, size);
    for (size_t i = 0; i < count; i++)
        text += sprintf(text, "\n  at %p", list[i]);
}

size_t gasnett_format_putsgets_bufsz(size_t levels)
{
    return (levels + 1) * LINE;
}

void gasnett_format_putsgets(char *text, void *ignored, gex_TM_t tm, gex_Rank_t rank,
                             const void *dest, const ptrdiff_t dest_strides[], const void *source,
                             const ptrdiff_t source_strides[], size_t element_size,
                             const size_t counts[], size_t levels)
{
    (void)ignored, (void)tm;
    text += sprintf(text, "rank %u: elements of %zu bytes from %p to %p", rank, element_size,
                    source, dest);
    for (size_t i = 0; i < levels; i++)
        text += sprintf(text, "\n  %zu times, by strides of %td to %td", counts[i],
                        source_strides[i], dest_strides[i]);
}
