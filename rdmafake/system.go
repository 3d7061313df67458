package rdmafake

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/procfs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/rdmafake/internal/files"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
	"github.com/rdmanl/rdmanl/rdmafake/internal/nlserver"
)

func init() {
	hook.Intercept = func(kernel any, before func(hook.Request) error) { kernel.(*Kernel).before.Store(&before) }
}

// system is a Kernel as package inventory sees it. It implements [platform.System].
type system struct {
	*Kernel
	tree *files.Tree
}

func (s system) Roots() (sys, proc string) {
	return s.tree.SysRoot(s.machine.Initial()), s.tree.ProcRoot()
}

func (s system) IsSysfs(path string) bool    { return path == s.tree.SysRoot(s.machine.Initial()) }
func (system) MissingCapabilities() []string { return nil }
func (system) CoreLoaded() bool              { return true }

func (s system) Namespace(fd int) (platform.Namespace, error) {
	if fd == 0 {
		return namespace{s, s.machine.Initial()}, nil
	}
	ns, err := s.resolve(fd)
	if err != nil {
		return nil, hook.OpenError(err)
	}
	return namespace{s, ns}, nil
}

// read returns what f finds in the locked Machine.
func read[T any](m *machine.Machine, f func() T) (value T, err error) {
	err = m.Read(func() error { value = f(); return nil })
	return value, err
}

func (s system) FindNamespaces(procfs.Depth, func() error) ([]procfs.NetNamespace, error) {
	return read(s.machine, func() (found []procfs.NetNamespace) {
		for _, ns := range s.machine.Namespaces {
			if !ns.Hidden {
				found = append(found, procfs.NetNamespace{Inode: ns.Info.Inode, IsHost: ns == s.machine.Initial(), Processes: []string{s.tree.NetNSProcessDir(ns)}})
			}
		}
		return found
	})
}

func (s system) OpenFound(found procfs.NetNamespace) (opened platform.Namespace, path string, err error) {
	err = s.machine.Read(func() error {
		for _, ns := range s.machine.Namespaces {
			if ns.Info.Inode == found.Inode {
				opened, path = namespace{s, ns}, cmp.Or(ns.Info.Path, s.tree.NetNSFile(ns))
			}
		}
		return nil
	})
	return opened, path, err
}

func (s system) ThreadExists(thread uint32) bool {
	exists, _ := read(s.machine, func() bool { return s.machine.HasProcess(int(thread)) }) // A closed Machine has no threads.
	return exists
}

func (s system) HasNode(path string, _, _ uint32) (bool, error) {
	return read(s.machine, func() bool { return !s.machine.IsMissing(path) })
}

// A namespace implements [platform.Namespace], and serves as its own [netdev.Reader].
type namespace struct {
	system
	ns *machine.NetNS
}

func (n namespace) DialRDMA() (platform.Conn, error)    { return platform.DialConn(n.dialer(n.ns)) }
func (n namespace) DialNetdevs() (netdev.Reader, error) { return n, nil }
func (n namespace) MountSysfs() (sysfs.Root, error)     { return sysfs.At(n.tree.SysRoot(n.ns)), nil }
func (n namespace) IsInitial() bool                     { return n.ns == n.machine.Initial() }
func (n namespace) Cookie() uint64                      { return uint64(n.ns.ID) + 1 }
func (namespace) Enter(f func() error) error            { return f() }
func (namespace) Close() error                          { return nil }

func (n namespace) Listen(b nlsock.Broadcast) (nlsock.Listener, error) {
	return nlserver.ListenTo(n.machine, n.ns, b)
}
