/* What no attribute of a device tells, found by making one connection and throwing it away. */
#include "ibv.h"

#include <errno.h>

/* With mlx5's headers, the first guess makes a request of 256 bytes. */
static struct ibv_qp *create_with_most_inline_data(struct pl_channel *channel)
{
    static const uint32_t guesses[] = {220, 128, 96, 64, 32, 0};
    struct ibv_qp *qp = NULL;
    struct ibv_qp_cap granted;
    for (size_t i = 0; !qp && i < PL_COUNT(guesses); i++) {
        channel->rail->wanted.inline_bytes = guesses[i];
        qp = pl_ibv_create_qp(channel, IBV_QPT_RC, &granted);
    }
    pl_ibv_check(channel->rail, qp ? 0 : errno, "ibv_create_qp");
    return qp;
}

/* Both ends of a connection must know these beforehand. A device that cannot reach itself, or does
 * not answer, is taken at its attributes' word. */
static void learn_path_limits(struct pl_ibv_rail *rail, struct ibv_qp *qp,
                              const struct pl_ibv_peer *self)
{
    struct ibv_qp_attr granted = {0};
    struct ibv_qp_init_attr unused;
    if (pl_ibv_accept(rail, qp, self, qp->qp_num) ||
        ibv_query_qp(qp, &granted, IBV_QP_PATH_MTU | IBV_QP_MAX_DEST_RD_ATOMIC, &unused))
        return;
    if (granted.path_mtu)
        rail->port.mtu = PL_MIN(rail->port.mtu, granted.path_mtu);
    if (granted.max_dest_rd_atomic)
        rail->port.reads =
            pl_ibv_power_of_two_within(PL_MIN(rail->port.reads, granted.max_dest_rd_atomic));
}

void pl_ibv_try_connection(struct pl_channel *channel, const struct pl_ibv_peer *self)
{
    struct ibv_qp *qp = create_with_most_inline_data(channel);
    learn_path_limits(channel->rail, qp, self);
    pl_ibv_destroy_qp(channel->rail, qp);
}
