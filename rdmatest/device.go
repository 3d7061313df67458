package rdmatest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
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

// A Device is a software RDMA device on a netdev of its own. Its one port, number
// 1, carries traffic from Addr to Addr, and to the other device of a pair.
//
// The fields keep the values that it was made with. A test may rename, move or
// delete the device or its netdev, because the methods and the clean-up find both
// by index.
type Device struct {
	Driver      Driver
	Name        string
	Index       uint32 // for the DevIndex of rdmanl's requests
	Netdev      string // on a device of a pair, in its host's network namespace
	NetdevIndex uint32
	// Addr is an IPv4 address in 198.18.0.0/15, the range set aside for testing
	// networks. No other Device that was made from the same network namespace has it.
	Addr netip.Addr
	// GIDIndex is the slot of Addr in the GID table, as in ibv_rc_pingpong -g. On
	// siw, whose only GID is its MAC address, it is 0.
	GIDIndex int

	set    *deviceSet
	added  bool         // whether Index is set, since 0 is a valid index
	inUse  bool         // the clean-up found it open elsewhere
	holdMu sync.Mutex   // one Hold at a time, so that each knows which new IDs are its own
	rdma   *rdmanl.Conn // in a namespace that has the device
	base   netdev       // the netdev that it was added to
	host   *host        // nil unless it is one of a pair, as is link
	link   *Link
	leaks  leakCheck
}

// A netdev is a network interface, and a connection to its namespace.
type netdev struct {
	route *rtnl.Conn
	index uint32
}

var errNotMade = errors.New("rdmatest: the Device is not from New, NewSIW, NewDevices or NewPair")

// checkMade ends the test unless this package made d.
func (d *Device) checkMade(tb TB) {
	tb.Helper()
	if d == nil || d.set == nil {
		tb.Fatalf("%v", errNotMade)
	}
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
	set := newDeviceSet(tb, driver)
	skipOrCheck(tb, set.create(n), modules[driver], "ib_uverbs", "dummy")
	return slices.Clone(set.devices)
}

// A deviceSet is the devices of one call to NewDevices or NewPair. Its connections
// stay in the namespace of that call.
type deviceSet struct {
	tb      TB // the test that made it
	driver  Driver
	group   uint32 // a netdev group that has only this set's netdevs
	rdma    *rdmanl.Conn
	route   *rtnl.Conn
	home    namespace
	devices []*Device
	dismiss func() // withdraws its order from the reaper
	// noRXESocket says that rxe cannot send from this namespace. It is false for a pair.
	noRXESocket bool
	// ended is cancelled when the clean-up has checked for leaks.
	ended context.Context
	end   context.CancelFunc

	connsMu sync.Mutex
	conns   []net.Conn // from DialContext
}

// newDeviceSet returns an empty set, which is removed when the test ends.
func newDeviceSet(tb TB, driver Driver) *deviceSet {
	tb.Helper()
	s := &deviceSet{tb: tb, driver: driver, group: 1<<30 | rand.Uint32N(1<<30)}
	s.ended, s.end = context.WithCancel(context.Background())
	tb.Cleanup(func() {
		tb.Helper()
		for _, d := range s.devices {
			if d.leaks.atRemoval.Load() {
				d.reportLeaks(tb, nil)
			}
		}
		stopServers(func(server *Server) bool { return server.set == s })
		s.end()
		if err := s.remove(tb); err != nil {
			tb.Errorf("rdmatest: clean-up: %v", err)
		}
	})
	return s
}

func (s *deviceSet) connect() (err error) {
	if s.rdma, err = rdmanl.Open(nil); err != nil {
		return asUnavailable(err, "this kernel has no RDMA", "ib_core")
	}
	if s.route, err = rtnl.Open(0); err != nil {
		return err
	}
	s.home = openNamespace()
	s.dismiss = guard(order{NetdevGroup: s.group}, s.home.file)
	return nil
}

