package procfs

import (
	"regexp"
	"strings"
)

// chooseCgroup picks one path from /proc/PID/cgroup. With cgroup v1 there is one
// for each controller, and those not in use are at the root. It prefers a path
// that names a container, then one that is not the root, then that of cgroup v2.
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
	// Docker, containerd, CRI-O and Podman name a container's cgroup ID, or under
	// systemd RUNTIME-ID.scope or SLICE:RUNTIME:ID.
	containerPattern = regexp.MustCompile(`(?:^|[-:])([0-9a-f]{64})(?:\.scope)?$`)
	// The kubelet names a pod's cgroup podUID, under systemd with underscores for
	// dashes. The UID of a static pod has no dashes.
	podPattern = regexp.MustCompile(`(?:^|-)pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?:$|\.slice)`)
)

// containerOf returns the innermost container and pod in a cgroup's path.
func containerOf(cgroup string) (container, pod string) {
	for element := range strings.SplitSeq(cgroup, "/") {
		if m := podPattern.FindStringSubmatch(element); m != nil {
			container, pod = "", strings.ReplaceAll(m[1], "_", "-")
		}
		// conmon's cgroup bears the ID of a container that it is not part of.
		if m := containerPattern.FindStringSubmatch(element); m != nil && !strings.Contains(element, "conmon-") {
			container = m[1]
		}
	}
	return container, pod
}
