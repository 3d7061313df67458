// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The module's parameters. README.md gives their formats. The kernel runs one write at a time. */

#include <linux/moduleparam.h>
#include <linux/rtnetlink.h>

#include "adapter.h"

#define MAX_QPN 0xffffff

static int set_fault(const char *text, const struct kernel_param *param)
{
	struct adapter *a __free(adapter) = NULL;
	u32 index, subject;

	if (sscanf(text, "%u %u", &index, &subject) != 2)
		return -EINVAL;
	a = adapter_get(index);
	if (!a)
		return -ENODEV;
	WRITE_ONCE(a->faults[(uintptr_t)param->arg], subject);
	if (a->is_card)
		expire_counters(a);
	wake_readers();
	return 0;
}

static const struct kernel_param_ops fault_ops = { .set = set_fault };
module_param_cb(fail_query_port, &fault_ops, (void *)FAIL_QUERY_PORT, 0200);
module_param_cb(fail_get_stats, &fault_ops, (void *)FAIL_GET_STATS, 0200);
module_param_cb(block_get_stats, &fault_ops, (void *)BLOCK_GET_STATS, 0200);
module_param_cb(fail_modify_stat, &fault_ops, (void *)FAIL_MODIFY_STAT, 0200);
module_param_cb(fail_new_counter, &fault_ops, (void *)FAIL_NEW_COUNTER, 0200);
module_param_cb(fail_query_qp, &fault_ops, (void *)FAIL_QUERY_QP, 0200);
module_param_cb(refuse_error_counters, &fault_ops, (void *)REFUSE_ERROR_COUNTERS, 0200);
module_param_cb(refuse_traffic_counters, &fault_ops, (void *)REFUSE_TRAFFIC_COUNTERS, 0200);

static int get_blocked(char *text, const struct kernel_param *param)
{
	return sysfs_emit(text, "%d\n", atomic_read(&blocked_readers));
}

module_param_call(blocked, NULL, get_blocked, NULL, 0444);

static DECLARE_COMPLETION(rtnl_taken);
static DECLARE_COMPLETION(rtnl_wanted);

/* The thread that takes a mutex must also release it. */
static void hold_rtnl(struct work_struct *work)
{
	rtnl_lock();
	complete(&rtnl_taken);
	wait_for_completion(&rtnl_wanted);
	rtnl_unlock();
}

static int set_hold_rtnl(const char *text, const struct kernel_param *param)
{
	static DECLARE_WORK(work, hold_rtnl);
	static bool held;
	bool hold;

	if (kstrtobool(text, &hold) || hold == held)
		return -EINVAL;
	held = hold;
	if (hold) {
		queue_work(system_long_wq, &work);
		wait_for_completion(&rtnl_taken);
	} else {
		complete(&rtnl_wanted);
	}
	return 0;
}

module_param_call(hold_rtnl, set_hold_rtnl, NULL, NULL, 0200);

/* Serves add_qps, whose param->arg is set, and del_qps. */
static int change_qps(const char *text, const struct kernel_param *param)
{
	struct adapter *a __free(adapter) = NULL;
	u32 index, first, count, stride, type = IB_QPT_RC, port = 0, user = 0;
	bool add = param->arg;
	int err = 0;

	if (sscanf(text, "%u %u %u %u %u %u %u", &index, &first, &count, &stride, &type, &port, &user) != (add ? 7 : 4))
		return -EINVAL;
	if (!count || type == IB_QPT_SMI)
		return -EINVAL;
	/* QP 0 and 1 can be destroyed, by their qp_key, but not made. */
	if (add && (first <= 1 || first + (u64)(count - 1) * stride > MAX_QPN))
		return -EINVAL;
	a = adapter_get(index);
	if (!a)
		return -ENODEV;
	if (port > a->ib.phys_port_cnt)
		return -EINVAL;
	for (u32 i = 0; !err && i < count; i++) {
		struct qp_spec spec = { .qpn = first + i * stride, .type = type, .port = port, .user = user };

		err = add ? add_qp(a, &spec) : del_qp(a, spec.qpn);
		cond_resched();
	}
	return err;
}

module_param_call(add_qps, change_qps, NULL, (void *)true, 0200);
module_param_call(del_qps, change_qps, NULL, NULL, 0200);

static int set_cm_ids(const char *text, const struct kernel_param *param)
{
	u8 b[4];
	u16 port;

	if (sscanf(text, "%hhu.%hhu.%hhu.%hhu:%hu", &b[0], &b[1], &b[2], &b[3], &port) != 5)
		return -EINVAL;
	return add_cm_ids((u32)b[0] << 24 | b[1] << 16 | b[2] << 8 | b[3], port);
}

module_param_call(add_cm_ids, set_cm_ids, NULL, NULL, 0200);
