package locate

import "fmt"

// A NetNS describes a network namespace. Package inventory's type of the same name explains
// the fields.
type NetNS struct {
	Inode       uint64
	Path        string
	PodUID      string
	ContainerID string
}

// Text names the namespace in an error, as the link /proc/PID/ns/net shows it.
func (n *NetNS) Text() string {
	if n == nil {
		return "the host's namespace"
	}
	return fmt.Sprintf("net:[%d]", n.Inode)
}
