package files

import (
	"fmt"

	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// ProcRoot returns the directory that stands for /proc.
func (t *Tree) ProcRoot() string { return t.root + "/proc" }

// NetNSProcessDir returns the directory of a process in a namespace. It is outside ProcRoot, so
// that it takes no PID that a test may want.
func (t *Tree) NetNSProcessDir(ns *machine.NetNS) string { return t.netNSDir(ns) + "/sandbox" }

func (t *Tree) addHostProcfs(l listing, m *machine.Machine) {
	l.dir(t.ProcRoot())
	l.optional(t.ProcRoot()+"/sys/kernel/random/boot_id", m.BootID)
}

func (t *Tree) addProcess(l listing, p inventory.Owner) {
	dir := fmt.Sprint(t.ProcRoot(), "/", p.PID)
	status := fmt.Sprintf("Name:\t\nTgid:\t%d\nPid:\t%[1]d", p.PID)
	if p.State != "" {
		status += "\nState:\t" + machine.StatusOfState[p.State]
	}
	if p.UID != nil {
		status += fmt.Sprintf("\nUid:\t%d\t%[1]d\t%[1]d\t%[1]d", *p.UID)
	}
	l.file(dir+"/status", status)
	l.file(dir+"/comm", p.Command)
	if limit := machine.LockedMemory(p); limit != "" {
		l.file(dir+"/limits", fmt.Sprintf("Limit Soft Limit Hard Limit Units\nMax locked memory %s %[1]s bytes", limit))
	}
	if p.Cgroup != "" {
		l.file(dir+"/cgroup", "0::"+p.Cgroup)
	}
}

func (t *Tree) addNetNSProcess(l listing, ns *machine.NetNS) {
	link := fmt.Sprintf("net:[%d]", ns.Info.Inode)
	l.file(t.NetNSFile(ns), link)
	l.link(t.NetNSProcessDir(ns)+"/ns/net", link)
	l.file(t.NetNSProcessDir(ns)+"/cgroup", "0::"+ns.Cgroup())
}
