// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* PDs, CQs, MRs, SRQs and QPs: hooks that do next to nothing, and a fixed set of each. */

#include "adapter.h"

struct fake_pd { struct ib_pd ib; };
struct fake_cq { struct ib_cq ib; };
struct fake_srq { struct ib_srq ib; };

struct fake_qp {
	struct ib_qp ib;
	enum ib_qp_state state;
};

static struct fake_qp *to_fake_qp(struct ib_qp *qp)
{
	return container_of(qp, struct fake_qp, ib);
}

/* A card lists only the objects that a test makes, and so not those of the core's MAD layer. */
static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	pd->res.no_track = to_adapter(pd->device)->is_card;
	return 0;
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr, struct uverbs_attr_bundle *attrs)
{
	cq->cqe = attr->cqe;
	cq->res.no_track = to_adapter(cq->device)->is_card;
	return 0;
}

static int modify_cq(struct ib_cq *cq, u16 count, u16 period)
{
	return 0;
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	return 0;
}

static struct ib_mr *new_mr(u32 lkey, u32 rkey, u64 length)
{
	struct ib_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->lkey = lkey;
	mr->rkey = rkey;
	mr->length = length;
	return mr;
}

/* The source of a PD's unsafe global rkey. The core does not list it. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	return new_mr(0, 0xbad0c0de, 0);
}

static struct ib_mr *alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_num_sg)
{
	return new_mr(0xa1000000 + pd->res.id, 0xb2000000 + pd->res.id, 0x123456000ULL + pd->res.id);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	kfree(mr);
	return 0;
}

static int create_srq(struct ib_srq *srq, struct ib_srq_init_attr *attr, struct ib_udata *udata)
{
	return 0;
}

static int destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	return 0;
}

/* This handler marks the QPs of add_qp, whose context is a struct qp_spec. */
static void own_qp_event(struct ib_event *event, void *context)
{
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	const struct qp_spec *spec = attr->qp_context;

	if (attr->event_handler != own_qp_event) {
		qp->qp_num = attr->qp_type == IB_QPT_GSI;
		qp->res.no_track = true;
		return attr->qp_type == IB_QPT_SMI || attr->qp_type == IB_QPT_GSI ? 0 : -EOPNOTSUPP;
	}
	qp->qp_num = spec->qpn;
	to_fake_qp(qp)->state = qp->port ? IB_QPS_RTS : IB_QPS_RESET;
	if (spec->user) {
		qp->res.task = get_owner(spec->user); /* The core puts it. */
		if (!qp->res.task)
			return -ESRCH;
		qp->res.user = true;
	}
	return 0;
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	to_fake_qp(qp)->state = attr->qp_state;
	return 0;
}

static int query_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_qp_init_attr *init)
{
	count_query(qp->device, QUERY_QP);
	if (has_fault(qp->device, FAIL_QUERY_QP, qp->qp_num))
		return FAULT;
	*attr = (struct ib_qp_attr){
		.qp_state = to_fake_qp(qp)->state,
		.path_mig_state = IB_MIG_ARMED,
		.dest_qp_num = qp->qp_num ^ 0x110000,
		.rq_psn = qp->qp_num ^ 0x220000,
		.sq_psn = qp->qp_num ^ 0x330000,
	};
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	return 0;
}

const struct ib_device_ops object_ops = {
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	.create_cq = create_cq,
	.modify_cq = modify_cq,
	.req_notify_cq = req_notify_cq,
	.destroy_cq = destroy_cq,
	.get_dma_mr = get_dma_mr,
	.alloc_mr = alloc_mr,
	.dereg_mr = dereg_mr,
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	INIT_RDMA_OBJ_SIZE(ib_pd, fake_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, fake_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_srq, fake_srq, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, fake_qp, ib),
};

/* Each port has its own QP 0 and QP 1. */
static unsigned long qp_key(const struct qp_spec *spec)
{
	return spec->qpn > 1 ? spec->qpn : spec->qpn | spec->port << 24;
}

