/* A hash table spread over the ranks' segments, which their owners never attend to. An insertion
 * claims a slot by compare-and-swap and puts the value; a look-up is a get. */
#define GASNET_SEGMENT_FAST 1 /* it attaches a segment, whatever the default of the install */
#include <gasnetex.h>

#include <gasnet_coll.h>
#include <gasnet_ratomic.h>

#include <stdio.h>
#include <string.h>

enum { SLOTS_A_RANK = 1024, KEYS_A_RANK = 500, NO_KEY = 0 };

struct slot {
    uint64_t key, value;
};

static gex_TM_t team;
static gex_AD_t keys;

/* Where a key's search stands after that many collisions. */
static struct slot *locate(uint64_t key, uint64_t collisions, gex_Rank_t *owner)
{
    uint64_t hash = (key * 0x9e3779b97f4a7c15 >> 32) + collisions;
    void *slots;
    *owner = hash / SLOTS_A_RANK % gex_TM_QuerySize(team);
    gex_Event_Wait(gex_EP_QueryBoundSegmentNB(team, *owner, &slots, NULL, NULL, 0));
    return (struct slot *)slots + hash % SLOTS_A_RANK;
}

static void insert(uint64_t key, uint64_t value)
{
    for (uint64_t collisions = 0;; collisions++) {
        gex_Rank_t owner;
        struct slot *slot = locate(key, collisions, &owner);
        uint64_t found;
        gex_Event_Wait(
            gex_AD_OpNB_U64(keys, &found, owner, &slot->key, GEX_OP_FCAS, NO_KEY, key, 0));
        if (found == NO_KEY || found == key) {
            gex_RMA_PutNBIVal(team, owner, &slot->value, value, sizeof value, 0);
            return;
        }
    }
}

/* The key's value, or 0. Gets and atomics do not mix, so a barrier must follow the insertions. */
static uint64_t look_up(uint64_t key)
{
    for (uint64_t collisions = 0;; collisions++) {
        gex_Rank_t owner;
        struct slot copy, *slot = locate(key, collisions, &owner);
        gex_RMA_GetBlocking(team, &copy, owner, slot, sizeof copy, 0);
        if (copy.key == key || copy.key == NO_KEY)
            return copy.value;
    }
}

static void barrier(void)
{
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
}

int main(int argc, char **argv)
{
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    gex_Client_Init(&client, &endpoint, &team, "HASHTABLE", &argc, &argv, 0);
    uint64_t rank = gex_TM_QueryRank(team), size = gex_TM_QuerySize(team);
    size_t bytes = SLOTS_A_RANK * sizeof(struct slot);
    gex_Segment_Attach(&segment, team, (bytes + GASNET_PAGESIZE - 1) & -(size_t)GASNET_PAGESIZE);
    memset(gex_Segment_QueryAddr(segment), 0, bytes);
    gex_AD_Create(&keys, team, GEX_DT_U64, GEX_OP_FCAS, 0);
    barrier();

    /* Squares map to their roots. Each rank then checks what the next one inserted. */
    for (uint64_t i = 1; i <= KEYS_A_RANK; i++) {
        uint64_t root = rank * KEYS_A_RANK + i;
        insert(root * root, root);
    }
    gex_NBI_Wait(GEX_EC_PUT, 0);
    barrier();
    for (uint64_t i = 1; i <= KEYS_A_RANK; i++) {
        uint64_t root = (rank + 1) % size * KEYS_A_RANK + i;
        if (look_up(root * root) != root || look_up(root * root + 1) != 0) {
            fprintf(stderr, "the table is wrong about the square of %u\n", (unsigned)root);
            gasnet_exit(1);
        }
    }

    barrier();
    if (rank == 0)
        printf("%u keys found in a table over %u ranks\n", (unsigned)(size * KEYS_A_RANK),
               (unsigned)size);
    gasnet_exit(0);
}
