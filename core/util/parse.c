#include "util/parse.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/base.h"

/* A number without a sign: whole + numerator / denominator. */
struct amount {
    int64_t whole, numerator, denominator;
};

struct unit {
    const char *names; /* separated by spaces */
    int64_t worth;
};

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Whether the text, but for case and surrounding spaces, is one of the names. */
static bool is_one_of(const char *text, const char *names)
{
    text = skip_spaces(text);
    while (*names) {
        size_t length = strcspn(names, " "), same = 0;
        while (same < length && lower(text[same]) == names[same])
            same++;
        if (same == length && !*skip_spaces(text + length))
            return true;
        names = skip_spaces(names + length);
    }
    return false;
}

static int digit_value(char digit, int base)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return base == 16 && lower(digit) >= 'a' && lower(digit) <= 'f' ? lower(digit) - 'a' + 10 : -1;
}

/* Returns what follows the number, or null. */
static const char *read_amount(const char *text, struct amount *amount)
{
    text = skip_spaces(text);
    text += *text == '+';
    int base = text[0] == '0' && lower(text[1]) == 'x' ? 16 : 10;
    text += base == 16 ? 2 : 0;

    bool has_digits = false;
    *amount = (struct amount){.denominator = 1};
    for (; digit_value(*text, base) >= 0; text++, has_digits = true)
        if (__builtin_mul_overflow(amount->whole, base, &amount->whole) ||
            __builtin_add_overflow(amount->whole, digit_value(*text, base), &amount->whole))
            return NULL;
    if (base == 10 && *text == '.')
        for (text++; digit_value(*text, base) >= 0; text++, has_digits = true)
            if (amount->denominator < INT64_C(1000000000000000)) {
                amount->numerator = amount->numerator * 10 + digit_value(*text, base);
                amount->denominator *= 10;
            }
    return has_digits ? text : NULL;
}

static bool parse_with_unit(const char *text, const struct unit *units, size_t count,
                            int64_t bare_unit, int64_t *value)
{
    struct amount amount;
    const char *rest = read_amount(text, &amount);
    if (!rest)
        return false;
    int64_t worth = *skip_spaces(rest) ? 0 : bare_unit, total;
    for (size_t i = 0; i < count; i++)
        if (is_one_of(rest, units[i].names))
            worth = units[i].worth;

    /* Half a byte is a mistake, and not a way to say 0. */
    if (!worth || (worth == 1 && amount.numerator))
        return false;
    double part = (double)amount.numerator * (double)worth / (double)amount.denominator;
    if (__builtin_mul_overflow(amount.whole, worth, &total) ||
        __builtin_add_overflow(total, (int64_t)part, &total))
        return false;
    *value = total;
    return true;
}

bool pl_parse_switch(const char *text, bool *value)
{
    bool on = is_one_of(text, "yes y on true 1");
    if (!on && !is_one_of(text, "no n off false 0"))
        return false;
    *value = on;
    return true;
}

bool pl_parse_number(const char *text, int64_t *value)
{
    text = skip_spaces(text);
    bool negative = text[0] == '-' && text[1] != '+';
    if (!parse_with_unit(text + negative, NULL, 0, 1, value))
        return false;
    *value = negative ? -*value : *value;
    return true;
}

bool pl_parse_decimal(const char *text, double *value)
{
    struct amount amount;
    const char *rest = read_amount(text, &amount);
    if (!rest || *skip_spaces(rest))
        return false;
    *value = (double)amount.whole + (double)amount.numerator / (double)amount.denominator;
    return true;
}

bool pl_parse_bytes(const char *text, int64_t bare_unit, int64_t *value)
{
    static const struct unit units[] = {
        {"b byte bytes", 1},
        {"k kb kib", INT64_C(1) << 10},
        {"m mb mib", INT64_C(1) << 20},
        {"g gb gib", INT64_C(1) << 30},
        {"t tb tib", INT64_C(1) << 40},
    };
    return parse_with_unit(text, units, PL_COUNT(units), bare_unit, value);
}

/* [hours:]minutes:seconds, as batch systems write it. */
static bool parse_clock_time(const char *text, int64_t *nanoseconds)
{
    int64_t seconds = 0;
    for (int field = 0; field < 3; field++) {
        struct amount amount;
        text = read_amount(text, &amount);
        if (!text || amount.denominator != 1 || amount.whole > (field ? 59 : 1000000))
            return false;
        seconds = seconds * 60 + amount.whole;
        if (!*skip_spaces(text)) {
            *nanoseconds = seconds * 1000000000;
            return true;
        }
        if (*text++ != ':')
            return false;
    }
    return false;
}

bool pl_parse_duration(const char *text, int64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"ns", 1},
        {"us", 1000},
        {"ms msec", 1000000},
        {"s sec secs second seconds", 1000000000},
        {"m min mins minute minutes", INT64_C(60000000000)},
        {"h hr hour hours", INT64_C(3600000000000)},
        {"d day days", INT64_C(86400000000000)},
    };
    if (strchr(text, ':'))
        return parse_clock_time(text, nanoseconds);
    return parse_with_unit(text, units, PL_COUNT(units), 1000000000, nanoseconds);
}

struct pl_bytes_text pl_format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned unit = 0;
    while (unit + 1 < PL_COUNT(units) && bytes >> (10 * (unit + 1)))
        unit++;
    uint64_t worth = UINT64_C(1) << (10 * unit), tenths = bytes % worth * 10 / worth;

    struct pl_bytes_text result;
    int length = snprintf(result.text, sizeof result.text, "%" PRIu64, bytes / worth);
    if (tenths)
        length += snprintf(result.text + length, sizeof result.text - length, ".%" PRIu64, tenths);
    snprintf(result.text + length, sizeof result.text - length, " %s", units[unit]);
    return result;
}

bool pl_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}
