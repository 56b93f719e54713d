/* Statistics and schedules. */
#include <math.h>

#include "fabric.h"

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        gasnett_fatalerror_nopos("cannot allocate %zu times %zu bytes", count, size);
    return memory;
}

void *resize(void *memory, size_t count, size_t size)
{
    void *resized = reallocarray(memory, count, size);
    if (!resized)
        gasnett_fatalerror_nopos("cannot allocate %zu times %zu bytes", count, size);
    return resized;
}

/* The output function of SplitMix64. */
uint64_t scramble(uint64_t number)
{
    number = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    number = (number ^ number >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    number = (number ^ number >> 27) * UINT64_C(0x94d049bb133111eb);
    return number ^ number >> 31;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
}

double median(double *values, size_t count)
{
    sort(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

void histogram_add(struct histogram *histogram, double delay)
{
    /* An error in the global clock can make a short delay negative. */
    double bin = delay > 1e-9 ? log2(delay * 1e9) * BINS_PER_OCTAVE : 0;
    histogram->bins[(size_t)fmin(bin, BINS - 1)]++;
    histogram->count++;
    histogram->largest = fmax(histogram->largest, delay);
}

void histogram_merge(struct histogram *sum, const struct histogram *part)
{
    for (size_t bin = 0; bin < BINS; bin++)
        sum->bins[bin] += part->bins[bin];
    sum->count += part->count;
    sum->largest = fmax(sum->largest, part->largest);
}

double percentile(const struct histogram *histogram, double percent)
{
    uint64_t seen = 0;
    for (size_t bin = 0; bin < BINS; bin++) {
        seen += histogram->bins[bin];
        if (seen && (double)seen * 100 >= (double)histogram->count * percent)
            return fmin(exp2(((double)bin + 0.5) / BINS_PER_OCTAVE) / 1e9, histogram->largest);
    }
    return NAN;
}

gex_Rank_t tournament_rounds(gex_Rank_t count)
{
    return count - 1 + count % 2;
}

/* Two players meet when their sum is twice the round, modulo the odd number of rounds. That leaves
 * one out, who meets the last player if their count is even. */
gex_Rank_t opponent(gex_Rank_t player, gex_Rank_t round, gex_Rank_t count)
{
    gex_Rank_t rounds = tournament_rounds(count);
    if (player == rounds)
        return round;
    if (player == round)
        return count % 2 ? player : rounds;
    return (2 * round + rounds - player) % rounds;
}
