//go:build linux

package inventory_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// The cgroups here are real, and are named as Slurm and the others name theirs.

// mountCgroupV1 returns the root of a new hierarchy with that controller.
func mountCgroupV1(t *testing.T, controller string) string {
	root := t.TempDir()
	test.Check(t, syscall.Mount("cgroup", root, "cgroup", 0, controller))
	t.Cleanup(func() { test.Check(t, syscall.Unmount(root, 0)) })
	return root
}

// placesOf describes each process that uses the Host's first device.
func placesOf(t *testing.T, h *inventory.Host) (places []string) {
	for _, o := range ownersOf(t, h) {
		if o.Kind == inventory.OwnerProcess {
			places = append(places, fmt.Sprintf("uid=%d job=%s container=%s %s", *o.UID, o.JobID, o.ContainerID, o.Cgroup))
		}
	}
	return places
}

func TestOwnersInJobs(t *testing.T) {
	const (
		v2     = "/sys/fs/cgroup"
		slurmd = "/system.slice/slurmd.service"
		task   = "0123456789abcdef0123456789abcdef"
	)
	if device := role(); device != "" {
		test.Equal(t, "from a cgroup namespace", placesOf(t, openHost(t, inventory.Config{Filter: only(device)}))[:3], []string{
			"uid=1000 job=77 container= /../slurmstepd.scope/job_77/step_0/user/task_0",
			"uid=1001 job=78 container= /../slurmstepd.scope/job_78/step_0/user/task_0",
			"uid=1002 job=79 container= /slurm/uid_1002/job_79/step_0",
		})
		return
	}
	guest.Require(t)
	dev := rdmatest.New(t)
	// /proc/PID/cgroup lists the newest hierarchy first.
	freezer, pids := mountCgroupV1(t, "freezer"), mountCgroupV1(t, "pids")
	cases := []struct {
		job, container string
		root, path     string // the cgroup that the row should show
		others         []string
	}{
		{job: "77", root: v2, path: "/system.slice/slurmstepd.scope/job_77/step_0/user/task_0"},
		{job: "78", root: v2, path: "/system.slice/slurmstepd.scope/job_78/step_0/user/task_0"},
		{job: "79", root: freezer, path: "/slurm/uid_1002/job_79/step_0", others: []string{pids + slurmd}},
		{job: "80", root: freezer, path: "/slurm/uid_1003/job_80/step_0", others: []string{pids + slurmd, v2 + slurmd}},
		{job: "1234[5].pbs-01.example.org", root: freezer, path: "/pbs_jobs.service/jobid/1234[5].pbs-01.example.org", others: []string{v2 + "/system.slice/pbs.service"}},
		{job: "1235.head", root: v2, path: "/pbs_jobs.service/jobid/1235.head"},
		{job: "f3AbCdEfGh", root: v2, path: "/user.slice/user-765.slice/user@765.service/imp-shell-1-f3AbCdEfGh.service"},
		{container: task + "-1234567890", root: pids, path: "/ecs/" + task + "/" + task + "-1234567890"},
		{container: "web", root: v2, path: "/lxc.payload.web/init.scope"},
	}
	var want []string
	for i, c := range cases {
		dirs := append([]string{c.root + c.path}, c.others...)
		for _, dir := range dirs {
			makeCgroupAt(t, dir)
		}
		// Rows with more QPs come first.
		p := holder.Start(t, dev, "train", len(cases)-i, 1)
		p.SetUID(t, 1000+i)
		for _, dir := range dirs {
			test.Check(t, os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, p.PID), 0))
		}
		want = append(want, fmt.Sprintf("uid=%d job=%s container=%s %s", 1000+i, c.job, c.container, c.path))
	}
	test.Equal(t, "owners", placesOf(t, openHost(t, inventory.Config{Filter: only(dev.Name)})), want)

	agent := test.Must(os.Open(makeCgroup(t, "/system.slice/agent.scope")))(t)
	defer agent.Close()
	passes(t, again(t, dev.Name, syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(agent.Fd()), Unshareflags: syscall.CLONE_NEWCGROUP}))
}
