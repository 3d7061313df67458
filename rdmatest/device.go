package rdmatest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/verbs"
)

// A Driver is a kind of software RDMA device.
type Driver string

const (
	// RXE is soft-RoCE.
	RXE Driver = "rxe"
	// SIW is soft-iWARP. Package verbs does not drive it, so [Device.Open] and
	// [Device.Send] fail on it, and [Device.Hold] takes only [CMIDs].
	SIW Driver = "siw"
)

var modules = map[Driver]string{RXE: "rdma_rxe", SIW: "siw"}

const (
	port          = 1 // a software device has one port
	loopbackIndex = 1
)

// A Device is a software RDMA device on a dummy netdev of its own. Its one port,
// number 1, carries traffic from Addr to Addr.
//
// The fields keep the values that it was made with. A test may rename, move or
// delete the device or its netdev, because the methods and the clean-up find both
// by index.
type Device struct {
	Driver      Driver
	Name        string
	Index       uint32 // for the DevIndex of rdmanl's requests
	Netdev      string
	NetdevIndex uint32
	// Addr is an IPv4 address in 198.18.0.0/15, the range set aside for testing
	// networks. No other Device in the network namespace has it.
	Addr netip.Addr
	// GIDIndex is the slot of Addr in the GID table, as in ibv_rc_pingpong -g. On
	// siw, whose only GID is its MAC address, it is 0.
	GIDIndex int

	set    *deviceSet
	added  bool       // whether Index is set, since 0 is a valid index
	holdMu sync.Mutex // one Hold at a time, so that each knows which new IDs are its own
}

// New returns an active rxe device, which is removed when the test ends. It skips
// the test if this machine cannot make one.
func New(tb TB) *Device {
	tb.Helper()
	return NewDevices(tb, RXE, 1)[0]
}

// NewSIW is like [New], for siw.
func NewSIW(tb TB) *Device {
	tb.Helper()
	return NewDevices(tb, SIW, 1)[0]
}

// NewDevices is like [New], for n devices. It is faster than n calls, because the
// waits for the kernel overlap.
//
// The clean-up first closes the verbs contexts that this process has left open on
// the devices. If another process has one open, the clean-up does not wait for
// it: the kernel finishes the removal when that context is closed.
func NewDevices(tb TB, driver Driver, n int) []*Device {
	tb.Helper()
	if modules[driver] == "" || n < 1 {
		tb.Fatalf("rdmatest: cannot make %d devices of driver %q: want RXE or SIW, and a count of 1 or more", n, driver)
	}
	set := &deviceSet{driver: driver, group: 1<<30 | rand.Uint32N(1<<30)}
	tb.Cleanup(func() {
		tb.Helper()
		if err := set.remove(tb); err != nil {
			tb.Errorf("rdmatest: clean-up: %v", err)
		}
	})
	err := set.create(n)
	skipIfUnavailable(tb, driver, err)
	check(tb, err)
	return slices.Clone(set.devices)
}

// A deviceSet is the devices of one call to NewDevices. Its connections stay in
// the namespace of that call.
type deviceSet struct {
	driver  Driver
	group   uint32 // a netdev group that has only this set's netdevs
	rdma    *rdmanl.Conn
	route   *rtnl.Conn
	lock    namespaceLock
	devices []*Device
}

