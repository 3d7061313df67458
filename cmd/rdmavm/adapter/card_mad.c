// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The hooks without which the core's MAD layer and ib_umad ignore a device. With them, the
 * kernel gives a card its umad and issm nodes, which device plugins insist on.
 */

#include "card.h"

static int refuse_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	*bad = wr;
	return -ENETUNREACH;
}

static int accept_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	return 0;
}

static int poll_nothing(struct ib_cq *cq, int count, struct ib_wc *wc)
{
	return 0;
}

static int accept_ah(struct ib_ah *ah, struct rdma_ah_init_attr *attr, struct ib_udata *udata)
{
	return 0;
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

/* Opening an issm node calls this. */
static int modify_port(struct ib_device *ib, u32 port, int mask, struct ib_port_modify *change)
{
	return 0;
}

/* Only a context could call this, and a card makes none. The hook's parameters differ between kernels. */
static void *refuse_user_mr(void)
{
	return ERR_PTR(-EOPNOTSUPP);
}

struct fake_ah { struct ib_ah ib; };

const struct ib_device_ops card_mad_ops = {
	.post_send = refuse_send,
	.post_recv = accept_recv,
	.poll_cq = poll_nothing,
	.create_ah = accept_ah,
	.destroy_ah = destroy_ah,
	.modify_port = modify_port,
	.reg_user_mr = (void *)refuse_user_mr,
	INIT_RDMA_OBJ_SIZE(ib_ah, fake_ah, ib),
};
