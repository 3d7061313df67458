// SPDX-License-Identifier: MIT OR GPL-2.0
// A module that needs ib_core, which rdmavm must therefore load first.
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static int __init hello_init(void)
{
	pr_info("hello: %s\n", ib_event_msg(IB_EVENT_PORT_ACTIVE));
	return 0;
}
module_init(hello_init);

MODULE_DESCRIPTION("rdmavm test module");
MODULE_LICENSE("Dual MIT/GPL");
