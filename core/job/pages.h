/* Memory in the pages that the headers promise, which may be larger than the kernel's. */
#ifndef PL_PAGES_H
#define PL_PAGES_H

#include "util/base.h"

/* GASNET_PAGESIZE, or the kernel's page if that is larger. */
size_t pl_page_size(void);

/* Maps a file as shared memory, or private memory if fd is -1, at a multiple of that size. munmap
 * undoes it. Returns null with errno set if it cannot. */
void *pl_map_pages(size_t size, int fd);

#endif
