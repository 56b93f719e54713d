/* Images that have stopped, and the waits that must give up on them.
 *
 * Stopping tells nobody, since every image does it and few are waited for. The image enters itself
 * in a log on rank 0, and goes on serving. Whoever has waited for long reads the log, and asks
 * those that matter how far they got. */
#ifndef CAF_STOPPED_H
#define CAF_STOPPED_H

#include "team.h"

void caf_stopped_start(void);

/* Returns when every image has called it. */
void caf_stop_and_serve(void);

/* A wait's clock. It starts as zeroes. */
struct caf_watch {
    unsigned steps;
    uint64_t started, due;
};

bool caf_is_due(struct caf_watch *watch);

/* Whether it is time to look for stopped images, whose log has then been read. */
static inline bool caf_is_overdue(struct caf_watch *watch)
{
    enum { STEPS_PER_LOOK = 16 };
    return ++watch->steps % STEPS_PER_LOOK == 0 && caf_is_due(watch);
}

/* An image completes its puts and posts before it stops. If this says yes, its signals have
 * arrived too. */
bool caf_is_known_to_have_stopped(gex_Rank_t rank);
bool caf_are_all_others_known_to_have_stopped(void);

/* Whether a member is known to have stopped short of the team's latest collective. */
bool caf_is_deserted(struct caf_team *team);

/* Asks the image itself. */
bool caf_has_stopped(gex_Rank_t rank);

__attribute__((cold)) bool caf_fail_for_stopped(const char *statement, gex_Rank_t rank,
                                                const struct caf_status *status);

int caf_image_status(int image, const struct caf_team *team);
void caf_stopped_images(struct caf_descriptor *result, const struct caf_team *team,
                        const int *kind);

#endif
