// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Kernel-owned CM IDs. The connection manager ignores an adapter, which cannot
 * send, so they live on another driver's device, such as rxe.
 */

#include <net/net_namespace.h>
#include <rdma/rdma_cm.h>

#include "adapter.h"

/* A non-zero result destroys the ID: a caller's is refused, and ours goes with its device. */
static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return event->event == RDMA_CM_EVENT_DEVICE_REMOVAL || event->event == RDMA_CM_EVENT_CONNECT_REQUEST;
}

static struct rdma_cm_id *bound_id(u32 addr, u16 port)
{
	struct sockaddr_in sin = { .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(addr) };
	struct rdma_cm_id *id = rdma_create_id(&init_net, on_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	int err;

	if (IS_ERR(id))
		return id;
	err = rdma_bind_addr(id, (struct sockaddr *)&sin);
	if (err || !id->device) {
		rdma_destroy_id(id);
		return ERR_PTR(err ?: -ENODEV);
	}
	id->device->ops.fill_res_cm_id_entry = report_cm_id;
	return id;
}

/* Makes a listener on port, and on port + 1 an ID with a native InfiniBand peer address. */
int add_cm_ids(u32 addr, u16 port)
{
	struct rdma_cm_id *listener = bound_id(addr, port), *native;
	int err;

	if (IS_ERR(listener))
		return PTR_ERR(listener);
	err = rdma_listen(listener, 1);
	native = err ? ERR_PTR(err) : bound_id(addr, port + 1);
	if (IS_ERR(native)) {
		rdma_destroy_id(listener);
		return PTR_ERR(native);
	}
	memset(&native->route.addr.dst_addr, 0x1b, sizeof(native->route.addr.dst_addr));
	native->route.addr.dst_addr.ss_family = AF_IB;
	return 0;
}
