#include "am/mode.h"

#include <stdio.h>

#include "job/fatal.h"
#include "job/share.h"

/* A program of the first release declares nothing, and is fast whatever this install's default. */
enum pli_segment_mode pl_segment_mode = PLI_SEGMENT_FAST;

/* For each mode, a file that was compiled for it, or "". Constructors run one at a time. */
static char witnesses[PLI_SEGMENT_EVERYTHING + 1][128];
static bool is_fixed;

const char *pl_mode_name(enum pli_segment_mode mode)
{
    static const char *const names[] = {"GASNET_SEGMENT_FAST", "GASNET_SEGMENT_LARGE",
                                        "GASNET_SEGMENT_EVERYTHING"};
    return names[mode];
}

static void refuse_mixture(void)
{
    for (enum pli_segment_mode mode = 0; mode < PL_COUNT(witnesses); mode++)
        if (*witnesses[mode] && mode != pl_segment_mode)
            pl_fatal_once("%s was compiled for %s, but %s for %s. Compile the whole program with "
                          "-D and one of these.",
                          witnesses[mode], pl_mode_name(mode), witnesses[pl_segment_mode],
                          pl_mode_name(pl_segment_mode));
}

void pli_compiled_for(enum pli_segment_mode mode, const char *file)
{
    if (!*witnesses[mode])
        snprintf(witnesses[mode], sizeof *witnesses, "%s", file);
    if (is_fixed)
        refuse_mixture(); /* a plug-in */
    else
        pl_segment_mode = mode;
}

void pl_mode_start(void)
{
    pli_compiled_for(pl_segment_mode, "the program");
    is_fixed = true;
    refuse_mixture();
    pl_attaching_pins = pl_segment_mode == PLI_SEGMENT_FAST;
}
