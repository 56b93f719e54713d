/* RANDOM_INIT. */
#ifndef CAF_RANDOM_H
#define CAF_RANDOM_H

/* Collective: agrees on the job's seed, since RANDOM_INIT itself must not wait for other images. */
void caf_random_start(void);

#endif
