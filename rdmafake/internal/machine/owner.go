package machine

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/procfs"
	"github.com/rdmanl/rdmanl/inventory"
)

// Process returns a process that holds objects. Ignore its counts of objects, which are
// those of just one call of AddOwner.
func (m *Machine) Process(pid int) (_ inventory.Owner, ok bool) {
	if !m.HasProcess(pid) {
		return inventory.Owner{}, false
	}
	return m.processes[pid][0].Owner, true
}

// HasProcess reports whether a process holds objects.
func (m *Machine) HasProcess(pid int) bool { return len(m.processes[pid]) > 0 }

// remember adds a holding to its process, if it has one.
func (m *Machine) remember(h *Holding) {
	if pid := h.Owner.PID; pid != 0 {
		m.processes[pid], m.stale.Processes[pid] = append(m.processes[pid], h), true
	}
}

// forget undoes remember, and can be repeated.
func (m *Machine) forget(h *Holding) {
	pid := h.Owner.PID
	if m.processes[pid] = slices.DeleteFunc(m.processes[pid], func(other *Holding) bool { return other == h }); !m.HasProcess(pid) {
		delete(m.processes, pid)
	}
	if pid != 0 {
		m.stale.Processes[pid] = true
	}
}

// InProcfs reports whether o has anything that only procfs gives.
func InProcfs(o inventory.Owner) bool {
	return o.Command != "" || o.Cgroup != "" || o.UID != nil || o.State != "" || LockedMemory(o) != ""
}

// LockedMemory returns o's limit as /proc/PID/limits shows it, or "" if it has none.
func LockedMemory(o inventory.Owner) string {
	switch {
	case o.LockedMemoryUnlimited:
		return "unlimited"
	case o.LockedMemoryLimit != nil:
		return fmt.Sprint(*o.LockedMemoryLimit)
	}
	return ""
}

// StatusOfState has what /proc/PID/status says for each state.
var StatusOfState = map[inventory.ProcessState]string{
	inventory.ProcessRunning:         "R (running)",
	inventory.ProcessSleeping:        "S (sleeping)",
	inventory.ProcessUninterruptible: "D (disk sleep)",
	inventory.ProcessStopped:         "T (stopped)",
	inventory.ProcessTraced:          "t (tracing stop)",
	inventory.ProcessZombie:          "Z (zombie)",
}

// completeOwner returns a copy of o, with the fields that follow from the others.
func completeOwner(o inventory.Owner) inventory.Owner {
	switch {
	case o.Kind != "":
	case o.Module != "":
		o.Kind = inventory.OwnerKernel
	default:
		o.Kind = inventory.OwnerProcess
	}
	if o.Cgroup == "" {
		o.Cgroup = cgroupOf(o)
	}
	o.UID, o.QPStates = clonePointer(o.UID), maps.Clone(o.QPStates)
	o.LockedMemoryLimit, o.Listening = clonePointer(o.LockedMemoryLimit), slices.Clone(o.Listening)
	if o.CMIDs == 0 {
		o.CMIDs = len(o.Listening)
	}
	if len(o.QPStates) == 0 {
		o.QPStates = map[rdmanl.QPState]int{rdmanl.QPStateRTS: o.QPs}
	} else if o.QPs == 0 {
		o.QPs = countQPs(o)
	}
	return o
}

// addCMIDs makes a holding's CM IDs, listeners first.
func (d *Device) addCMIDs(h *Holding) {
	port := d.Ports[0].Info.Number
	for _, addr := range h.Owner.Listening {
		listener := Run{Holding: h, Listens: addr}
		if !addr.Addr().IsUnspecified() {
			listener.Port = port
		}
		d.addObjects(CMIDs, 1, listener)
	}
	d.addObjects(CMIDs, h.Owner.CMIDs-len(h.Owner.Listening), Run{Holding: h, Port: port})
}

func countQPs(o inventory.Owner) (sum int) {
	for _, n := range o.QPStates {
		sum += min(n, idLimit+1) // The limit keeps the sum from wrapping.
	}
	return sum
}

var (
	hexContainerID = regexp.MustCompile(`^[0-9a-f]{64}$`)
	podUIDPattern  = regexp.MustCompile(`^([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})?$`)
)

// cgroupOf returns a path that shows o's job, pod and container, or "" if it has none.
func cgroupOf(o inventory.Owner) (path string) {
	switch job := o.JobID; {
	case job == "":
	case job[0] == 'f':
		path = "/user.slice/user-765.slice/user@765.service/app.slice/imp-shell-0-" + job + ".service"
	case job[0] == 's':
		path = "/system.slice/slurmstepd.scope/" + job + "/step_0/user/task_0"
	case strings.ContainsAny(job, ".["):
		path = "/pbs_jobs.service/jobid/" + job
	default:
		path = "/system.slice/slurmstepd.scope/job_" + job + "/step_0/user/task_0"
	}
	if o.PodUID != "" {
		path += "/kubepods/pod" + o.PodUID
	}
	switch {
	case hexContainerID.MatchString(o.ContainerID):
		path += "/" + o.ContainerID
	case o.ContainerID != "":
		path += "/lxc.payload." + o.ContainerID // Only LXC's containers can have any name.
	}
	return path
}

