/* AM-2: many reads and writes under way at once, in both directions of a ring. */
#include "spmd.h"

static uint32_t words[1500];

int main(int argc, char **argv)
{
    spmd_start(&argc, &argv);
    spmd_barrier();
    size_t count =
        test_scaled(COUNT(words)) < COUNT(words) ? test_scaled(COUNT(words)) : COUNT(words);
    for (int round = 0; round < 3; round++) {
        uint32_t mine[COUNT(words)];
        test_fill(mine, sizeof mine, round * spmd.size + spmd.previous);
        for (size_t i = 0; i < count; i++)
            writeWord(spmd.previous, &words[i], mine[i]);
        writeSync();
        spmd_barrier();
        CHECK_PATTERN(words, count * sizeof *words, round * spmd.size + spmd.rank);

        for (size_t i = 0; i < count; i++)
            readWord(&mine[i], spmd.next, &words[i]);
        readSync();
        CHECK_PATTERN(mine, count * sizeof *mine, round * spmd.size + spmd.next);
        spmd_barrier();
    }
    return spmd_finish();
}
