/* Each rank prints what the kernel says of its memory, after its neighbour has touched it first.
 * Linked with the library's parts, so that it sees pl_job. Usage: placement SEGMENT_KIB [NODE]
 * A node becomes its memory policy, as under numactl --membind. */
#define GASNET_SEGMENT_FAST 1
#include <gasnetex.h>

#include <gasnet_coll.h>

#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "job/job.h"

enum { NO_HOME = -1, MISPLACED = -2, MAX_NODES = 1024 };

static size_t page_size;

/* The lowest node of the page's policy. */
static int home_of(char *page)
{
    unsigned long nodes[MAX_NODES / 64] = {0};
    unsigned char resident = 0;
    int mode, node;
    if (syscall(SYS_get_mempolicy, &mode, nodes, MAX_NODES + 1L, page, (long)MPOL_F_ADDR) ||
        !nodes[0])
        return NO_HOME;
    mincore(page, page_size, &resident);
    if ((resident & 1) &&
        (syscall(SYS_get_mempolicy, &node, NULL, 0L, page, (long)(MPOL_F_ADDR | MPOL_F_NODE)) ||
         !(nodes[0] >> node & 1)))
        return MISPLACED;
    return __builtin_ctzl(nodes[0]);
}

/* Prints each run of pages with one home, as in " 0 1", " none" or " 0 misplaced". */
static void print_homes(char *start, const char *end, int *last)
{
    for (char *page = start; page + page_size <= end; page += page_size) {
        int home = home_of(page);
        if (home != *last && home >= 0)
            printf(" %d", home);
        else if (home != *last)
            printf(home == NO_HOME ? " none" : " misplaced");
        *last = home;
    }
}

/* One line for each file of shared memory. Its last page may be a part of one, and have no home. */
static void print_shared_files(void)
{
    struct file {
        unsigned long inode;
        char *start, *end;
    } files[64], seen;
    size_t count = 0;
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && count < PL_COUNT(files) && fgets(line, sizeof line, maps)) {
        if (!strstr(line, "memfd:plenum") ||
            sscanf(line, "%p-%p %*s %*s %*s %lu", (void **)&seen.start, (void **)&seen.end,
                   &seen.inode) != 3)
            continue;
        if (count && files[count - 1].inode == seen.inode)
            files[count - 1].end = seen.end;
        else
            files[count++] = seen;
    }
    for (size_t i = 0; i < count; i++) {
        printf("%u: shared homes:", pl_job.rank);
        print_homes(files[i].start, files[i].end - page_size, &(int){MAX_NODES});
        printf("\n");
    }
    if (maps)
        fclose(maps);
}

static void print_segment(const char *kind, gex_Segment_t segment)
{
    char *base = gex_Segment_QueryAddr(segment), *limit = base + gex_Segment_QuerySize(segment);
    char line[512], *start = NULL, *end = NULL;
    size_t asked_kib = 0, huge_kib = 0, kib;
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        void *from, *to;
        if (sscanf(line, "%p-%p", &from, &to) == 2)
            start = PL_MAX((char *)from, base), end = PL_MIN((char *)to, limit);
        else if (start < end && strstr(line, "VmFlags:") && strstr(line, " hg"))
            asked_kib += (size_t)(end - start) / 1024;
        else if (start < end && (sscanf(line, "ShmemPmdMapped: %zu", &kib) == 1 ||
                                 sscanf(line, "AnonHugePages: %zu", &kib) == 1))
            huge_kib += kib;
    }
    if (maps)
        fclose(maps);
    printf("%u: %s asks for %zu KiB of huge pages, has %zu, homes:", pl_job.rank, kind, asked_kib,
           huge_kib);
    print_homes(base, limit, &(int){MAX_NODES});
    printf("\n");
}

static void on_message(gex_Token_t token)
{
    (void)token;
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handler = {.gex_fnptr = (gex_AM_Fn_t)on_message,
                              .gex_flags = GEX_FLAG_AM_SHORT | GEX_FLAG_AM_REQUEST};
    gex_Client_t client;
    gex_EP_t ep;
    gex_TM_t tm;
    gex_Segment_t attached, created;
    size_t size = argc > 1 ? strtoul(argv[1], NULL, 10) * 1024 : 0;
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    unsigned long nodes = argc > 2 ? 1UL << atoi(argv[2]) : 0;
    if (nodes && syscall(SYS_set_mempolicy, (long)MPOL_BIND, &nodes, 64L))
        return perror("set_mempolicy"), 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (gex_Client_Init(&client, &ep, &tm, "PLACEMENT", &argc, &argv, 0) ||
        gex_EP_RegisterHandlers(ep, &handler, 1) || gex_Segment_Attach(&attached, tm, size) ||
        gex_Segment_Create(&created, client, NULL, size, GEX_MK_HOST, 0))
        return 1;

    gex_Rank_t next = (pl_job.rank + 1) % pl_job.size;
    void *remote, *own = memset(gex_Segment_QueryAddr(created), 1, size);
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(tm, next, &remote, NULL, NULL, 0));
    gex_RMA_PutBlocking(tm, next, remote, own, size, 0);
    for (int i = 0; i < 1000; i++)
        gex_AM_RequestShort0(tm, next, handler.gex_index, 0);
    gex_Event_Wait(gex_Coll_BarrierNB(tm, 0));
    memset(gex_Segment_QueryAddr(attached), 2, size);

    printf("%u: %s\n", pl_job.rank, pl_job.oversubscribed ? "oversubscribed" : "cores enough");
    print_segment("attached", attached);
    print_segment("created", created);
    print_shared_files();
    gex_Event_Wait(gex_Coll_BarrierNB(tm, 0));
    return 0;
}
