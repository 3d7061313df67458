// Package nlserver answers RDMA netlink requests from the state of a fake host, as
// nldev.c of Linux 7.3 does. It trusts requests to be well formed, because only
// package rdmanl sends them.
package nlserver

import (
	"syscall"

	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// A Dialer is an [nlsock.Dialer] for one namespace of a Machine.
type Dialer struct {
	Machine *machine.Machine
	NetNS   *machine.NetNS
	// Resolve returns the namespace that a descriptor stands for. It is called with the
	// Machine unlocked.
	Resolve func(fd int) (*machine.NetNS, error)
	// Before is called ahead of each request, as [hook.Intercept] describes.
	Before func(hook.Request) error
}

// Dial implements [nlsock.Dialer].
func (d Dialer) Dial() (nlsock.Transport, error) {
	if err := d.Machine.Read(func() error { return nil }); err != nil {
		return nil, err
	}
	return &socket{machine: d.Machine, ns: d.NetNS, before: d.Before}, nil
}

// Listen implements [nlsock.Dialer]. It ignores the group, since only one group of RDMA
// netlink gets events.
func (d Dialer) Listen(uint32, int) (nlsock.Listener, error) { return listen(d.Machine, d.NetNS) }

// Enter implements [nlsock.Dialer]. No thread is really in the namespace.
func (Dialer) Enter(f func() error) error { return f() }

// Retain implements [nlsock.Dialer].
func (d Dialer) Retain(fd int) (nlsock.Descriptor, error) {
	ns, err := d.Resolve(fd)
	if err != nil {
		return nil, err
	}
	return descriptor(ns.ID), nil
}

// Close implements [nlsock.Dialer].
func (Dialer) Close() error { return nil }

// A descriptor is what Retain gives and a request then carries: the ID of a namespace.
type descriptor int

func (d descriptor) Fd() uintptr { return uintptr(d) }
func (descriptor) Close() error  { return nil }

// netNSOf follows get_net_ns_by_fd.
func netNSOf(m *machine.Machine, fd uint32) (*machine.NetNS, error) {
	if ns := m.ByID(int(fd)); ns != nil {
		return ns, nil
	}
	return nil, syscall.EBADF
}
