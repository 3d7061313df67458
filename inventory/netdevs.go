package inventory

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// netdevs is what this package uses of [netdev.Conn].
type netdevs interface {
	Lookup(name string) (*netdev.Link, error)
	Addrs(name string) ([]netip.Addr, error)
	Stack(name string, step stepFunc) (netdev.Stack, error)
	Counters(index uint32) (map[string]uint64, error)
	Close() error
}

// readNetdevs runs read under the watchdog, because a stuck driver can hold the
// rtnl lock.
func readNetdevs[T any](ctx context.Context, h *Host, read func(stepFunc) (T, error)) (T, error) {
	value, err := readDevice(ctx, h, jobNetdevs, listedDevice{}, func(step stepFunc, _ listedDevice) (T, error) { return read(step) })
	return value, errs.AsFailure(err)
}

// openNetdevs opens rtnetlink. If a sandbox forbids that, it succeeds, and the error
// comes from each request instead, since most of a Host's calls make none.
func openNetdevs(dialer nlsock.Dialer) (netdevs, error) {
	c, err := netdev.Open(dialer)
	if err == nil {
		return c, nil
	}
	err = fmt.Errorf("open rtnetlink: %w", err)
	if isForbidden(err) {
		return noNetdevs{err}, nil
	}
	return nil, err
}

// isForbidden reports whether err is how a sandbox refuses a socket.
func isForbidden(err error) bool {
	return errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EPROTONOSUPPORT)
}

// noNetdevs has no interfaces, and answers every request with err.
type noNetdevs struct{ err error }

func (n noNetdevs) Lookup(string) (*netdev.Link, error)          { return nil, n.err }
func (n noNetdevs) Addrs(string) ([]netip.Addr, error)           { return nil, n.err }
func (n noNetdevs) Stack(string, stepFunc) (netdev.Stack, error) { return netdev.Stack{}, n.err }
func (n noNetdevs) Counters(uint32) (map[string]uint64, error)   { return nil, n.err }
func (noNetdevs) Close() error                                   { return nil }
