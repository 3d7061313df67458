package inventory

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/watchdog"
)

// Config adjusts a [Host]. The zero value reads the [DefaultParts] of every device
// in the caller's network namespace.
type Config struct {
	// NetNS is a file descriptor of the network namespace to look at, as in
	// [rdmanl.Config]. Zero is the caller's own, and any other needs CAP_SYS_ADMIN.
	// Where SysRoot would show another namespace, the Host mounts this one's own sysfs,
	// unless the process has a seccomp filter.
	NetNS int

	// AllNamespaces makes the Host read the devices of every network namespace that
	// a process is in or a bind mount holds, and fill in [Device.NetNS]. It keeps no
	// namespace but the caller's alive between calls, and reads each one's own sysfs in
	// place of SysRoot. It needs CAP_SYS_ADMIN and CAP_SYS_PTRACE, and ProcRoot must be
	// the host's procfs. A seccomp filter must allow setns, fsopen, fsconfig and fsmount.
	// NetNS must be zero.
	AllNamespaces bool

	// Transient makes the Host open its sockets for each call, so that it pins no
	// kernel module between calls. If /proc is mounted it also loads none: Open
	// succeeds without ib_core, and calls match [errors.ErrUnsupported] until that is
	// loaded. A running Watch, or a request that is stuck in a driver, still holds a socket.
	Transient bool

	// SysRoot and ProcRoot are where sysfs and procfs are mounted. Empty means
	// /sys and /proc. Without sysfs its parts are [UnreadHidden]; without procfs see
	// [DeviceOwners]. In exclusive mode the sysfs of another network
	// namespace is an error, unless the Host can mount the right one, as for NetNS.
	SysRoot, ProcRoot string

	// Filter chooses devices by name. The Host treats the others as missing: no
	// request names them, and their sysfs directories are not opened. Nil
	// chooses all. Concurrent calls on the Host call it concurrently.
	Filter func(name string) bool

	// Omit takes parts, and those that need them, from the [DefaultParts] that Snapshot and
	// Find read. Zero omits nothing. See also [Host.WithParts].
	Omit Part

	// NetdevCounters adds [PartNetdevCounters]. On hardware that costs several
	// firmware commands for each port, under a lock that all netdevs share.
	NetdevCounters bool

	// Timeout is how long a device may take over a single answer before it
	// counts as hung. It does not limit a long list whose parts keep coming; a
	// context does. Zero means 5 seconds.
	//
	// A hung device holds at most three goroutines and their descriptors for each kind of
	// call. One call reads 32 devices at a time, so each 32 that start to hang delay the
	// others by Timeout.
	Timeout time.Duration

	// PollInterval is how often Watch polls for changes that the kernel does
	// not announce. Zero means 2 seconds.
	PollInterval time.Duration

	// fake is set by package rdmafake, and takes the place of the operating system.
	fake platform.System
}

// A Host reads the RDMA devices of one network namespace, or of all. It is safe for
// concurrent use and meant to be kept: it remembers which devices hang, so
// that asking again neither waits for them nor piles up goroutines. The zero
// Host behaves as a closed one.
type Host struct {
	config  Config
	locator *locate.Locator

	// parts is what Snapshot and Find read. withSysfs is false if they must not open
	// a device's directory.
	parts     Part
	withSysfs bool
	match     Match // what Find takes its query for

	watchdog *watchdog.Watchdog[readKey]
	refusals *refusals
	uplinks  *sync.Map // from a switchdev card's identity to the index in Ports of its first uplink

	// lifetime ends when the Host is closed. It is nil in the zero Host.
	lifetime context.Context
	cancel   context.CancelFunc
}

func init() {
	platform.Set = func(config any, system platform.System) { config.(*Config).fake = system }
}

// Open returns a Host. A nil config means the defaults. Unless it is
// [Config.Transient], the error matches [errors.ErrUnsupported] on a kernel without
// RDMA, and like [rdmanl.Open] it can make the kernel load ib_core. Nothing else in
// this package loads a module. Without the capabilities for [Config.AllNamespaces]
// the error matches [os.ErrPermission].
//
// The Host keeps its network namespace alive until it is closed. If that is a pod's,
// the pod's devices do not return to the host until then. If a sandbox forbids
// rtnetlink, Open succeeds, and only what needs the network interfaces fails.
func Open(config *Config) (*Host, error) {
	c := *cmp.Or(config, &Config{})
	switch {
	case c.Timeout < 0 || c.PollInterval < 0:
		return nil, errs.New(os.ErrInvalid, "inventory: Timeout and PollInterval must not be negative")
	case c.AllNamespaces && c.NetNS != 0:
		return nil, errs.New(os.ErrInvalid, "inventory: NetNS and AllNamespaces exclude each other")
	}
	c.Timeout = cmp.Or(c.Timeout, 5*time.Second)
	c.PollInterval = cmp.Or(c.PollInterval, 2*time.Second)
	sys := cmp.Or(c.fake, platform.Real(c.ProcRoot))
	sysRoot, procRoot := sys.Roots()
	c.SysRoot, c.ProcRoot = cmp.Or(c.SysRoot, sysRoot), cmp.Or(c.ProcRoot, procRoot)
	if c.AllNamespaces {
		if missing := sys.MissingCapabilities(); missing != nil {
			return nil, errs.New(os.ErrPermission, "inventory: reading all network namespaces needs CAP_SYS_ADMIN and CAP_SYS_PTRACE, and this process lacks %s",
				strings.Join(missing, " and "))
		}
	}
	locator, err := locate.Open(sys, locate.Config{
		NetNS: c.NetNS, AllNamespaces: c.AllNamespaces, Transient: c.Transient, SysRoot: c.SysRoot, ProcRoot: c.ProcRoot,
	})
	if err != nil {
		return nil, err
	}
	parts := DefaultParts()
	if c.NetdevCounters {
		parts |= PartNetdevCounters
	}
	h := &Host{
		config: c, locator: locator, parts: parts.without(c.Omit), withSysfs: c.Omit&PartSysfs == 0,
		watchdog: &watchdog.Watchdog[readKey]{Timeout: c.Timeout}, refusals: new(refusals), uplinks: new(sync.Map),
	}
	h.lifetime, h.cancel = context.WithCancel(context.Background())
	return h, nil
}

// WithParts returns a view of h whose Snapshot and Find read these parts and what they need,
// whatever the [Config] says. The view shares all else with h, so closing either closes both.
func (h *Host) WithParts(parts Part) *Host {
	view := *h
	view.parts, view.withSysfs = parts.withNeeds(), true
	return &view
}

// Close releases the Host. Calls in progress and later ones fail with
// [os.ErrClosed]. A request that is stuck in a driver keeps its goroutine and
// descriptors until the driver answers. Closing again does nothing.
func (h *Host) Close() error {
	if h.lifetime == nil {
		return nil
	}
	h.cancel()
	return h.locator.Close()
}

func (h *Host) isClosed() bool { return h.lifetime == nil || h.lifetime.Err() != nil }

// untilClosed returns a context that ends with ctx or when the Host is closed.
func (h *Host) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if h.isClosed() {
		cancel()
		return ctx, cancel
	}
	stop := context.AfterFunc(h.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// ended returns the reason why a call has to stop, or nil.
func (h *Host) ended(ctx context.Context) error {
	if h.isClosed() {
		return errClosed
	}
	return ctx.Err()
}

// cancelled is like ended, but ignores ctx's deadline. At a deadline the caller
// still wants what has been read.
func (h *Host) cancelled(ctx context.Context) error {
	if err := h.ended(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
