package procfs

import (
	"os"
	"strconv"
	"strings"
	"sync"
)

// A Reader turns thread IDs into processes, for the length of one call.
type Reader struct {
	root func() string // "" if no procfs can be trusted
	// known maps a thread ID to its *Process, which is nil for a hidden thread.
	known sync.Map
}

func New(root string) *Reader {
	return &Reader{root: sync.OnceValue(func() string {
		// The kernel gives thread IDs as the caller's PID namespace numbers
		// them. In the procfs of another, they are other processes.
		for _, root := range []string{root, "/proc"} {
			if !foreignProcfs(root) {
				return root
			}
		}
		return ""
	})}
}

// foreignProcfs reports whether root is the procfs of another PID namespace.
// There the caller has several PIDs, or its link "self" leads nowhere.
func foreignProcfs(root string) bool {
	if _, err := os.Lstat(root + "/self"); err != nil {
		return false
	}
	status, err := os.ReadFile(root + "/self/status")
	return err != nil || len(strings.Fields(statusField(string(status), "NSpid"))) > 1
}

// statusField cannot be misled by the process's name, which is on the first
// line with its newlines escaped.
func statusField(status, name string) string {
	_, rest, _ := strings.Cut(status, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// Process returns a thread's process, holding nothing, or nil.
func (p *Reader) Process(thread uint32) *Process {
	if thread == 0 || p.root() == "" {
		return nil
	}
	owner, ok := p.known.Load(thread)
	if !ok {
		owner, _ = p.known.LoadOrStore(thread, p.read(thread))
	}
	return owner.(*Process)
}

func (p *Reader) read(thread uint32) *Process {
	file := func(name string) string {
		content, _ := os.ReadFile(p.root() + "/" + strconv.FormatUint(uint64(thread), 10) + "/" + name)
		return string(content)
	}
	pid, err := strconv.ParseUint(statusField(file("status"), "Tgid"), 10, 31)
	if err != nil || pid == 0 {
		return nil
	}
	// Threads can have names and cgroups of their own.
	thread = uint32(pid)
	owner := &Process{
		PID:     int(pid),
		Command: strings.TrimSuffix(file("comm"), "\n"),
		Cgroup:  ChooseCgroup(file("cgroup")),
	}
	owner.ContainerID, owner.PodUID = ContainerOf(owner.Cgroup)
	return owner
}

type Process struct {
	PID                                  int
	Command, Cgroup, ContainerID, PodUID string
}

func (p *Reader) Root() string { return p.root() }
