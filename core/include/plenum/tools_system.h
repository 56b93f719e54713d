/* The timer, facts about the host, and small work on bytes. */
#ifndef PLENUM_TOOLS_SYSTEM_H
#define PLENUM_TOOLS_SYSTEM_H

#include <plenum/tools_compiler.h>

/* Where a kernel can choose, these are the largest sizes in use. */
#if defined(__x86_64__) || defined(__i386__)
#define GASNETT_PAGESHIFT 12
#define GASNETT_PAGESIZE 4096
#define GASNETT_CACHE_LINE_BYTES 64
#else
#define GASNETT_PAGESHIFT 16
#define GASNETT_PAGESIZE 65536
#define GASNETT_CACHE_LINE_BYTES 128
#endif

PLI_BEGIN_C

/* Ticks may be subtracted and summed before they are converted. docs/clocks.md has more. */
typedef uint64_t gasnett_tick_t;
#define GASNETT_TICK_MIN ((gasnett_tick_t)0)
#define GASNETT_TICK_MAX ((gasnett_tick_t)-1)
gasnett_tick_t gasnett_ticks_now(void);
uint64_t gasnett_ticks_to_ns(gasnett_tick_t ticks);

const char *gasnett_gethostname(void);
const char *gasnett_exe_name(void);
int gasnett_cpu_count(void);
uint64_t gasnett_getPhysMemSz(int failure_is_fatal);
#define gasnett_isLittleEndian() (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)

const char *gasnett_performance_warning_str(void);
const char *gasnett_release_version_str(void);
uint64_t gasnett_release_version(void);

uint64_t gasnett_checksum(const void *data, int size);

/* These count the bytes that are zero. */
int gasnett_count0s_uint32_t(uint32_t word);
int gasnett_count0s_uint64_t(uint64_t word);
int gasnett_count0s_uintptr_t(uintptr_t word);
size_t gasnett_count0s(const void *data, size_t size);
size_t gasnett_count0s_copy(void *GASNETT_RESTRICT to, const void *GASNETT_RESTRICT from,
                            size_t size);

PLI_END_C

#endif