func (s *deviceSet) create(n int) (err error) {
	if s.rdma, err = rdmanl.Open(nil); err != nil {
		return asUnavailable(err, "this kernel has no RDMA (module ib_core)")
	}
	if s.route, err = rtnl.Open(0); err != nil {
		return err
	}
	s.lock = openNamespaceLock()
	// Add all netdevs before any RDMA device, because the kernel goes through every
	// RDMA device each time that a netdev changes.
	for range n {
		if err := s.addNetdev(); err != nil {
			return asUnavailable(err, "this kernel has no dummy netdevs (module dummy)")
		}
	}
	// Packets to a local address pass through lo, which is down in a new namespace.
	if err := s.route.SetUp(loopbackIndex, true); err != nil {
		return asUnavailable(err, "")
	}
	if err = errors.Join(s.addDevices(), s.findIndices()); err != nil {
		return asUnavailable(err, fmt.Sprintf("this kernel has no %s driver (module %s)", s.driver, modules[s.driver]))
	}
	for _, d := range s.devices {
		d.GIDIndex, err = d.awaitActive()
		if errors.Is(err, os.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, os.ErrPermission) {
			return &unavailableError{"the device's node in /dev/infiniband is out of reach (module ib_uverbs)", err}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// asUnavailable wraps err in an unavailableError if it shows a lack of privilege
// or of kernel support. missing describes the latter.
func asUnavailable(err error, missing string) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return &unavailableError{"making a device needs privilege (CAP_NET_ADMIN)", err}
	case errors.Is(err, errors.ErrUnsupported):
		return &unavailableError{missing, err}
	}
	return err
}

func (s *deviceSet) addNetdev() (err error) {
	suffix := fmt.Sprintf("%010x", rand.Uint64N(1<<40))
	d := &Device{Driver: s.driver, Name: string(s.driver) + "_" + suffix, Netdev: "rt" + suffix, set: s}
	if d.NetdevIndex, err = s.route.AddDummy(d.Netdev, s.group); err != nil {
		return err
	}
	s.devices = append(s.devices, d)
	// The address is derived from the netdev's index, which is unique in the
	// namespace. So processes get different addresses without coordinating.
	i := d.NetdevIndex
	d.Addr = netip.AddrFrom4([4]byte{198, 18 | byte(i>>16&1), byte(i >> 8), byte(i)})
	return s.route.AddAddr(d.NetdevIndex, d.Addr)
}

// addDevices adds the RDMA devices one at a time. Adding them in parallel is
// slower, because the kernel spends most of the time creating sysfs files under
// one lock.
func (s *deviceSet) addDevices() error {
	for _, d := range s.devices {
		req := rdmanl.NewLinkReq{DevName: d.Name, LinkType: string(s.driver), NdevName: d.Netdev}
		if err := s.lock.do(func() error { return s.rdma.NewLink(req) }); err != nil {
			return err
		}
	}
	return nil
}

// findIndices looks up the new devices by name, because NewLink does not return
// an index. One list serves them all, where DeviceByName would make one for each.
func (s *deviceSet) findIndices() error {
	listed, err := s.list()
	for _, d := range s.devices {
		if i := slices.IndexFunc(listed, func(l rdmanl.Device) bool { return l.Name == d.Name }); i >= 0 {
			d.Index, d.added = listed[i].Index, true
		}
	}
	return err
}

// list returns all devices. It asks again if other tests add and remove theirs so
// fast that the list is incomplete.
func (s *deviceSet) list() (listed []rdmanl.Device, err error) {
	err = pollUntil("a whole list of devices", waitLimit, func() (bool, error) {
		if listed, err = s.rdma.Devices(); errors.Is(err, rdmanl.ErrIncomplete) {
			return false, nil
		}
		return true, err
	})
	return listed, err
}

// awaitActive waits until the port is usable, and returns the GID index of Addr.
func (d *Device) awaitActive() (gidIndex int, err error) {
	if !d.added {
		return 0, fmt.Errorf("%s is not visible in this network namespace", d.Name)
	}
	if err := d.awaitState(rdmanl.PortStateActive); err != nil || d.Driver != RXE {
		return 0, err
	}
	c, err := verbs.OpenIndex(d.Index)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	err = pollUntil(d.Name+" to get a GID for "+d.Addr.String(), waitLimit, func() (bool, error) {
		gids, err := c.GIDs()
		i := slices.IndexFunc(gids, func(g verbs.GID) bool { return g.Addr == d.Addr })
		if i >= 0 {
			gidIndex = gids[i].Index
		}
		return i >= 0, err
	})
	return gidIndex, err
}

func (d *Device) awaitState(want rdmanl.PortState) error {
	return pollUntil(fmt.Sprintf("%s to be %v", d.Name, want), waitLimit, func() (bool, error) {
		p, err := d.set.rdma.Port(rdmanl.PortReq{DevIndex: d.Index, PortIndex: port})
		return rdmanl.PortState(p.State) == want, err
	})
}

// PortDown takes the netdev down, and returns once the port is down. QPs may not
// survive that: Linux 7.3.4 leaves rxe's QPs alone, but 7.3.8 fails them.
func (d *Device) PortDown(tb TB) {
	tb.Helper()
	check(tb, d.set.route.SetUp(d.NetdevIndex, false))
	check(tb, d.awaitState(rdmanl.PortStateDown))
}

// PortUp undoes [Device.PortDown], and returns once the port carries traffic.
func (d *Device) PortUp(tb TB) {
	tb.Helper()
	check(tb, d.set.route.SetUp(d.NetdevIndex, true))
	_, err := d.awaitActive()
	check(tb, err)
}

// Open returns a verbs context on the device, which is closed when the test ends
// unless it is closed sooner.
func (d *Device) Open(tb TB) *verbs.Context {
	tb.Helper()
	c, err := verbs.OpenIndex(d.Index)
	check(tb, err)
	closeAtEnd(tb, c.Close)
	return c
}

func closeAtEnd(tb TB, closeIt func() error) {
	tb.Cleanup(func() {
		if err := closeIt(); err != nil && !errors.Is(err, os.ErrClosed) {
			tb.Errorf("rdmatest: clean-up: %v", err)
		}
	})
}