// checkOwner checks an owner that has been through completeOwner.
func (m *Machine) checkOwner(o inventory.Owner) error {
	var c checker
	c.require(o.Kind == inventory.OwnerProcess || o.Kind == inventory.OwnerKernel || o.Kind == inventory.OwnerUnknown, "Owner.Kind", "%q is not a kind of owner", o.Kind)
	c.require((o.Kind == inventory.OwnerKernel) == (o.Module != ""), "Owner.Module", "the kernel, and no other owner, must have a module")
	c.text("Owner.Module", o.Module, maxName)
	if o.Kind == inventory.OwnerProcess {
		c.process(m, o)
	} else {
		c.require(o.PID == 0 && !InProcfs(o), "Owner.Kind", "only a process has a PID, a command, a cgroup, a user, a state or a limit")
	}
	for _, count := range []struct {
		field string
		n     int
	}{{"Contexts", o.Contexts}, {"PDs", o.PDs}, {"CQs", o.CQs}, {"QPs", o.QPs}, {"MRs", o.MRs}, {"CMIDs", o.CMIDs}} {
		c.require(count.n >= 0, "Owner."+count.field, "%d is negative", count.n)
	}
	for state, n := range o.QPStates {
		c.require(n >= 0, fmt.Sprintf("Owner.QPStates[%v]", state), "%d is negative", n)
	}
	c.require(countQPs(o) == min(o.QPs, idLimit+1), "Owner.QPStates", "they add up to %d, but QPs is %d", countQPs(o), o.QPs)
	c.require(o.MRs > 0 || o.RegisteredBytes == 0, "Owner.RegisteredBytes", "there are no MRs to hold them")
	c.require(o.CMIDs >= len(o.Listening), "Owner.CMIDs", "%d are too few for the addresses in Listening", o.CMIDs)
	for _, addr := range o.Listening {
		c.require(addr.IsValid() && addr.Port() != 0 && addr.Addr().Zone() == "", "Owner.Listening", "%v is not an address without a zone, and a port", addr)
	}
	return c.err
}

func (c *checker) process(m *Machine, o inventory.Owner) {
	const maxPID, maxCommand = 1 << 22, 15 // PID_MAX_LIMIT, and TASK_COMM_LEN less the NUL
	c.require(o.PID > 0 && o.PID <= maxPID, "Owner.PID", "a process needs one from 1 to %d", maxPID)
	c.text("Owner.Command", o.Command, maxCommand)
	c.require(o.Cgroup == "" || o.Cgroup[0] == '/' && !strings.Contains(o.Cgroup, "\n"), "Owner.Cgroup", "%q is not an absolute path on one line", o.Cgroup)
	c.require(o.State == "" || StatusOfState[o.State] != "", "Owner.State", "%q is not a state of a process", o.State)
	c.container("Owner", o.PodUID, o.ContainerID)
	c.require(o.JobID == "" || procfs.JobOf(o.Cgroup) == o.JobID, "Owner.JobID",
		"%q is not the ID of a job of Slurm, PBS or Flux, or Cgroup does not show it (leave Cgroup empty to get one that does)", o.JobID)
	c.require(o.LockedMemoryLimit == nil || !o.LockedMemoryUnlimited, "Owner.LockedMemoryLimit", "it must be nil with LockedMemoryUnlimited")
	shows := func(field, id string) {
		// systemd writes underscores for dashes.
		c.require(strings.Contains(o.Cgroup, id) || strings.Contains(o.Cgroup, strings.ReplaceAll(id, "-", "_")),
			"Owner."+field, "Cgroup does not show %q (leave Cgroup empty to get one that does)", id)
	}
	shows("ContainerID", o.ContainerID)
	shows("PodUID", o.PodUID)
	if same, ok := m.Process(o.PID); ok {
		sameUser := same.UID == o.UID || same.UID != nil && o.UID != nil && *same.UID == *o.UID
		c.require(same.Command == o.Command && same.Cgroup == o.Cgroup && sameUser && same.State == o.State && LockedMemory(same) == LockedMemory(o), "Owner.PID",
			"process %d exists with another command, cgroup, user, state or limit", o.PID)
	}
}

// container checks IDs that inventory can learn only from a cgroup's path.
func (c *checker) container(path, podUID, containerID string) {
	c.require(podUIDPattern.MatchString(podUID), path+".PodUID", "%q is not a UUID in lower case", podUID)
	c.require(!strings.ContainsAny(containerID, "/\n"), path+".ContainerID", "%q cannot name a cgroup", containerID)
}
