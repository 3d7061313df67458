package rdmafake

import (
	"net/netip"
	"slices"

	"github.com/rdmanl/rdmanl/internal/netdev"
)

// WithAddress goes by the GIDs, since the fake's netdevs have no other addresses.
func (n namespace) WithAddress(addr netip.Addr) ([]netdev.Link, error) {
	return read(n.machine, func() (links []netdev.Link) {
		for _, l := range n.machine.Netdevs {
			if l.NetNS == n.ns && slices.Contains(n.machine.NetdevAddrs(n.ns, l.Name), addr.Unmap()) {
				links = append(links, netdev.LocalLink(l.Name, l.Index))
			}
		}
		return links
	})
}
