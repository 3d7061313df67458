package procfs

import "os"

// InInitialNetwork reports whether the procfs at root shows that the calling thread
// is in the initial network namespace. sysctl_core_init registers this setting for
// no other. Any failure gives false.
func InInitialNetwork(root string) bool {
	_, err := os.Stat(root + "/sys/net/core/netdev_max_backlog")
	return err == nil
}
