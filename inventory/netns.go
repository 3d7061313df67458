package inventory

import "github.com/rdmanl/rdmanl/inventory/internal/locate"

// A NetNS describes a network namespace that has devices, such as a pod's. It does not
// keep the namespace alive.
type NetNS struct {
	// Inode identifies the namespace while it lives. It is the number that lsns and
	// the link /proc/PID/ns/net show.
	Inode uint64 `json:"inode"`
	// Path is a file that the caller can open for [Config.NetNS]. It is a bind mount
	// such as /run/netns/NAME or /proc/1/root/run/netns/NAME, or else a link in procfs
	// such as /proc/PID/ns/net.
	Path string `json:"path"`
	// PodUID and ContainerID come from the cgroup of the namespace's oldest process
	// that is in a container. In a pod, that container is the sandbox. They are empty
	// if there is no such process, as while a pod starts or stops.
	PodUID      string `json:"pod_uid,omitzero"`
	ContainerID string `json:"container_id,omitzero"`
}

// orZero returns the zero NetNS for the host's namespace.
func (n *NetNS) orZero() NetNS {
	if n == nil {
		return NetNS{}
	}
	return *n
}

// clone gives a result a copy of its own, which the caller may change.
func (n *NetNS) clone() *NetNS {
	if n == nil {
		return nil
	}
	copied := *n
	return &copied
}

func newNetNS(found *locate.NetNS) *NetNS { return (*NetNS)(found).clone() }
