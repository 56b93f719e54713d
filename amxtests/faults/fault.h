/* A program that misbehaves to order: fault SCENE [NAME=VALUE]... */
#ifndef FAULT_H
#define FAULT_H

#include <gasnetex.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SEGMENT_SIZE = 1 << 20, PAYLOAD_SIZE = 512 };

/* What the requests make their target do. */
enum { PING = GEX_AM_INDEX_BASE, PONG, COUNT, RUN };

extern struct world {
    int argc;
    char **argv;
    gex_Client_t client;
    gex_EP_t ep;
    gex_TM_t tm;
    gex_Segment_t segment;
    gex_Rank_t rank, size, next;
    gex_Rank_t victim; /* victim=RANK, or the last */
    volatile long pongs, counted;
    void (*on_run)(gex_Token_t token);
} world;

const char *option(const char *name, const char *fallback);
bool option_is(const char *name, const char *value);
long number_option(const char *name, long fallback);

/* Prints "FAILED" and ends the job. */
#define REQUIRE(condition) ((condition) ? (void)0 : failed(__FILE__, __LINE__, #condition))
_Noreturn void failed(const char *file, int line, const char *condition);

/* The launcher's word for this rank's number, or -1. */
long launcher_rank(void);

/* A file in another language may replace this. */
void print_line(int rank);

/* cancel=start: joining and attaching each begin with a cancellation pending.
 * environment=unreadable: from then until exit, a thread that reads the environment crashes. */
void join(void);
void attach(void); /* the segment, the handlers, and a barrier */
void barrier(void);
void *segment_of(gex_Rank_t rank);
void ping(gex_Rank_t rank);

/* One round of messages, puts and gets, and a barrier. Checks what it moves. */
void traffic(void);

double seconds(void);
void sleep_ms(long ms);

/* The scenes. Each returns main's status. */
int scene_end(void);
int scene_serve(void);
int scene_subprocess(void);
int scene_misuse(void);
int scene_segment(void);
int scene_idle(void);
int scene_stranger(void);
int scene_absent(void);
int scene_flood(void);
int scene_echo(void);
int scene_print(void);
int scene_prompt(void);
int scene_reader(void);
int scene_setting(void);
int scene_checkpoint(void);
int scene_outlive(void);
int scene_background(void);
int scene_pages(void);

#endif
