package rdmafake

import (
	"cmp"
	"net/netip"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/rdmafake/internal/files"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
	"github.com/rdmanl/rdmanl/rdmafake/internal/nlserver"
)

func init() {
	hook.Intercept = func(kernel any, before func(hook.Request) error) { kernel.(*Kernel).before.Store(&before) }
}

// system is a Kernel as package inventory sees it. It implements [hook.System].
type system struct {
	*Kernel
	tree *files.Tree
}

func (s system) Roots() (sys, proc string) {
	return s.tree.SysRoot(s.machine.Initial()), s.tree.ProcRoot()
}

func (s system) NetNS(fd int) (hook.NetNS, error) {
	if fd == 0 {
		return s.describe(s.machine.Initial()), nil
	}
	ns, err := s.resolve(fd)
	if err != nil {
		return hook.NetNS{}, err
	}
	return s.describe(ns), nil
}

func (s system) AllNetNS() (all []hook.NetNS, err error) {
	err = s.machine.Read(func() error {
		for _, ns := range s.machine.Namespaces {
			if !ns.Hidden {
				all = append(all, s.describe(ns))
			}
		}
		return nil
	})
	return all, err
}

func (s system) ThreadExists(thread uint32) (exists bool) {
	// A Machine that is closed has no threads.
	_ = s.machine.Read(func() error { exists = s.machine.HasProcess(int(thread)); return nil })
	return exists
}

func (s system) describe(ns *machine.NetNS) hook.NetNS {
	return hook.NetNS{
		Inode: ns.Info.Inode, Path: cmp.Or(ns.Info.Path, s.tree.NetNSFile(ns)), IsHost: ns == s.machine.Initial(),
		SysRoot: s.tree.SysRoot(ns), Process: s.tree.NetNSProcessDir(ns), Dialer: s.dialer(ns),
		ListenTo: func(b nlsock.Broadcast) (nlsock.Listener, error) { return nlserver.ListenTo(s.machine, ns, b) },
		Netdevs: func() (netdevs []hook.Netdev, err error) {
			err = s.machine.Read(func() error { netdevs = s.netdevs(ns); return nil })
			return netdevs, err
		},
		NetdevCounters: func(index uint32) (counters map[string]uint64, err error) {
			err = s.machine.Read(func() (err error) {
				counters, err = s.machine.NetdevCounters(ns, index)
				return err
			})
			return counters, err
		},
		NetdevAddrs: func(name string) (addrs []netip.Addr, err error) {
			err = s.machine.Read(func() error { addrs = s.machine.NetdevAddrs(ns, name); return nil })
			return addrs, err
		},
	}
}

func (s system) netdevs(ns *machine.NetNS) (netdevs []hook.Netdev) {
	for _, n := range s.machine.Netdevs {
		if n.NetNS != ns {
			continue
		}
		netdev := hook.Netdev{Name: n.Name, Index: n.Index}
		if n.Bond != nil {
			netdev.Bond = n.Bond.Index
		}
		if card := s.machine.CardOf(n); card != nil && card.Info.PCI != nil {
			netdev.Bus = card.Info.PCI.Address
		}
		netdevs = append(netdevs, netdev)
	}
	return netdevs
}