int add_qp(struct adapter *a, const struct qp_spec *spec)
{
	struct ib_qp_init_attr init = {
		.event_handler = own_qp_event,
		.qp_context = (void *)spec,
		.qp_type = spec->type,
		.port_num = spec->user ? 0 : spec->port,
		.send_cq = a->cqs[RICH],
		.recv_cq = a->cqs[RICH],
		.srq = spec->shares_srq ? a->srqs[RICH] : NULL,
	};
	struct ib_qp_attr to_init = { .qp_state = IB_QPS_INIT, .port_num = spec->port };
	struct ib_pd *pd = a->pds[RICH];
	struct ib_qp *qp;
	int err;

	if (xa_load(&a->qps, qp_key(spec)))
		return -EEXIST;
	if (spec->user && a->is_card)
		use_process_objects(a, spec->user, &pd, &init);
	qp = ib_create_qp(pd, &init);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	/* This is the step at which auto mode binds a counter. */
	err = spec->user && spec->port ? ib_modify_qp(qp, &to_init, IB_QP_STATE | IB_QP_PORT) : 0;
	err = err ?: xa_insert(&a->qps, qp_key(spec), qp, GFP_KERNEL);
	if (err)
		ib_destroy_qp(qp);
	return err;
}

int del_qp(struct adapter *a, u32 qpn)
{
	struct ib_qp *qp = xa_erase(&a->qps, qpn);

	return qp ? ib_destroy_qp(qp) : -ENOENT;
}

static const struct qp_spec fixed_qps[] = {
	{ 0, IB_QPT_SMI, 1 },
	{ 1, IB_QPT_GSI, 1 },
	{ 0, IB_QPT_SMI, 2 },
	{ 1, IB_QPT_GSI, 2 },
	{ 0x100, IB_QPT_RC, 1, .shares_srq = true },
	{ 0x101, IB_QPT_RC, 1, .shares_srq = true },
	{ 0x102, IB_QPT_UC, 2 },
	{ 0x103, IB_QPT_UD, 2, .shares_srq = true },
	{ 0x104, IB_QPT_XRC_INI, 1 },
	{ 0x105, IB_QPT_RC, 0 },
	/* The core cuts these types to a byte, and so reports SMI and RC. */
	{ 0x200, IB_QPT_RESERVED1, 1 },
	{ 0x201, IB_QPT_RESERVED3, 2 },
};

/* Stores a new object and gives 0, or gives the error that it stands for. */
#define keep(slot, made) ({			\
	typeof(slot) object = (made);		\
						\
	if (!IS_ERR(object))			\
		(slot) = object;		\
	PTR_ERR_OR_ZERO(object);		\
})

static int make_one_of_each(struct adapter *a, int i)
{
	struct ib_srq_init_attr srq = { .srq_type = i == RICH ? IB_SRQT_TM : IB_SRQT_BASIC };
	int err;

	err = keep(a->pds[i], ib_alloc_pd(&a->ib, i == RICH ? IB_PD_UNSAFE_GLOBAL_RKEY : 0)) ?:
	      keep(a->cqs[i], ib_alloc_cq(&a->ib, NULL, 700 + i, 0, i == RICH ? IB_POLL_WORKQUEUE : IB_POLL_DIRECT)) ?:
	      keep(a->mrs[i], ib_alloc_mr(a->pds[i], IB_MR_TYPE_MEM_REG, 1));
	srq.ext.cq = a->cqs[i];
	return err ?: keep(a->srqs[i], ib_create_srq(a->pds[i], &srq));
}

int make_objects(struct adapter *a)
{
	int err = make_one_of_each(a, PLAIN) ?: make_one_of_each(a, RICH);

	for (int i = 0; !err && i < ARRAY_SIZE(fixed_qps); i++)
		err = add_qp(a, &fixed_qps[i]);
	return err;
}

/* Destroys the QPs that use cq, or all if it is NULL. */
void free_qps(struct adapter *a, struct ib_cq *cq)
{
	unsigned long key;
	struct ib_qp *qp;

	xa_for_each(&a->qps, key, qp)
		if (!cq || qp->send_cq == cq)
			ib_destroy_qp(xa_erase(&a->qps, key));
}

/* Frees as much as make_objects and add_qp have made. */
void free_objects(struct adapter *a)
{
	free_qps(a, NULL);
	for (int i = 0; i < PAIR; i++) {
		if (a->srqs[i])
			ib_destroy_srq(a->srqs[i]);
		if (a->mrs[i])
			ib_dereg_mr(a->mrs[i]);
		if (a->cqs[i])
			ib_free_cq(a->cqs[i]);
		if (a->pds[i])
			ib_dealloc_pd(a->pds[i]);
	}
}
