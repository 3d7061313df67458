// SPDX-License-Identifier: MIT OR GPL-2.0
// A module that misbehaves when one of its parameters is written.
#include <linux/module.h>
#include <linux/sched.h>

static int warn(const char *value, const struct kernel_param *kp)
{
	WARN(1, "warned on request\n");
	pr_info("an ordinary message\n");
	return 0;
}
module_param_call(warn, warn, NULL, NULL, 0200);

static int hang(const char *value, const struct kernel_param *kp)
{
	schedule_timeout_uninterruptible(MAX_SCHEDULE_TIMEOUT);
	return 0;
}
module_param_call(hang, hang, NULL, NULL, 0200);

MODULE_DESCRIPTION("rdmavm test module");
MODULE_LICENSE("Dual MIT/GPL");
