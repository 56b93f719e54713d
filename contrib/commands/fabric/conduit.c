/* The only file that is compiled for each conduit. */
#include <gasnetex.h>

const char conduit_name[] = PLI_CONDUIT_FOLDER;
