#ifndef RING_H
#define RING_H

/* Joins the job, sends to the next rank, prints "RANK heard SENDER", and returns the rank. */
unsigned pass_round_a_ring(void);

#endif
