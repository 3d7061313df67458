package procfs

import (
	"strings"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

// setCgroup fills in what /proc/PID/cgroup shows. With cgroup v1, a scheduler and a
// container runtime can each use controllers that the other leaves alone, so the
// job and the container can be in different paths.
func (p *Process) setCgroup(file string) {
	p.Cgroup = chooseCgroup(file)
	p.ContainerID, p.PodUID = containerOf(p.Cgroup)
	if path := chooseCgroupAmong(file, jobPattern().MatchString); path != "" {
		p.Cgroup, p.JobID = path, JobOf(path)
	}
}

// chooseCgroup picks one path from /proc/PID/cgroup. With cgroup v1 there is one
// for each controller, and those not in use are at the root. It prefers a path
// that names a container, then one that is not the root, then that of cgroup v2.
func chooseCgroup(file string) string {
	return chooseCgroupAmong(file, func(string) bool { return true })
}

// chooseCgroupAmong is chooseCgroup for the paths that are eligible.
func chooseCgroupAmong(file string, eligible func(path string) bool) string {
	best, bestRank := "", 0
	for line := range strings.Lines(file) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 || !eligible(fields[2]) {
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
	// Docker, containerd, CRI-O and Podman name a container's cgroup ID, or under
	// systemd RUNTIME-ID.scope or SLICE:RUNTIME:ID.
	containerPattern = lazy.Regexp(`(?:^|[-:])([0-9a-f]{64})(?:\.scope)?$`)
	// The kubelet names a pod's cgroup podUID, under systemd with underscores for
	// dashes. The UID of a static pod has no dashes.
	podPattern = lazy.Regexp(`(?:^|-)pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?:$|\.slice)`)
	// On Fargate, ECS names a container's cgroup by its runtime ID, TASK-NUMBER.
	ecsPattern = lazy.Regexp(`^[0-9a-f]{32}-[0-9]{1,10}$`)
	// LXC names a container's cgroup lxc.payload.NAME. Before LXC 4, and on Proxmox,
	// the containers share a folder at the root instead.
	lxcFolderPattern = lazy.Regexp(`^(?:/\.\.)*/lxc(?:\.payload)?/([^/]+)`)
)

// containerOf returns the innermost container and pod in a cgroup's path.
func containerOf(cgroup string) (container, pod string) {
	if m := lxcFolderPattern().FindStringSubmatch(cgroup); m != nil {
		container = m[1]
	}
	for element := range strings.SplitSeq(cgroup, "/") {
		if m := podPattern().FindStringSubmatch(element); m != nil {
			container, pod = "", strings.ReplaceAll(m[1], "_", "-")
		}
		// conmon's cgroup bears the ID of a container that it is not part of.
		if m := containerPattern().FindStringSubmatch(element); m != nil && !strings.Contains(element, "conmon-") {
			container = m[1]
		}
		if ecsPattern().MatchString(element) {
			container = element
		}
		if name, ok := strings.CutPrefix(element, "lxc.payload."); ok && name != "" {
			container = name
		}
	}
	return container, pod
}
