package rdmafake

import (
	"net/netip"

	"github.com/rdmanl/rdmanl/internal/netdev"
)

// This file makes a namespace a [netdev.Reader].

func (n namespace) Counters(index uint32) (map[string]uint64, error) {
	return read(n.machine, func() map[string]uint64 { return n.machine.NetdevCounters(n.ns, index) })
}

func (n namespace) Addrs() (map[netip.Addr][]uint32, error) {
	return read(n.machine, func() map[netip.Addr][]uint32 {
		holders := make(map[netip.Addr][]uint32)
		for _, l := range n.machine.Netdevs {
			if l.NetNS != n.ns {
				continue
			}
			for _, addr := range n.machine.NetdevAddrs(n.ns, l.Name) {
				holders[addr] = append(holders[addr], l.Index)
			}
		}
		return holders
	})
}

// HasAddress is false, because every address of the fake has a GID and is found by that.
func (namespace) HasAddress(netip.Addr) (bool, error) { return false, nil }

func (n namespace) Lookup(name string) (*netdev.Link, error) {
	stack, err := n.Stack(name, nil)
	if len(stack.Links) == 0 {
		return nil, err
	}
	return &stack.Links[0], nil
}

func (n namespace) Stack(name string, _ func() error) (netdev.Stack, error) {
	return read(n.machine, func() netdev.Stack { return n.machine.Stack(n.ns, name) })
}

func (n namespace) Describe(index uint32, _ func() error) (netdev.Details, error) {
	return read(n.machine, func() netdev.Details { return n.machine.Details(n.ns, index) })
}
