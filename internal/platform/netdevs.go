package platform

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// Netdevs is what inventory uses of [netdev.Conn].
type Netdevs interface {
	Lookup(name string) (*netdev.Link, error)
	Addrs(name string) ([]netip.Addr, error)
	Stack(name string, step func() error) (netdev.Stack, error)
	Counters(index uint32) (map[string]uint64, error)
	Close() error
}

// openNetdevs opens rtnetlink. If a sandbox forbids that, it succeeds, and the error
// comes from each request instead, since most of a Host's calls make none.
func openNetdevs(dialer nlsock.Dialer) (Netdevs, error) {
	c, err := netdev.Open(dialer)
	if err == nil {
		return c, nil
	}
	err = fmt.Errorf("open rtnetlink: %w", err)
	if IsForbidden(err) {
		return NoNetdevs{err}, nil
	}
	return nil, err
}

// IsForbidden reports whether err is how a sandbox refuses a socket.
func IsForbidden(err error) bool {
	return errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EPROTONOSUPPORT)
}

// NoNetdevs has no interfaces, and answers every request with Err.
type NoNetdevs struct{ Err error }

// Lookup fails.
func (n NoNetdevs) Lookup(string) (*netdev.Link, error) { return nil, n.Err }

// Addrs fails.
func (n NoNetdevs) Addrs(string) ([]netip.Addr, error) { return nil, n.Err }

// Stack fails.
func (n NoNetdevs) Stack(string, func() error) (netdev.Stack, error) { return netdev.Stack{}, n.Err }

// Counters fails.
func (n NoNetdevs) Counters(uint32) (map[string]uint64, error) { return nil, n.Err }

// Close does nothing.
func (NoNetdevs) Close() error { return nil }
