/* What a section's callback must not leave behind. */
#include <plenum.h>

#include "harness.h"

static void begin_a_region(plenum_section_t section, uint32_t element, const void *data,
                           size_t size, void *cdata)
{
    (void)section, (void)element, (void)data, (void)size, (void)cdata;
    gex_NBI_BeginAccessRegion(0);
}

static void open_region(void)
{
    plenum_section_register(0, begin_a_region, NULL);
    plenum_section_t section =
        plenum_section_create(test.tm, &(plenum_member_t){test.rank, 0}, 1, NULL, NULL);
    plenum_section_multicast(section, 0, NULL, 0);
    gex_Event_Wait(plenum_section_destroy(section));
}

int main(int argc, char **argv)
{
    static const struct refusal cases[] = {
        {"region", open_region, "callback returned inside its access region"},
    };
    return test_refusals(argc, argv, NULL, cases, COUNT(cases));
}
