/* The only file that is compiled for each conduit. */
#define GASNET_SEGMENT_FAST 1
#include <gasnetex.h>

const char conduit_name[] = PLI_CONDUIT_FOLDER;
