/* Text and command lines for starting a job. That happens once, so what these functions return
 * lasts as long as the process, and nobody frees it. */
#ifndef PL_WORDS_H
#define PL_WORDS_H

#include "util/base.h"
#include "util/parse.h"

#define PL_DIGITS "0123456789"
#define PL_NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" PL_DIGITS

/* What Linux allows, less room for the name of an option. */
enum { PL_LONGEST_ARGUMENT = 128 * 1024 - 64 };

struct pl_words {
    char **list; /* ends with null, once there is a word */
    size_t count;
};

/* Zeroed memory. */
void *pl_lasting(size_t size) __attribute__((returns_nonnull));

/* The array, moved if need be, with room for count + 2 items. */
void *pl_grow(void *array, size_t count, size_t item_size) __attribute__((returns_nonnull));

char *pl_text(const char *format, ...) PL_PRINTF(1, 2) __attribute__((returns_nonnull));

/* The variable's value, or null if it is unset or blank. */
const char *pl_variable(const char *name);

/* The name under which a setting of GASNet's spawners is set: with GASNET_ or AMUDP_ before it, or
 * bare. If it is unset, the first. */
const char *pl_spawner_variable(const char *bare_name);

void pl_add_word(struct pl_words *words, const char *word);
void pl_add_option(struct pl_words *words, const char *option, const char *value);
char *pl_join(const struct pl_words *words, const char *separator);

/* Appends the words that a shell would find, with quotes and backslashes but no expansion. Returns
 * false if a quote stays open. */
bool pl_split_words(struct pl_words *words, const char *text);

/* For a shell. pl_quote adds quotes only where they are needed. */
char *pl_escape(const char *text, char open_quote);
char *pl_quote(const char *word);
char *pl_quote_all(char *const *words);

#endif
