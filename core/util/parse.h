/* Values as people type them: in any case, with stray spaces, and whatever the locale. Each parser
 * returns false, and leaves *value alone, if the text has another form or the value overflows. */
#ifndef PL_PARSE_H
#define PL_PARSE_H

#include <stdbool.h>
#include <stdint.h>

/* yes, y, on, true, 1; no, n, off, false, 0 */
bool pl_parse_switch(const char *text, bool *value);

/* 12, -3, 0x1f */
bool pl_parse_number(const char *text, int64_t *value);

/* 0.5, .5, 3 */
bool pl_parse_decimal(const char *text, double *value);

/* 4096, 0x1000, 128MB, 128 mb, 1.5G, 2GiB. Every unit is a power of 1024. A number without a unit
 * counts in bare_unit bytes. */
bool pl_parse_bytes(const char *text, int64_t bare_unit, int64_t *value);

/* 0.5, 30s, 250 ms, 2min, 1h, 1:30:00. A number without a unit counts seconds. */
bool pl_parse_duration(const char *text, int64_t *nanoseconds);

/* The other way, for messages: "512 bytes", "1.5 GiB". */
struct pl_bytes_text {
    char text[32];
};
struct pl_bytes_text pl_format_bytes(uint64_t bytes);

bool pl_starts_with(const char *text, const char *prefix);

#endif
