// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* FRMR pools, on the kernels that have them. */

#include "adapter.h"

#if __has_include(<rdma/frmr_pools.h>)
#include <rdma/frmr_pools.h>

#define MAX_HANDLES 1000 /* in one request */

static int create_frmrs(struct ib_device *ib, struct ib_frmr_key *key, u32 *handles, u32 count)
{
	if (count > MAX_HANDLES)
		return -ENOSPC;
	memset32(handles, 1, count);
	return 0;
}

static void destroy_frmrs(struct ib_device *ib, u32 *handles, u32 count)
{
}

static const struct ib_frmr_pool_ops pool_ops = {
	.create_frmrs = create_frmrs,
	.destroy_frmrs = destroy_frmrs,
};

/* Takes handles from a pool and returns some. The rest stay in use until the pool is freed. */
static int use_pool(struct ib_device *ib, struct ib_frmr_key key, int taken, int returned)
{
	struct ib_mr mr = { .frmr.key = key };

	while (taken--) {
		int err = ib_frmr_pool_pop(ib, &mr);

		if (err)
			return err;
	}
	while (returned--)
		ib_frmr_pool_push(ib, &mr);
	return 0;
}

int make_pools(struct ib_device *ib)
{
	struct ib_frmr_key public = {
		.ats = 1,
		.access_flags = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ,
		.vendor_key = 0x7e57000000000001ULL,
		.num_dma_blocks = 64,
	};
	struct ib_frmr_key private = { .kernel_vendor_key = 0x7e57000000000002ULL, .num_dma_blocks = 8 };

	return ib_frmr_pools_init(ib, &pool_ops) ?: use_pool(ib, public, 5, 3) ?: use_pool(ib, private, 1, 0);
}

void free_pools(struct ib_device *ib)
{
	ib_frmr_pools_cleanup(ib);
}
#else
int make_pools(struct ib_device *ib)
{
	return 0;
}

void free_pools(struct ib_device *ib)
{
}
#endif
