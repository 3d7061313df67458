package procfs

import (
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestHandBuiltCgroups(t *testing.T) {
	const podUID = "11111111-2222-3333-4444-555555555555"
	containerID := strings.Repeat("0123abcd", 8)
	static, outer := strings.Repeat("ab", 16), strings.Repeat("f", 64)
	slice := "kubepods-burstable-pod" + strings.ReplaceAll(podUID, "-", "_") + ".slice"
	for path, want := range map[string][2]string{
		"/":                          {},
		"/system.slice/sshd.service": {},
		"/user.slice/podman-7.scope": {},
		"/ecs/" + static + "/" + static + "-1234567890":                                  {static + "-1234567890"},
		"/ecs/" + static + "/" + static + "-12345678":                                    {static + "-12345678"},
		"/../" + static + "-1234567890":                                                  {static + "-1234567890"},
		"/ecs/" + static:                                                                 {},
		"/ecs/" + static + "/" + containerID:                                             {containerID},
		"/ecstasks.slice/ecstasks-" + static + ".slice/docker-" + containerID + ".scope": {containerID},
		"/lxc.payload.web.1/init.scope":                                                  {"web.1"},
		"/../../lxc.payload.web":                                                         {"web"},
		"/lxc.payload/web/init.scope":                                                    {"web"},
		"/lxc/101/ns/init.scope":                                                         {"101"},
		"/lxc.payload.web/docker/" + containerID:                                         {containerID},
		"/lxc.payload.web/lxc.payload.inner":                                             {"inner"},
		"/lxc.monitor.web":                                                               {},
		"/lxc.monitor/101":                                                               {},
		"/lxc.payload.":                                                                  {},
		"/user.slice/lxc/notes":                                                          {},
		"/docker/" + containerID:                                                         {containerID},
		"/docker/0" + containerID:                                                        {},
		"/system.slice/docker-" + containerID + ".scope":                                 {containerID},
		"/machine.slice/libpod-" + containerID + ".scope/container":                      {containerID},
		"/kubepods/besteffort/pod" + podUID + "/" + containerID:                          {containerID, podUID},
		"/kubepods/pod" + static + "/" + containerID:                                     {containerID, static},
		"/kubepods.slice/" + slice + "/cri-containerd-" + containerID + ".scope":         {containerID, podUID},
		"/kubepods.slice/" + slice + "/crio-" + containerID + ".scope":                   {containerID, podUID},
		"/kubepods.slice/" + slice + "/crio-conmon-" + containerID + ".scope":            {"", podUID},
		"/system.slice/containerd.service/" + slice + ":cri-containerd:" + containerID:   {containerID, podUID},
		"/../../" + slice + "/cri-containerd-" + containerID + ".scope":                  {containerID, podUID},
		"/docker/" + outer + "/kubelet.slice/" + slice + "/cri-containerd-" + containerID + ".scope": {containerID, podUID},
	} {
		container, pod := containerOf(chooseCgroup("4:rdma:/\n3:cpu,cpuacct:" + path + "\n0::/\n"))
		test.Equal(t, path, [2]string{container, pod}, want)
	}
}

func TestHandBuiltJobs(t *testing.T) {
	const scope, manager = "/system.slice/slurmstepd.scope", "/user.slice/user-765.slice/user@765.service"
	for path, want := range map[string]string{
		scope + "/job_77/step_0/user/task_0":                                   "77",
		scope + "/job_78/step_batch/user/task_special":                         "78",
		scope + "/job_77/step_0/slurm":                                         "77", // slurmstepd, at work for the job
		scope + "/job_77":                                                      "77",
		scope + "/sEKNKTV3WPV500/step_0/user/task_0":                           "sEKNKTV3WPV500",
		"/system.slice/gpu_01_slurmstepd.scope/job_77/step_extern/user/task_0": "77",
		"/slurm/uid_1000/job_77/step_0":                                        "77",
		"/slurm_gpu-01/uid_0/job_77/step_0/task_3":                             "77",
		"/../../slurmstepd.scope/job_77/step_0/user":                           "77",
		"/../../../slurm/uid_1000/job_77":                                      "77",
		"/../../../../job_77/step_0/user/task_0":                               "77",
		"/../../../uid_1000/job_77/step_0":                                     "77",
		scope + "/job_77/step_0/user/slurmstepd.scope/job_1/step_0":            "77",

		"/pbs_jobs.service/jobid/1234.head":                       "1234.head",
		"/pbs_jobs.service/jobid/1234":                            "1234",
		"/pbs_jobs.service/jobid/1234[5].pbs-01.example.org/rank": "1234[5].pbs-01.example.org",
		"/pbs_jobs.service/jobid/1234.head.orphan":                "1234.head",
		"/../../site.service/jobid/1234.head":                     "1234.head",
		"/pbs_jobs.service/jobs/1234.1/3":                         "1234",
		`/pbspro.slice/pbspro-1234\x5b5\x5d.pbs\x2d01.slice`:      "1234[5].pbs-01",
		"/pbspro/1234.head":                                       "1234.head",

		manager + "/imp-shell-450-fPY66riwfnP.service":                     "fPY66riwfnP",
		manager + "/app.slice/shell-1-f3AbCdEfGh.service/rank":             "f3AbCdEfGh",
		"/../imp-shell-1-f3AbCdEfGh.service":                               "f3AbCdEfGh",
		scope + "/job_77/step_0" + manager + "/shell-1-f3AbCdEfGh.service": "77",

		"/pbs_jobs.service/jobid":                  "",
		"/system.slice/ci.service/jobid/42":        "",
		"/pbs_jobs.service/jobid/notes":            "",
		"/system.slice/pbs.service":                "",
		"/system.slice/ci.service/jobs/12":         "",
		"/user.slice/user-1000.slice":              "",
		"/system.slice/shell-1-foo.service":        "",
		manager + "/imp-kill-1-f3AbCdEfGh.service": "",
		manager + "/shell-1-f0.service":            "",

		scope:                          "",
		scope + "/system":              "",
		scope + "/job_":                "",
		scope + "/job_77x":             "",
		scope + "/system/job_1":        "",
		"/system.slice/slurmd.service": "",
		"/slurm/system":                "",
		"/slurm/uid_1000":              "",
		"/job_1":                       "",
		"/../job_1":                    "",
		"/ci/job_1/step_0":             "",
		"/ci/uid_1000/job_1":           "",
		"/notslurm/uid_1000/job_1":     "",
		"/notslurmstepd.scope/job_1":   "",
	} {
		var p Process
		p.setCgroup("0::" + path + "\n")
		test.Equal(t, path, p, Process{Cgroup: path, JobID: want})
	}
}

func TestHandBuiltHierarchies(t *testing.T) {
	const (
		slurmd = "/system.slice/slurmd.service"
		v1     = "/slurm/uid_1000/job_77/step_0"
		v2     = "/system.slice/slurmstepd.scope/job_77/step_0/user/task_0"
	)
	container, uid := strings.Repeat("c", 64), strings.Repeat("d", 32)
	pod := "/kubepods/pod" + uid + "/" + container
	for name, tt := range map[string]struct {
		file string
		want Process
	}{
		"v1":                   {"9:pids:" + slurmd + "\n4:freezer:" + v1 + "\n1:name=systemd:" + slurmd, Process{Cgroup: v1, JobID: "77"}},
		"hybrid":               {"4:freezer:" + v1 + "\n0::" + slurmd, Process{Cgroup: v1, JobID: "77"}},
		"a container in a job": {"0::" + v2 + "/libpod-" + container, Process{Cgroup: v2 + "/libpod-" + container, JobID: "77", ContainerID: container}},
		"Slurm in a pod":       {"0::" + pod + v2, Process{Cgroup: pod + v2, JobID: "77", ContainerID: container, PodUID: uid}},
		"a job and a pod in different hierarchies": {"9:pids:" + pod + "\n4:freezer:" + v1, Process{Cgroup: v1, JobID: "77", ContainerID: container, PodUID: uid}},
	} {
		var p Process
		p.setCgroup(tt.file)
		test.Equal(t, name, p, tt.want)
	}
}

func FuzzCgroup(f *testing.F) {
	f.Add("0::/\n1:x")
	f.Fuzz(func(t *testing.T, text string) {
		var p Process
		if p.setCgroup(text); !strings.Contains(text, p.ContainerID) || !strings.Contains(p.Cgroup, p.JobID) && !unitEscape().MatchString(p.Cgroup) {
			t.Errorf("%+v from %q", p, text)
		}
	})
}
