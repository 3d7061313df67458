// Preloaded, this makes a program of libibverbs give up the CPU whenever a poll finds nothing.
// A CQ with a completion channel is left alone, since its user sleeps.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sched.h>

static int (*driver_poll)(struct ibv_cq *, int, struct ibv_wc *);

static int poll_or_yield(struct ibv_cq *cq, int size, struct ibv_wc *out)
{
	int n = driver_poll(cq, size, out);

	if (n == 0)
		sched_yield();
	return n;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *tag, struct ibv_comp_channel *channel, int vector)
{
	typeof(ibv_create_cq) *create = dlsym(RTLD_NEXT, "ibv_create_cq");

	if (!channel && context->ops.poll_cq != poll_or_yield) {
		driver_poll = context->ops.poll_cq;
		context->ops.poll_cq = poll_or_yield;
	}
	return create(context, size, tag, channel, vector);
}
