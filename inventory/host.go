package inventory

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
)

// Config adjusts a [Host]. The zero value reads everything about every device
// in the caller's network namespace.
type Config struct {
	// NetNS is a file descriptor of the network namespace to look at, as in
	// [rdmanl.Config]. Zero is the caller's own.
	NetNS int

	// SysRoot and ProcRoot are where sysfs and procfs are mounted. Empty means
	// /sys and /proc. Neither has to exist: what they would add is then absent.
	SysRoot, ProcRoot string

	// Filter chooses devices by name. The Host treats the others as missing: no
	// request names them, and their sysfs directories are not opened. Nil
	// chooses all. Concurrent calls on the Host call it concurrently.
	Filter func(name string) bool

	// Omit names the parts of a [Device] that Snapshot and Find leave unread.
	Omit Part

	// Timeout is how long a device may take over a single answer before it
	// counts as hung. It does not limit a long list that keeps coming. Zero
	// means 5 seconds.
	Timeout time.Duration

	// PollInterval is how often Watch looks for changes that the kernel does
	// not announce. Zero means 2 seconds.
	PollInterval time.Duration
}

// A Part is a set of things to read about a [Device], for [Config.Omit].
type Part uint

// The parts that can be omitted. A device's identity and the numbers of its
// ports are always read.
const (
	PartCounters         Part = 1 << iota // Port.Counters, and with them Port.Traffic and Port.QPCounters
	PartStandardCounters                  // Port.StandardCounters: on hardware, a firmware query each
	PartQPCounters                        // Port.QPCounters
	PartResources                         // Device.Resources
	PartNodes                             // Device.Nodes
	PartLink                              // all else about a Port: its states, link layer, rate, netdev and subnet
	PartSysfs                             // all that comes from sysfs

	// partDetails is all that does not help to tell which device is which.
	partDetails = PartCounters | PartStandardCounters | PartQPCounters | PartResources | PartNodes
)

// A Host reads the RDMA devices of one network namespace. It is safe for
// concurrent use and meant to be kept: it remembers which devices hang, so
// that asking again neither waits for them nor piles up goroutines.
type Host struct {
	kernel kernel
	config Config
	gates  gates

	closed    chan struct{}
	closeOnce sync.Once
}

// Open returns a Host. A nil config means the defaults. On a kernel without
// RDMA the error matches [errors.ErrUnsupported]. Like [rdmanl.Open], it can
// make the kernel load ib_core; nothing else in this package loads a module.
func Open(config *Config) (*Host, error) {
	if config == nil {
		config = &Config{}
	}
	if config.Timeout < 0 || config.PollInterval < 0 {
		return nil, errorOf(os.ErrInvalid, "inventory: Timeout and PollInterval must not be negative")
	}
	conn, err := rdmanl.Open(&rdmanl.Config{NetNS: config.NetNS})
	if err != nil {
		return nil, err
	}
	return newHost(conn, *config), nil
}

func newHost(k kernel, config Config) *Host {
	config.SysRoot = cmp.Or(config.SysRoot, "/sys")
	config.ProcRoot = cmp.Or(config.ProcRoot, "/proc")
	config.Timeout = cmp.Or(config.Timeout, 5*time.Second)
	config.PollInterval = cmp.Or(config.PollInterval, 2*time.Second)
	return &Host{kernel: k, config: config, closed: make(chan struct{})}
}

// Close releases the Host. Calls in progress and later ones fail with
// [os.ErrClosed].
func (h *Host) Close() error {
	h.closeOnce.Do(func() { close(h.closed) })
	return h.kernel.Close()
}

// ended returns the reason why a call has to stop, or nil.
func (h *Host) ended(ctx context.Context) error {
	select {
	case <-h.closed:
		return errClosed
	default:
		return ctx.Err()
	}
}

// aborted is ended, except that a deadline is no failure of the whole call:
// the caller wants what there is.
func (h *Host) aborted(ctx context.Context) error {
	if err := h.ended(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