func (s *deviceSet) create(n int) (err error) {
	if err := s.connect(); err != nil {
		return err
	}
	// Add all netdevs before any RDMA device, because the kernel goes through every
	// RDMA device each time that a netdev changes.
	for range n {
		if err := s.addNetdev(); err != nil {
			return asUnavailable(err, "this kernel has no dummy netdevs", "dummy")
		}
	}
	// Packets to a local address pass through lo, which is down in a new namespace.
	if err := s.route.SetUp(loopbackIndex, true); err != nil {
		return asUnavailable(err, "", "")
	}
	if err = errors.Join(s.addDevices(), s.findIndices()); err != nil {
		return err
	}
	s.noRXESocket = errors.Is(checkRXEListens(), errRXENotListening)
	for _, d := range s.devices {
		if err := d.findGID(); err != nil {
			return err
		}
	}
	return nil
}

// newDevice returns a Device that has only its names.
func (s *deviceSet) newDevice() *Device {
	suffix := fmt.Sprintf("%010x", rand.Uint64N(1<<40))
	return &Device{Driver: s.driver, Name: string(s.driver) + "_" + suffix, Netdev: "rt" + suffix, set: s, rdma: s.rdma}
}

func (s *deviceSet) addNetdev() (err error) {
	d := s.newDevice()
	if d.NetdevIndex, err = s.route.AddDummy(d.Netdev, s.group); err != nil {
		return err
	}
	s.devices = append(s.devices, d)
	d.base, d.Addr = netdev{s.route, d.NetdevIndex}, addrOf(d.NetdevIndex)
	return s.route.AddAddr(d.NetdevIndex, d.Addr)
}

// addrOf derives an address from a netdev's index, which is unique in its
// namespace. So processes get different addresses without coordinating.
func addrOf(i uint32) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 18 | byte(i>>16&1), byte(i >> 8), byte(i)})
}

// addDevices adds the RDMA devices one at a time. Adding them in parallel is
// slower, because the kernel spends most of the time creating sysfs files under
// one lock.
func (s *deviceSet) addDevices() error {
	for _, d := range s.devices {
		if err := d.add(s.rdma); err != nil {
			return err
		}
	}
	return nil
}

// add adds the RDMA device to the netdev that has the name d.Netdev in conn's
// namespace.
func (d *Device) add(conn *rdmanl.Conn) error {
	req := rdmanl.NewLinkReq{DevName: d.Name, LinkType: string(d.Driver), NdevName: d.Netdev}
	err := d.set.home.locked(func() error { return conn.NewLink(req) })
	return asUnavailable(err, fmt.Sprintf("this kernel has no %s driver", d.Driver), modules[d.Driver])
}

// findIndices looks up the new devices by name, because NewLink does not return
// an index. One list serves them all, where DeviceByName would make one for each.
func (s *deviceSet) findIndices() error {
	return pollUntil("a whole list of devices", waitLimit, func() (bool, error) {
		listed, err := s.rdma.Devices()
		for _, d := range s.devices {
			if i := slices.IndexFunc(listed, func(l rdmanl.Device) bool { return l.Name == d.Name }); i >= 0 {
				d.Index, d.added = listed[i].Index, true
			}
		}
		return isWhole(err)
	})
}

// isWhole takes the error of a list of devices. Other tests can add and remove theirs so
// fast that it is incomplete, which is a reason to ask again.
func isWhole(err error) (bool, error) {
	if errors.Is(err, rdmanl.ErrIncomplete) {
		return false, nil
	}
	return true, err
}

// findGID waits until a new device is usable, and sets GIDIndex.
func (d *Device) findGID() (err error) {
	d.GIDIndex, err = d.awaitActive()
	if errors.Is(err, os.ErrNotExist) && onHostOfPair() {
		return errors.New("a new device gets no node on a host of a pair, whose /dev/infiniband has only its own device's")
	}
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, os.ErrPermission) {
		return &unavailableError{reason: "the device's node in /dev/infiniband is out of reach", module: "ib_uverbs", cause: err}
	}
	return err
}

