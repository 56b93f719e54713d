/* Linked before the library's parts, this gives them the page size that the headers have on Arm. */
#include <gasnet_tools.h>

#undef GASNETT_PAGESIZE
#define GASNETT_PAGESIZE 65536

#include "job/pages.c" /* NOLINT(bugprone-suspicious-include) */
