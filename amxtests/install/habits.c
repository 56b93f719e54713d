/* What real runtimes turned out to need, beyond the specifications. */
#include <gasnetex.h>

/* Caffeine includes nothing for these. */
static int prints_a_size(void)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIuSZ, (size_t)1 << 31);
    return strcmp(text, "2147483648") == 0;
}

int main(void)
{
    return !prints_a_size();
}
