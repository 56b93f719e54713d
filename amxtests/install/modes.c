/* Says which segment mode it is in and how large a segment may be, then puts to the stack of the
 * next rank. ASSIGN and DEFINE are statements and definitions for the limit's variables. */
#include <gasnet.h>

#include <stdio.h>
#include <string.h>

#ifdef DEFINE
DEFINE;
#endif

#if GASNET_SEGMENT_FAST
#define MODE "FAST"
#elif GASNET_SEGMENT_LARGE
#define MODE "LARGE"
#elif GASNET_SEGMENT_EVERYTHING
#define MODE "EVERYTHING"
#endif

static void *remote;

static void on_address(gasnet_token_t token, void *address, size_t size)
{
    (void)token;
    memcpy(&remote, address, size);
}

int main(int argc, char **argv)
{
#ifdef ASSIGN
    ASSIGN;
#endif
    gasnet_handlerentry_t entry = {0, on_address};
    gasnet_init(&argc, &argv);
    gasnet_attach(&entry, 1, GASNET_PAGESIZE, 0);
    gasnet_node_t rank = gasnet_mynode(), size = gasnet_nodes();
    if (rank == 0)
        printf("%s %zu\n%s\n", MODE, (size_t)gasnet_getMaxLocalSegmentSize(), GASNET_CONFIG_STRING);
    fflush(stdout);
    if (size == 1)
        gasnet_exit(0);

    gasnet_node_t heard = size, *address = &heard;
    gasnet_AMRequestMedium0((rank + size - 1) % size, entry.index, &address, sizeof address);
    GASNET_BLOCKUNTIL(remote);
    gasnet_put((rank + 1) % size, remote, &rank, sizeof rank);
    gasnet_barrier(0, GASNET_BARRIERFLAG_ANONYMOUS);
    return heard != (rank + size - 1) % size;
}
