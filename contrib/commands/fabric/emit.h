/* Composes the JSON report in memory. A key is null in an array and at the top. */
#ifndef FABRIC_EMIT_H
#define FABRIC_EMIT_H

#include <stdbool.h>
#include <stdio.h>

enum layout { ON_LINES, IN_ONE_LINE };

/* The bracket is { or [. */
void emit_open(const char *key, char bracket, enum layout layout);
void emit_close(void);

/* A null text, and a number that is not finite, are written as null. */
void emit_text(const char *key, const char *text);
void emit_number(const char *key, double value, int decimals);
void emit_switch(const char *key, bool on);

/* A figure that text shows with any decimals gets at least three in JSON. */
int emitted_decimals(int decimals);

/* Once all is closed. Returns false, with errno, if it cannot. */
bool write_emitted(FILE *file);

#endif
