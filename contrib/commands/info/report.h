/* The two forms of the report. Without facts, each has only the settings and their problems. */
#ifndef INFO_REPORT_H
#define INFO_REPORT_H

#include "facts.h"

void print_text(const struct facts *facts);
void print_json(const struct facts *facts);

#endif
