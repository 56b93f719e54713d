/* Preloaded into a rank, this prints a line for each PMIx fence. With $FAULT_HOLD_AFTER, the rank
 * then stands still after that many, until the file $FAULT_GATE exists. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* PMIx's own declarations vary by version; only the shape matters here. */
int PMIx_Fence(const void *ranks, size_t count, const void *hints, size_t hint_count);
int PMIx_Fence_nb(const void *ranks, size_t count, const void *hints, size_t hint_count,
                  void (*done)(int, void *), void *context);

static _Thread_local int is_inside; /* the blocking fence may call the other */
static long fences;
static void (*when_done)(int, void *);

static void note_fence(void)
{
    dprintf(STDOUT_FILENO, "fence %ld\n", ++fences);
}

static void hold_if_asked(void)
{
    const char *after = getenv("FAULT_HOLD_AFTER"), *gate = getenv("FAULT_GATE");
    if (!after || !gate || strtol(after, NULL, 10) != fences)
        return;
    dprintf(STDOUT_FILENO, "held\n");
    for (int ticks = 0; ticks < 12000 && access(gate, F_OK); ticks++)
        usleep(10000);
}

int PMIx_Fence(const void *ranks, size_t count, const void *hints, size_t hint_count)
{
    __typeof__(&PMIx_Fence) real;
    *(void **)&real = dlsym(RTLD_NEXT, "PMIx_Fence");
    note_fence();
    is_inside = 1;
    int result = real(ranks, count, hints, hint_count);
    is_inside = 0;
    hold_if_asked();
    return result;
}

static void finish_fence(int result, void *context)
{
    hold_if_asked();
    when_done(result, context);
}

int PMIx_Fence_nb(const void *ranks, size_t count, const void *hints, size_t hint_count,
                  void (*done)(int, void *), void *context)
{
    __typeof__(&PMIx_Fence_nb) real;
    *(void **)&real = dlsym(RTLD_NEXT, "PMIx_Fence_nb");
    if (is_inside)
        return real(ranks, count, hints, hint_count, done, context);
    note_fence();
    when_done = done;
    return real(ranks, count, hints, hint_count, finish_fence, context);
}
