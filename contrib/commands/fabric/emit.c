#include "emit.h"

#include <math.h>

#include "report.h"

enum { MAX_DEPTH = 8 };

static struct draft json;
static struct level {
    char closer;
    enum layout layout;
    bool filled;
} levels[MAX_DEPTH];
static int depth;

static void start_value(const char *key)
{
    open_draft(&json);
    if (depth > 0) {
        struct level *level = &levels[depth - 1];
        if (level->layout == ON_LINES)
            fprintf(json.stream, "%s\n%*s", level->filled ? "," : "", 2 * depth, "");
        else if (level->filled)
            fputs(", ", json.stream);
        level->filled = true;
    }
    if (key)
        fprintf(json.stream, "\"%s\": ", key);
}

void emit_open(const char *key, char bracket, enum layout layout)
{
    start_value(key);
    fputc(bracket, json.stream);
    levels[depth++] = (struct level){bracket == '{' ? '}' : ']', layout, false};
}

void emit_close(void)
{
    const struct level *level = &levels[--depth];
    if (level->layout == ON_LINES && level->filled)
        fprintf(json.stream, "\n%*s", 2 * depth, "");
    fprintf(json.stream, "%c%s", level->closer, depth ? "" : "\n");
}

void emit_text(const char *key, const char *text)
{
    start_value(key);
    if (!text) {
        fputs("null", json.stream);
        return;
    }
    char *clean = printable(text);
    fputc('"', json.stream);
    for (const char *at = clean; *at; at++)
        fprintf(json.stream, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    fputc('"', json.stream);
    free(clean);
}

int emitted_decimals(int decimals)
{
    return decimals ? PL_MAX(decimals, 3) : 0;
}

void emit_number(const char *key, double value, int decimals)
{
    start_value(key);
    if (isfinite(value))
        fprintf(json.stream, "%.*f", emitted_decimals(decimals), value);
    else
        fputs("null", json.stream);
}

void emit_switch(const char *key, bool on)
{
    start_value(key);
    fputs(on ? "true" : "false", json.stream);
}

bool write_emitted(FILE *file)
{
    return copy_draft(&json, file);
}
