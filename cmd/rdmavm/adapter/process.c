// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Contexts, PDs, CQs and MRs that belong to a process. They exist only in the
 * core's lists, and have just the fields that nldev.c reads.
 */

#include <linux/sched/task.h>

#include "adapter.h"

/* ib_core exports these, but declares them in a header that is not installed. */
void rdma_restrack_new(struct rdma_restrack_entry *res, enum rdma_restrack_type type);
void rdma_restrack_add(struct rdma_restrack_entry *res);
void rdma_restrack_del(struct rdma_restrack_entry *res);

struct object {
	struct list_head node;
	struct rdma_restrack_entry *res;
	u32 owner; /* as it was given to add_process */
	union {
		struct {
			struct ib_ucontext context;
			struct ib_uobject handle;
		};
		struct ib_pd pd;
		struct ib_cq cq;
		struct ib_mr mr;
	};
};

/* Owner 1 is the calling thread, and a greater number is a PID. The caller puts the result. */
struct task_struct *get_owner(u32 owner)
{
	guard(rcu)();
	return owner == 1 ? get_task_struct(current) : get_pid_task(find_vpid(owner), PIDTYPE_PID);
}

static struct object *new_object(u32 owner)
{
	struct object *o = kzalloc(sizeof(*o), GFP_KERNEL | __GFP_NOFAIL);

	o->owner = owner;
	return o;
}

static void track(struct adapter *a, struct object *o, struct rdma_restrack_entry *res,
		  enum rdma_restrack_type type, struct task_struct *task)
{
	rdma_restrack_new(res, type);
	res->task = get_task_struct(task); /* The core puts it. */
	res->user = true;
	rdma_restrack_add(res);
	o->res = res;
	/* The newest comes first, so that each object is freed before what it points to. */
	list_add(&o->node, &a->process_objects);
}

int add_process(struct adapter *a, const struct process_spec *spec)
{
	struct object *context, *o;
	struct task_struct *task;
	struct ib_pd *pd = NULL;

	if (spec->mrs && !spec->pds)
		return -EINVAL;
	task = get_owner(spec->owner);
	if (!task)
		return -ESRCH;
	context = new_object(spec->owner);
	context->context.device = &a->ib;
	context->handle.context = &context->context;
	track(a, context, &context->context.res, RDMA_RESTRACK_CTX, task);

	for (u32 i = 0; i < spec->pds; i++) {
		o = new_object(spec->owner);
		pd = &o->pd;
		pd->device = &a->ib;
		pd->uobject = &context->handle;
		track(a, o, &pd->res, RDMA_RESTRACK_PD, task);
	}
	for (u32 i = 0; i < spec->cqs; i++) {
		o = new_object(spec->owner);
		o->cq.device = &a->ib;
		o->cq.cqe = 255;
		/* The core's private struct ib_ucq_object starts with a struct ib_uobject. */
		o->cq.uobject = (void *)&context->handle;
		track(a, o, &o->cq.res, RDMA_RESTRACK_CQ, task);
	}
	for (u32 i = 0; i < spec->mrs; i++) {
		o = new_object(spec->owner);
		o->mr.device = &a->ib;
		o->mr.pd = pd;
		o->mr.length = spec->mr_bytes;
		track(a, o, &o->mr.res, RDMA_RESTRACK_MR, task);
	}
	put_task_struct(task);
	return 0;
}

/* If the owner has a context with a PD and a CQ, gives a new QP those, as uverbs would. */
void use_process_objects(struct adapter *a, u32 owner, struct ib_pd **pd, struct ib_qp_init_attr *init)
{
	struct ib_cq *cq = NULL;
	struct object *o;

	list_for_each_entry(o, &a->process_objects, node) {
		if (o->owner != owner)
			continue;
		if (o->res->type == RDMA_RESTRACK_CTX) {
			cq = NULL;
		} else if (o->res->type == RDMA_RESTRACK_CQ) {
			cq = &o->cq;
		} else if (o->res->type == RDMA_RESTRACK_PD && cq) {
			*pd = &o->pd;
			init->send_cq = cq;
			init->recv_cq = init->qp_type == IB_QPT_XRC_INI ? NULL : cq;
			return;
		}
	}
}

/* Owner 0 stands for all. */
void del_process(struct adapter *a, u32 owner)
{
	struct object *o, *next;

	list_for_each_entry_safe(o, next, &a->process_objects, node) {
		if (owner && o->owner != owner)
			continue;
		if (o->res->type == RDMA_RESTRACK_CQ)
			free_qps(a, &o->cq);
		rdma_restrack_del(o->res);
		list_del(&o->node);
		kfree(o);
	}
}
