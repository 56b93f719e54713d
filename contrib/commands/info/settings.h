/* Every setting as the user gave it, and what is wrong in the environment. */
#ifndef INFO_SETTINGS_H
#define INFO_SETTINGS_H

#include "job/settings.h"

struct setting {
    const struct pl_setting *declared;
    const char *conduit; /* null if it is for all */
    const char *text;
    bool refused;
};

struct problem {
    char variable[128], message[1024];
    bool refused; /* a job would not start; otherwise the variable has no effect */
};

extern struct environment {
    struct setting *settings;
    struct problem *problems;
    size_t setting_count, problem_count;
} environment;

/* Fills environment. Takes refused values out of the real one, so that the rest of the report can
 * be made with their defaults. */
void review_settings(void);

#endif
