#include "launch/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/fatal.h"

#define BLANKS " \t\r\n"
#define SPECIAL_IN_DOUBLE_QUOTES "\"\\$`"

void *pl_lasting(size_t size)
{
    /* The chain tells a leak checker that the blocks are kept on purpose. */
    static struct block {
        struct block *earlier;
        max_align_t data[];
    } *volatile latest;
    struct block *block = pl_calloc(1, sizeof *block + size);
    block->earlier = latest;
    latest = block;
    return block->data;
}

void *pl_grow(void *array, size_t count, size_t item_size)
{
    if (count & (count - 1))
        return array;
    void *larger = pl_lasting((2 * count + 2) * item_size);
    return count ? memcpy(larger, array, count * item_size) : larger;
}

char *pl_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *made;
    if (vasprintf(&made, format, arguments) < 0)
        pl_fatal("out of memory");
    va_end(arguments);
    size_t size = strlen(made) + 1;
    char *text = memcpy(pl_lasting(size), made, size);
    free(made);
    return text;
}

const char *pl_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[strspn(value, BLANKS)] ? value : NULL;
}

const char *pl_spawner_variable(const char *bare_name)
{
    const char *names[] = {pl_text("GASNET_%s", bare_name), pl_text("AMUDP_%s", bare_name),
                           bare_name};
    for (size_t i = 0; i < PL_COUNT(names); i++)
        if (pl_variable(names[i]))
            return names[i];
    return names[0];
}

void pl_add_word(struct pl_words *words, const char *word)
{
    words->list = pl_grow(words->list, words->count, sizeof *words->list);
    words->list[words->count++] = (char *)word;
}

void pl_add_option(struct pl_words *words, const char *option, const char *value)
{
    pl_add_word(words, option);
    pl_add_word(words, value);
}

char *pl_join(const struct pl_words *words, const char *separator)
{
    size_t size = 1;
    for (size_t i = 0; i < words->count; i++)
        size += strlen(words->list[i]) + strlen(separator);
    char *text = pl_lasting(size), *end = text;
    for (size_t i = 0; i < words->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), words->list[i]);
    return text;
}

bool pl_split_words(struct pl_words *words, const char *text)
{
    char *end = pl_lasting(strlen(text) + 1), quote = 0;
    while (*(text += strspn(text, BLANKS))) {
        pl_add_word(words, end);
        for (; *text && (quote || !strchr(BLANKS, *text)); text++) {
            if (*text == quote)
                quote = 0;
            else if (!quote && (*text == '\'' || *text == '"'))
                quote = *text;
            else if (*text == '\\' && text[1] &&
                     (!quote || (quote == '"' && strchr(SPECIAL_IN_DOUBLE_QUOTES, text[1]))))
                *end++ = *++text;
            else
                *end++ = *text;
        }
        end++;
    }
    return !quote;
}

char *pl_escape(const char *text, char open_quote)
{
    char *escaped = pl_lasting(4 * strlen(text) + 1), *end = escaped;
    for (; *text; text++) {
        if (open_quote == '\'' && *text == '\'')
            end = stpcpy(end, "'\\'");
        else if (open_quote == '"' && strchr(SPECIAL_IN_DOUBLE_QUOTES, *text))
            *end++ = '\\';
        *end++ = *text;
    }
    return escaped;
}

char *pl_quote(const char *word)
{
    bool is_plain = *word && !word[strspn(word, PL_NAME_LETTERS "+,-./:=@%")];
    return is_plain ? pl_text("%s", word) : pl_text("'%s'", pl_escape(word, '\''));
}

char *pl_quote_all(char *const *words)
{
    struct pl_words quoted = {0};
    for (; *words; words++)
        pl_add_word(&quoted, pl_quote(*words));
    return pl_join(&quoted, " ");
}
