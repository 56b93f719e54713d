/* Helpers for programs on the AM-2 interface. With apputils.c they need only an installed Plenum:
 *
 *     cc -Iamxtests program.c amxtests/apputils.c $(pkg-config --cflags --libs gasnet-smp-seq) */
#ifndef AMXTESTS_APPUTILS_H
#define AMXTESTS_APPUTILS_H

#include <amx.h>

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERBOSE
#define VERBOSE 0
#endif

/* Ends the job unless the call succeeds. */
#define AM_Safe(call) checkResult(call, #call, __FILE__, __LINE__)
void checkResult(int result, const char *call, const char *file, int line);

/* Ends the program unless it has from least to most arguments. */
#define CHECKARGS(argc, argv, least, most, usage) checkArguments(argc, argv, least, most, usage)
void checkArguments(int argc, char **argv, int least, int most, const char *usage);

/* Sleeps until the bundle has a message, and runs its handler. */
void AM_PollBlock(eb_t bundle);

int64_t getCurrentTimeMicrosec(void);

/* What follows needs this first, and then a barrier. It takes the handlers from this index on. */
enum { APPUTIL_HANDLER_BASE = 250 };
void setupUtilHandlers(ep_t endpoint, eb_t bundle);

/* Collective: prints the sum of all ranks' statistics. */
void printGlobalStats(void);

/* Each "variable" is this rank's address of a static variable of the program, and stands for the
 * same variable on rank proc, wherever that rank has it. */

uint32_t getWord(int proc, void *variable);
void putWord(int proc, void *variable, uint32_t value);

/* These are complete after readSync and writeSync. */
void readWord(void *dest, int proc, void *variable);
void readSync(void);
void writeWord(int proc, void *variable, uint32_t value);
void writeSync(void);

#endif
