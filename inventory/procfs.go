package inventory

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// A procfs turns thread IDs into processes, for the length of one call.
type procfs struct {
	root func() string // "" if no procfs can be trusted
	// known maps a thread ID to its *Owner, which is nil for a hidden thread.
	known sync.Map
}

func newProcfs(root string) *procfs {
	return &procfs{root: sync.OnceValue(func() string {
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

// process returns a thread's process, holding nothing, or nil.
func (p *procfs) process(thread uint32) *Owner {
	if thread == 0 || p.root() == "" {
		return nil
	}
	owner, ok := p.known.Load(thread)
	if !ok {
		owner, _ = p.known.LoadOrStore(thread, p.read(thread))
	}
	return owner.(*Owner)
}

func (p *procfs) read(thread uint32) *Owner {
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
	owner := &Owner{
		Kind:    OwnerProcess,
		PID:     int(pid),
		Command: strings.TrimSuffix(file("comm"), "\n"),
		Cgroup:  chooseCgroup(file("cgroup")),
	}
	owner.ContainerID, owner.PodUID = containerOf(owner.Cgroup)
	return owner
}

// chooseCgroup picks the most telling path of /proc/PID/cgroup. With cgroup v1
// there is one for each controller, and those not in use are at the root.
func chooseCgroup(file string) string {
	best, bestRank := "", 0
	for line := range strings.Lines(file) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers, path := fields[1], fields[2]
		rank := 1
		if controllers == "" {
			rank++
		}
		if path != "/" {
			rank += 2
		}
		if container, _ := containerOf(path); container != "" {
			rank += 4
		}
		if rank > bestRank {
			best, bestRank = path, rank
		}
	}
	return best
}

var (
	// Docker, containerd, CRI-O and Podman name a cgroup ID, or with systemd
	// RUNTIME-ID.scope or SLICE:RUNTIME:ID.
	containerPattern = regexp.MustCompile(`(?:^|[-:])([0-9a-f]{64})(?:\.scope)?$`)
	// The kubelet names one podUID, with underscores for systemd. The UID of a
	// static pod has no dashes.
	podPattern = regexp.MustCompile(`(?:^|-)pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?:$|\.slice)`)
)

// containerOf returns the innermost container and pod in a cgroup's path.
func containerOf(cgroup string) (container, pod string) {
	for element := range strings.SplitSeq(cgroup, "/") {
		if m := podPattern.FindStringSubmatch(element); m != nil {
			container, pod = "", strings.ReplaceAll(m[1], "_", "-")
		}
		// conmon watches a container from outside.
		if m := containerPattern.FindStringSubmatch(element); m != nil && !strings.Contains(element, "conmon-") {
			container = m[1]
		}
	}
	return container, pod
}
