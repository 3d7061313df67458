package inventory

import (
	"net/netip"
	"slices"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/procfs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// This file puts package rdmafake in the place of the operating system.

func init() {
	hook.SetSystem = func(config any, system hook.System) { config.(*Config).fake = system }
}

type hookedSystem struct{ hook.System }

func (s hookedSystem) namespace(fd int) (namespace, error) {
	ns, err := s.NetNS(fd)
	if err != nil {
		return nil, hook.OpenError(err)
	}
	return hookedNamespace{ns}, nil
}

func (s hookedSystem) findNamespaces(procfs.Depth, stepFunc) (found []procfs.NetNamespace, _ error) {
	all, err := s.AllNetNS()
	for _, ns := range all {
		found = append(found, procfs.NetNamespace{Inode: ns.Inode, IsHost: ns.IsHost, Processes: []string{ns.Process}})
	}
	return found, err
}

func (s hookedSystem) openFound(found procfs.NetNamespace) (namespace, string, error) {
	all, err := s.AllNetNS()
	for _, ns := range all {
		if ns.Inode == found.Inode {
			return hookedNamespace{ns}, ns.Path, nil
		}
	}
	return nil, "", err
}

func (s hookedSystem) isSysfs(path string) bool {
	sys, _ := s.Roots()
	return path == sys
}

func (hookedSystem) missingCapabilities() []string     { return nil }
func (hookedSystem) coreLoaded() bool                  { return true }
func (s hookedSystem) threadExists(thread uint32) bool { return s.ThreadExists(thread) }

// A hookedNamespace serves as its own netdevs too.
type hookedNamespace struct{ hook.NetNS }

func (n hookedNamespace) dialRDMA() (kernel, error)       { return dialKernel(n.Dialer) }
func (n hookedNamespace) dialNetdevs() (netdevs, error)   { return n, nil }
func (n hookedNamespace) mountSysfs() (sysfs.Root, error) { return sysfs.At(n.SysRoot), nil }
func (n hookedNamespace) isInitial() bool                 { return n.IsHost }
func (hookedNamespace) Close() error                      { return nil }

func (n hookedNamespace) listen(b nlsock.Broadcast) (nlsock.Listener, error) { return n.ListenTo(b) }

func (n hookedNamespace) Counters(index uint32) (map[string]uint64, error) {
	return n.NetdevCounters(index)
}

func (n hookedNamespace) Addrs(name string) ([]netip.Addr, error) { return n.NetdevAddrs(name) }

func (n hookedNamespace) Lookup(name string) (*netdev.Link, error) {
	stack, err := n.Stack(name, nil)
	if len(stack.Links) == 0 {
		return nil, err
	}
	return &stack.Links[0], nil
}

// Stack knows only bonds, whose members are not bonds themselves.
func (n hookedNamespace) Stack(name string, _ stepFunc) (netdev.Stack, error) {
	all, err := n.Netdevs()
	i := slices.IndexFunc(all, func(d hook.Netdev) bool { return d.Name == name })
	if i < 0 {
		return netdev.Stack{}, err
	}
	top := all[i]
	linksThat := func(match func(hook.Netdev) bool) (links []netdev.Link) {
		for _, d := range all {
			if match(d) {
				links = append(links, netdev.LocalLink(d.Name, d.Index))
			}
		}
		return links
	}
	members := linksThat(func(d hook.Netdev) bool { return d.Bond == top.Index })
	stack := netdev.Stack{Links: append([]netdev.Link{netdev.LocalLink(top.Name, top.Index)}, members...)}
	for _, bond := range linksThat(func(d hook.Netdev) bool { return d.Index == top.Bond }) {
		others := linksThat(func(d hook.Netdev) bool { return d.Bond == top.Bond && d != top })
		stack.Bonds = append(stack.Bonds, netdev.Bond{Link: bond, MemberBus: top.Bus, Others: others})
	}
	return stack, nil
}
