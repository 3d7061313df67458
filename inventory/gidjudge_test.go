//go:build linux

package inventory

import "github.com/rdmanl/rdmanl/internal/netdev"

// SetNetdevs makes h ask links about network interfaces.
func (h *Host) SetNetdevs(links netdev.Reader) {
	h.locator.Home.Netdevs = func() netdev.Reader { return links }
}
