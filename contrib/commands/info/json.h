/* Writes indented JSON to standard output. A key is null in an array and at the top. */
#ifndef INFO_JSON_H
#define INFO_JSON_H

#include <stdbool.h>
#include <stdint.h>

/* The bracket is { or [, and then } or ]. */
void json_open(const char *key, char bracket);
void json_close(char bracket);

/* A null text is written as null, and each byte that is not UTF-8 as U+FFFD. */
void json_text(const char *key, const char *text);

/* UINT64_MAX is written as null. */
void json_number(const char *key, uint64_t number);

void json_switch(const char *key, bool on);

#endif
