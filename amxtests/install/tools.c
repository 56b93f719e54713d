/* The tools, without a job. */
#include <gasnet_tools.h>

int main(void)
{
    return gasnett_parse_int("2K", 1) != 2048;
}
