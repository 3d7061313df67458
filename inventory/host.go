package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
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

// kernel is what this package uses of [rdmanl.Conn].
type kernel interface {
	Devices() ([]rdmanl.Device, error)
	Device(rdmanl.DeviceReq) (rdmanl.Device, error)
	Port(rdmanl.PortReq) (rdmanl.Port, error)
	Counters(rdmanl.CountersReq) ([]rdmanl.Counter, error)
	CounterStatus(rdmanl.CounterStatusReq) ([]rdmanl.CounterStatus, error)
	EnableCounters(rdmanl.EnableCountersReq) error
	QPCounters(rdmanl.QPCounterReq) ([]rdmanl.QPCounter, error)
	Resources(rdmanl.ResourcesReq) ([]rdmanl.ResourceCount, error)
	ContextsSeq(rdmanl.ContextReq) iter.Seq2[rdmanl.Context, error]
	PDsSeq(rdmanl.PDReq) iter.Seq2[rdmanl.PD, error]
	CQsSeq(rdmanl.CQReq) iter.Seq2[rdmanl.CQ, error]
	QPsSeq(rdmanl.QPReq) iter.Seq2[rdmanl.QP, error]
	MRsSeq(rdmanl.MRReq) iter.Seq2[rdmanl.MR, error]
	Monitor() (*rdmanl.Monitor, error)
	Close() error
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

// listTries bounds how often a list that changes spoil is fetched.
const listTries = 8

// list returns the devices that pass the filter, in index order and with
// distinct names. With [rdmanl.ErrIncomplete] it returns those it is sure of.
func (h *Host) list(ctx context.Context) ([]rdmanl.Device, error) {
	// A visit, because the list hangs too while a stuck driver holds its lock.
	devices, err := visitOne(ctx, h, jobList, rdmanl.Device{}, func(v *visit, _ rdmanl.Device) ([]rdmanl.Device, error) {
		for try := 1; ; try++ {
			devices, err := h.kernel.Devices()
			devices, clash := distinctNames(devices)
			err = cmp.Or(err, clash)
			if !errors.Is(err, rdmanl.ErrIncomplete) || try == listTries || v.step() != nil {
				return devices, err
			}
		}
	})
	if err != nil {
		err = fmt.Errorf("inventory: list devices: %w", err)
	}
	if h.config.Filter != nil {
		devices = slices.DeleteFunc(devices, func(d rdmanl.Device) bool { return !h.config.Filter(d.Name) })
	}
	return devices, err
}

// distinctNames drops a device whose name a later one has taken over: the
// kernel lists one device at a time, and renames can fall between them.
func distinctNames(devices []rdmanl.Device) ([]rdmanl.Device, error) {
	holder := make(map[string]uint32, len(devices))
	for _, d := range devices {
		holder[d.Name] = d.Index
	}
	if len(holder) == len(devices) {
		return devices, nil
	}
	return slices.DeleteFunc(devices, func(d rdmanl.Device) bool { return holder[d.Name] != d.Index }),
		fmt.Errorf("devices keep being renamed: %w", rdmanl.ErrIncomplete)
}

// unusable reports whether an error of list leaves nothing to go on with.
func unusable(listErr error) bool {
	return listErr != nil && !errors.Is(listErr, rdmanl.ErrIncomplete)
}

// lookup returns the device of that name.
func (h *Host) lookup(ctx context.Context, name string) (rdmanl.Device, error) {
	devices, err := h.list(ctx)
	names := make([]string, len(devices))
	for i, d := range devices {
		if d.Name == name {
			return d, nil
		}
		names[i] = printable(d.Name)
	}
	if err != nil {
		return rdmanl.Device{}, err
	}
	return rdmanl.Device{}, errorOf(os.ErrNotExist, "inventory: no RDMA device is named %q; %s", name, present("devices", names))
}

// portNumbers returns the numbers of a device's ports. A switch reports no
// ports and has one, numbered 0.
func portNumbers(d rdmanl.Device) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		if d.Ports == 0 {
			yield(0)
		}
		for i := range d.Ports {
			if !yield(i + 1) {
				return
			}
		}
	}
}

func checkPort(d rdmanl.Device, port uint32) error {
	if first := min(d.Ports, 1); port < first || port > d.Ports {
		return errorOf(os.ErrNotExist, "inventory: %s has no port %d; its ports are %v", printable(d.Name), port, slices.Collect(portNumbers(d)))
	}
	return nil
}

// visitPort runs read for a port of the named device.
func visitPort[T any](ctx context.Context, h *Host, j job, name string, port uint32, read func(*visit, rdmanl.Device) (T, error)) (T, error) {
	d, err := h.lookup(ctx, name)
	if err == nil {
		err = checkPort(d, port)
	}
	if err != nil {
		var none T
		return none, err
	}
	value, err := visitOne(ctx, h, j, d, read)
	if err != nil {
		err = fmt.Errorf("inventory: %s port %d: %w", printable(name), port, err)
	}
	return value, err
}

// explain returns errGone if the device is no longer there, and otherwise
// err. The requests of a dying device fail in many ways, and its files just
// go missing. The result matches [os.ErrNotExist] only if the device is gone.
func (h *Host) explain(d rdmanl.Device, err error) error {
	if errors.Is(err, errAbandoned) {
		return err
	}
	if _, probe := h.kernel.Device(rdmanl.DeviceReq{DevIndex: d.Index}); errors.Is(probe, os.ErrNotExist) {
		return errGone
	}
	if errors.Is(err, os.ErrNotExist) {
		return errors.New(err.Error()) // a driver's ENOENT
	}
	return err
}
