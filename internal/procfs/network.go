package procfs

import (
	"os"
	"strings"
)

// InInitialNetwork reports whether the procfs at root shows that the calling thread
// is in the initial network namespace. sysctl_core_init registers this setting for
// no other. Any failure gives false.
func InInitialNetwork(root string) bool {
	_, err := os.Stat(root + "/sys/net/core/netdev_max_backlog")
	return err == nil
}

// MayHaveRDMANetlink returns false if the procfs at root shows that ib_core is not
// loaded. Opening a socket to find out would load it.
func MayHaveRDMANetlink(root string) bool {
	const netlinkRDMA = "20"
	// The table has a row for each netlink socket, the kernel's own included. It takes
	// several reads, and skips a row if any socket is closed between two of them.
	for range 8 {
		table, err := os.ReadFile(root + "/self/net/netlink")
		if err != nil {
			return true
		}
		for row := range strings.Lines(string(table)) {
			if fields := strings.Fields(row); len(fields) > 1 && fields[1] == netlinkRDMA {
				return true
			}
		}
	}
	return false
}
