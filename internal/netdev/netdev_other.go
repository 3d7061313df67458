//go:build !linux

package netdev

import (
	"errors"
	"net/netip"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A Conn exists only on Linux.
type Conn struct{}

// Open fails.
func Open(nlsock.Dialer) (*Conn, error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Conn) Close() error { return nil }

// Lookup fails.
func (*Conn) Lookup(string) (*Link, error) { return nil, errors.ErrUnsupported }

// Addrs fails.
func (*Conn) Addrs(string) ([]netip.Addr, error) { return nil, errors.ErrUnsupported }

// Stack fails.
func (*Conn) Stack(string, func() error) (Stack, error) { return Stack{}, errors.ErrUnsupported }

// Counters fails.
func (*Conn) Counters(uint32) (map[string]uint64, error) { return nil, errors.ErrUnsupported }
