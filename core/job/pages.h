/* Memory in the pages that the headers promise, which may be larger than the kernel's. */
#ifndef PL_PAGES_H
#define PL_PAGES_H

#include "util/base.h"

/* GASNET_PAGESIZE, or the kernel's page if that is larger. */
size_t pl_page_size(void);

/* Maps a file as shared memory, or private memory if fd is -1, at a multiple of that size, and of a
 * huge page if it holds one. munmap undoes it. Returns null with errno set if it cannot. Shared
 * memory has no huge pages until it asks, since one touch would then cost a whole one. */
void *pl_map_pages(size_t size, int fd);

/* Asks for the transparent huge pages that lie wholly in this part of such a mapping, so that none
 * has two owners. Every process that maps it must ask, since the first to touch a page decides. */
void pl_ask_for_huge_pages(void *start, size_t size);

/* The size of those that shared memory then gets, or 0. The reason names the setting that decides.
 */
size_t pl_shared_huge_page_size(char *reason, size_t size);

#endif
