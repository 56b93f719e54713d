#include "json.h"

#include <inttypes.h>
#include <stdio.h>

static int depth;
static bool is_empty; /* the innermost object or array */

/* Of the character at text; 0 if that is cut short, overlong, a surrogate or past U+10FFFF. */
static int utf8_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0xc0 || *text > 0xf4)
        return *text < 0x80;
    int length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    uint32_t code = *text & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0
                                                                                         : length;
}

static void print_quoted(const char *text)
{
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int length = utf8_length(at);
        if (length == 0)
            fputs("\\ufffd", stdout);
        else if (*at < ' ' || *at == 0x7f)
            printf("\\u%04x", *at);
        else if (*at == '"' || *at == '\\')
            printf("\\%c", *at);
        else
            fwrite(at, 1, (size_t)length, stdout);
        at += length ? length : 1;
    }
    putchar('"');
}

static void start_value(const char *key)
{
    if (depth > 0)
        printf("%s\n%*s", is_empty ? "" : ",", 2 * depth, "");
    is_empty = false;
    if (key) {
        print_quoted(key);
        fputs(": ", stdout);
    }
}

void json_open(const char *key, char bracket)
{
    start_value(key);
    putchar(bracket);
    depth++;
    is_empty = true;
}

void json_close(char bracket)
{
    depth--;
    if (!is_empty)
        printf("\n%*s", 2 * depth, "");
    printf("%c%s", bracket, depth ? "" : "\n");
    is_empty = false;
}

void json_text(const char *key, const char *text)
{
    start_value(key);
    if (text)
        print_quoted(text);
    else
        fputs("null", stdout);
}

void json_number(const char *key, uint64_t number)
{
    start_value(key);
    if (number == UINT64_MAX)
        fputs("null", stdout);
    else
        printf("%" PRIu64, number);
}

void json_switch(const char *key, bool on)
{
    start_value(key);
    fputs(on ? "true" : "false", stdout);
}