// awaitActive waits until the port is usable, and returns the GID index of Addr.
func (d *Device) awaitActive() (gidIndex int, err error) {
	if !d.added {
		return 0, fmt.Errorf("%s is not visible in this network namespace", d.Name)
	}
	if err := d.awaitState(rdmanl.PortStateActive); err != nil || d.Driver != RXE {
		return 0, err
	}
	return d.awaitGID(d.NetdevIndex)
}

// awaitGID returns the index of the GID that Addr has on a netdev.
func (d *Device) awaitGID(netdevIndex uint32) (gidIndex int, err error) {
	c, err := d.open()
	if err != nil {
		return 0, err
	}
	defer c.Close()
	err = pollUntil(d.Name+" to get a GID for "+d.Addr.String(), waitLimit, func() (bool, error) {
		gids, err := c.GIDs()
		i := slices.IndexFunc(gids, func(g verbs.GID) bool { return g.Addr == d.Addr && g.Netdev == netdevIndex })
		if i >= 0 {
			gidIndex = gids[i].Index
		}
		return i >= 0, err
	})
	return gidIndex, err
}

func (d *Device) awaitState(want rdmanl.PortState) error {
	return pollUntil(fmt.Sprintf("%s to be %v", d.Name, want), waitLimit, func() (bool, error) {
		p, err := d.rdma.Port(rdmanl.PortReq{DevIndex: d.Index, PortIndex: port})
		return rdmanl.PortState(p.State) == want, err
	})
}

// PortDown takes the netdev down, and returns once the port is down. QPs may not
// survive that: Linux 7.3.4 leaves rxe's QPs alone, but 7.3.8 fails them.
//
// On a device of a pair it unplugs this end of the link instead. Both ports then go
// down, as with [Link.Down].
func (d *Device) PortDown(tb TB) {
	tb.Helper()
	if d.checkMade(tb); d.link != nil {
		check(tb, d.link.plug(d, false))
		return
	}
	check(tb, d.set.route.SetUp(d.NetdevIndex, false))
	check(tb, d.awaitState(rdmanl.PortStateDown))
}

// PortUp undoes [Device.PortDown], and returns once the port carries traffic.
// The ports of a pair stay down while the link is down or its other end is unplugged.
func (d *Device) PortUp(tb TB) {
	tb.Helper()
	if d.checkMade(tb); d.link != nil {
		check(tb, d.link.plug(d, true))
		return
	}
	check(tb, d.set.route.SetUp(d.NetdevIndex, true))
	_, err := d.awaitActive()
	check(tb, err)
}

// Open returns a verbs context on the device, which is closed when the test ends
// unless it is closed sooner.
func (d *Device) Open(tb TB) *verbs.Context {
	tb.Helper()
	c, err := d.open()
	check(tb, err)
	closeAtEnd(tb, d.leaks.adoptContext(c))
	return c
}

// open opens the device from its host, which in exclusive mode is the only place
// where it can be found.
func (d *Device) open() (c *verbs.Context, err error) {
	err = d.Do(func() error {
		c, err = d.openHere()
		return err
	})
	return c, err
}

// openHere opens the device on the calling thread if it can. The thread may be on the host
// of another device, which lacks this one's node. A new goroutine is on no host.
func (d *Device) openHere() (*verbs.Context, error) {
	c, err := verbs.OpenIndex(d.Index)
	if d.host == nil && errors.Is(err, os.ErrNotExist) {
		var elsewhere sync.WaitGroup
		elsewhere.Go(func() { c, err = verbs.OpenIndex(d.Index) })
		elsewhere.Wait()
	}
	return c, err
}

func closeAtEnd(tb TB, closeIt func() error) {
	tb.Cleanup(func() {
		if err := closeIt(); err != nil && !errors.Is(err, os.ErrClosed) {
			tb.Errorf("rdmatest: clean-up: %v", err)
		}
	})
}
