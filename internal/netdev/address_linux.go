package netdev

import (
	"maps"
	"net/netip"
	"slices"
)

// WithAddress returns the interfaces that have the IP address, in the order of their indices.
func (c *Conn) WithAddress(addr netip.Addr) (links []Link, _ error) {
	all, err := c.addrs()
	if err != nil {
		return nil, err
	}
	for _, index := range slices.Sorted(maps.Keys(all)) {
		if !slices.Contains(all[index], addr.Unmap()) {
			continue
		}
		link, err := c.link(id{ownNamespace, index})
		if err != nil {
			return nil, err
		}
		if link != nil {
			links = append(links, *link)
		}
	}
	return links, nil
}
