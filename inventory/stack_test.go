//go:build linux

package inventory

import (
	"github.com/rdmanl/rdmanl/inventory/internal/netdev"
)

// fakeNetdevs is a namespace with no interfaces, whose requests fail with err.
type fakeNetdevs struct{ err error }

func (f fakeNetdevs) Lookup(string) (*netdev.Link, error)          { return nil, f.err }
func (f fakeNetdevs) Stack(string, stepFunc) (netdev.Stack, error) { return netdev.Stack{}, f.err }
func (f fakeNetdevs) Counters(uint32) (map[string]uint64, error)   { return nil, f.err }
func (fakeNetdevs) Close() error                                   { return nil }
