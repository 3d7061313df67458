package rdmafake_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// This is the suite that both the fake and a real kernel must pass. Each scenario checks
// what it expects, and also notes all that it sees. In a guest, TestAdapterConformance runs
// it on the kernel and then on a fake of that kernel, and the notes must be the same.

// A scenario starts with two mlx5 RoCE cards and an EFA.
type scenario struct {
	name      string
	exclusive bool
	run       func(*session)
}

var scenarios = []scenario{
	{"missing", false, (*session).missing},
	{"counters", false, (*session).counters},
	{"owners", false, (*session).owners},
	{"failures", false, (*session).failures},
	{"hang", false, (*session).hang},
	{"events", false, (*session).events},
	{"links", false, (*session).links},
	{"settings", false, (*session).settings},
	{"shared", false, (*session).shared},
	{"moves", true, (*session).moves},
}

// A session runs a scenario on a rig.
type session struct {
	*testing.T
	rig
	conn *rdmanl.Conn
	// a and b are the mlx5 cards, as they were at the start.
	a, b, efa inventory.Device
	notes     []note
}

type note struct {
	What  string
	Value any
}

func (c scenario) runOn(t *testing.T, r rig) []note {
	devices := snapshotOf(t, r.config()).Devices
	s := &session{T: t, rig: r, conn: r.open(), a: devices[0], b: devices[1], efa: devices[2]}
	c.run(s)
	return s.notes
}

func TestConformance(t *testing.T) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			start := rdmafake.SRIOV(2)
			start.Exclusive, start.Devices[2] = c.exclusive, rdmafake.EFA(3).Devices[2]
			later := rdmafake.SRIOV(3).Devices[3]
			c.runOn(t, &fakeRig{t: t, kernel: rdmafake.New(t, start), facts: facts{
				card: later, process: inventory.Owner{PID: 77, Command: "train"}, renameEvents: true,
			}})
		})
	}
}

func (s *session) note(what string, value any) { s.notes = append(s.notes, note{what, value}) }

// ends checks that err matches want, which can be nil, and notes all else that it matches.
func (s *session) ends(what string, err, want error) {
	s.Helper()
	test.ErrorIs(s, what, err, want)
	s.note(what, kindOf(err))
}

// look notes what inventory shows.
func (s *session) look(what string, config *inventory.Config) *inventory.Snapshot {
	s.Helper()
	snapshot := snapshotOf(s.T, config)
	s.note(what, snapshot)
	return snapshot
}

// list notes what a Conn shows of devices and ports, and returns the devices' names.
func (s *session) list(what string, conn *rdmanl.Conn) (names []string) {
	s.Helper()
	for _, d := range test.Must(conn.Devices())(s) {
		ports, err := conn.Ports(rdmanl.PortReq{DevIndex: d.Index})
		for i := range ports {
			ports[i].CapFlags &= math.MaxUint32
		}
		d.CapFlags, d.Dim = 0, false // A snapshot does not show these.
		s.note(what, []any{d, ports, kindOf(err)})
		names = append(names, d.Name)
	}
	return names
}

const noDevice = 1 << 20

func (s *session) missing() {
	s.list("devices", s.conn)
	c, a := s.conn, s.a.Index
	for _, r := range []rdmanl.PortReq{{DevIndex: noDevice, PortIndex: 1}, {DevIndex: a, PortIndex: 2}} {
		s.ends("Port", test.ErrOf(c.Port(r)), os.ErrNotExist)
		s.ends("Counters", test.ErrOf(c.Counters(rdmanl.CountersReq(r))), os.ErrNotExist)
		s.ends("CounterStatus", test.ErrOf(c.CounterStatus(rdmanl.CounterStatusReq(r))), os.ErrNotExist)
		s.ends("QPs", test.ErrOf(c.QPs(rdmanl.QPReq{DevIndex: r.DevIndex, PortIndex: r.PortIndex})), os.ErrNotExist)
		s.ends("QP", test.ErrOf(c.QP(rdmanl.QPReq{DevIndex: r.DevIndex, PortIndex: r.PortIndex, LQPN: 9})), os.ErrNotExist)
	}
	for _, index := range []uint32{noDevice, a} {
		s.ends("PD", test.ErrOf(c.PD(rdmanl.PDReq{DevIndex: index, PDN: 9})), os.ErrNotExist)
		s.ends("SRQ", test.ErrOf(c.SRQ(rdmanl.SRQReq{DevIndex: index, SRQN: 9})), os.ErrNotExist)
		s.ends("QP", test.ErrOf(c.QP(rdmanl.QPReq{DevIndex: index, PortIndex: 1, LQPN: 9})), os.ErrNotExist)
		s.ends("QPCounter", test.ErrOf(c.QPCounter(rdmanl.QPCounterReq{DevIndex: index, PortIndex: 1})), os.ErrNotExist)
	}
	s.ends("Device", test.ErrOf(c.Device(rdmanl.DeviceReq{DevIndex: noDevice})), os.ErrNotExist)
	s.ends("Ports", test.ErrOf(c.Ports(rdmanl.PortReq{DevIndex: noDevice})), os.ErrNotExist)
	s.ends("Resources", test.ErrOf(c.Resources(rdmanl.ResourcesReq{DevIndex: noDevice})), os.ErrNotExist)
	s.ends("CMIDs", test.ErrOf(c.CMIDs(rdmanl.CMIDReq{DevIndex: noDevice})), os.ErrNotExist)
	s.ends("QPCounters", test.ErrOf(c.QPCounters(rdmanl.QPCounterReq{DevIndex: noDevice})), os.ErrNotExist)
	s.ends("Rename", c.Rename(rdmanl.RenameReq{DevIndex: noDevice, DevName: "x"}), os.ErrNotExist)
	s.ends("DelLink", c.DelLink(rdmanl.DelLinkReq{DevIndex: noDevice}), os.ErrNotExist)
	s.ends("DelLink of a card", c.DelLink(rdmanl.DelLinkReq{DevIndex: a}), errors.ErrUnsupported)
	s.ends("DelDev of a card", c.DelDev(rdmanl.DelDevReq{DevIndex: a}), errors.ErrUnsupported)

	for _, r := range []rdmanl.ChardevReq{{DevIndex: &a, ChardevType: "uverbs"}, {ChardevType: "rdma_cm"}} {
		node := test.Must(c.Chardev(r))(s)
		s.note("Chardev", []any{node.Name, node.Dev})
	}
	s.ends("uverbs of a port", test.ErrOf(c.Chardev(rdmanl.ChardevReq{DevIndex: &a, PortIndex: 1, ChardevType: "uverbs"})), os.ErrInvalid)
	s.ends("uverbs of the host", test.ErrOf(c.Chardev(rdmanl.ChardevReq{ChardevType: "uverbs"})), errors.ErrUnsupported)
	s.ends("rdma_cm of a device", test.ErrOf(c.Chardev(rdmanl.ChardevReq{DevIndex: &a, ChardevType: "rdma_cm"})), errors.ErrUnsupported)

	host := openHost(s.T, s.config())
	for _, query := range []string{s.b.Name, s.b.PCI.Address, s.b.Ports[0].Netdev} {
		found := test.Must(host.Find(s.Context(), query))(s)
		test.Equal(s, "found by "+query, found, []inventory.Device{s.b}, alike)
	}
	s.ends("Find", test.ErrOf(host.Find(s.Context(), "nothing")), os.ErrNotExist)
}

func (s *session) counters() {
	s.setCounter(s.a, 1, "out_of_buffer", 7)
	s.setCounter(s.a, 1, "port_xmit_data", 1<<40)
	s.setCounter(s.efa, 0, "cmds_err", 3)
	s.setCounter(s.efa, 1, "rx_bytes", 1<<50)
	s.setPortState(s.b, rdmanl.PortStateDown)
	got := s.look("counters and states", s.config()).Devices
	test.Equal(s, "counters", []uint64{got[0].Ports[0].Counters["out_of_buffer"], *got[0].Ports[0].Traffic.TxBytes, got[2].Counters["cmds_err"], *got[2].Ports[0].Traffic.RxBytes},
		[]uint64{7, 4 << 40, 3, 1 << 50})
	test.Equal(s, "port", fmt.Sprint(got[1].Ports[0].State, got[1].Ports[0].PhysState, got[1].Ports[0].Rate), "DOWN DISABLED <nil>")
	s.setPortState(s.b, rdmanl.PortStateActive)
	want := s.b
	want.Ports = slices.Clone(want.Ports)
	want.Ports[0].CarrierUps++
	test.Equal(s, "port that is up again", s.look("up again", s.config()).Devices[1], want, alike)

	host := openHost(s.T, s.config())
	for _, on := range []bool{true, false} {
		s.ends("optional counter", host.SetOptionalCounters(s.Context(), s.a.Name, 1, map[string]bool{"cc_rx_ce_pkts": on}), nil)
		_, shown := s.look("optional counter", s.config()).Devices[0].Ports[0].Counters["cc_rx_ce_pkts"]
		test.Equal(s, "optional counter is shown", shown, on)
	}
	s.ends("a fixed counter", s.conn.EnableCounters(rdmanl.EnableCountersReq{DevIndex: s.a.Index, PortIndex: 1, Indices: []uint32{0}}), os.ErrInvalid)
	s.ends("no optional counters", s.conn.EnableCounters(rdmanl.EnableCountersReq{DevIndex: s.efa.Index, PortIndex: 1, Indices: []uint32{0}}), errors.ErrUnsupported)
}

func (s *session) owners() {
	// So many QPs take several messages.
	want := inventory.Owner{Contexts: 1, PDs: 2, CQs: 3, MRs: 4, RegisteredBytes: 4 << 20, QPs: 1000, QPStates: map[rdmanl.QPState]int{rdmanl.QPStateInit: 1000}}
	want, release := s.addProcess(s.a, want)
	host := openHost(s.T, s.config())
	owners := test.Must(host.Owners(s.Context()))(s)
	s.note("owners", owners)
	test.Equal(s, "owners", owners[0].Owners, []inventory.Owner{want}, alike)
	test.Equal(s, "QPs in the totals", s.look("totals", s.config()).Devices[0].Resources["qp"].Used, 1000)
	s.note("totals", test.Must(s.conn.Resources(rdmanl.ResourcesReq{DevIndex: s.a.Index}))(s))

	cqs := test.Must(s.conn.CQs(rdmanl.CQReq{DevIndex: s.a.Index}))(s)
	test.Equal(s, "users of the CQs", []uint64{cqs[0].Users, cqs[1].Users}, []uint64{2000, 0})

	qps := test.Must(s.conn.QPs(rdmanl.QPReq{DevIndex: s.a.Index, PortIndex: 1}))(s)
	test.Equal(s, "QPs", len(qps), 1000)
	test.Equal(s, "one QP", test.Must(s.conn.QP(rdmanl.QPReq{DevIndex: s.a.Index, PortIndex: 1, LQPN: qps[5].QPN}))(s), qps[5])
	s.note("a QP", []any{qps[5].QPN, qps[5].Port, qps[5].Type, qps[5].State, qps[5].PID, qps[5].KernName})
	mrs := test.Must(s.conn.MRs(rdmanl.MRReq{DevIndex: s.a.Index}))(s)
	pd := test.Must(s.conn.PD(rdmanl.PDReq{DevIndex: s.a.Index, PDN: *mrs[0].PDN}))(s)
	owner := test.Must(s.conn.Context(rdmanl.ContextReq{DevIndex: s.a.Index, CtxN: *pd.CtxN}))(s)
	test.Equal(s, "the owner of an MR's context", int(owner.PID), want.PID)

	release()
	test.Equal(s, "owners after release", test.Must(host.Owners(s.Context()))(s)[0].Owners, nil)
	test.Equal(s, "device after release", s.look("after release", s.config()).Devices[0], s.a, alike)
}

func (s *session) failures() {
	s.addProcess(s.a, inventory.Owner{Contexts: 1, PDs: 1, QPs: 1, QPStates: map[rdmanl.QPState]int{rdmanl.QPStateInit: 1}})
	port := rdmanl.PortReq{DevIndex: s.a.Index, PortIndex: 1}

	end := s.fail(s.a, rdmafake.QueryPort)
	s.ends("Port", test.ErrOf(s.conn.Port(port)), driverErrno)
	s.ends("Ports", test.ErrOf(s.conn.Ports(port)), rdmanl.ErrIncomplete)
	s.ends("snapshot", s.look("failing port", s.config()).Devices[0].Err, driverErrno)
	end()

	end = s.fail(s.a, rdmafake.QueryCounters)
	s.ends("Counters", test.ErrOf(s.conn.Counters(rdmanl.CountersReq(port))), syscall.EINVAL)
	s.ends("snapshot", s.look("failing counters", s.config()).Devices[0].Err, syscall.EINVAL)
	end()

	end = s.fail(s.a, rdmafake.QueryQP)
	s.ends("QPs", test.ErrOf(s.conn.QPs(rdmanl.QPReq{DevIndex: s.a.Index})), rdmanl.ErrIncomplete)
	s.ends("QP", test.ErrOf(s.conn.QP(rdmanl.QPReq{DevIndex: s.a.Index, PortIndex: 1, LQPN: 2})), driverErrno)
	owners := test.Must(openHost(s.T, s.config()).Owners(s.Context()))(s)
	s.note("owners", owners)
	test.Equal(s, "only the QPs are short", owners[0].OnlyQPsShort, true)
	end()
	s.ends("snapshot", s.look("recovered", s.config()).Devices[0].Err, nil)
}

func (s *session) hang() {
	end := s.hangCounters(s.a)
	ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
	defer cancel()
	counters := rdmanl.CountersReq{DevIndex: s.a.Index, PortIndex: 1}
	s.ends("Counters", test.ErrOf(s.conn.WithContext(ctx).Counters(counters)), context.DeadlineExceeded)
	s.list("all else still answers", s.conn)

	config := s.config()
	config.Timeout, config.Filter = 2*time.Second, func(name string) bool { return name == s.a.Name }
	s.ends("snapshot", s.look("hung", config).Devices[0].Err, os.ErrDeadlineExceeded)

	answered := make(chan error)
	go func() { answered <- test.ErrOf(s.conn.Counters(counters)) }()
	end()
	s.ends("Counters at last", <-answered, nil)
}

// monitor returns a function that checks the events since its last call.
func (s *session) monitor(conn *rdmanl.Conn) func(want ...rdmanl.Event) {
	m := test.Must(conn.Monitor())(s)
	s.Cleanup(func() { test.Check(s, m.Close()) })
	return func(want ...rdmanl.Event) {
		s.Helper()
		// The fake announces renames even if the kernel that it is compared with is too old to.
		isIgnored := func(e rdmanl.Event) bool { return e.Type == rdmanl.EventRename && !s.hasRenameEvents() }
		want = slices.DeleteFunc(want, isIgnored)
		// Every event is queued before the change returns, so any that is not wanted is there too.
		got := []rdmanl.Event{}
		for {
			limit := 20 * time.Millisecond
			if len(got) < len(want) {
				limit = test.WaitLimit
			}
			test.Check(s, m.SetDeadline(time.Now().Add(limit)))
			e, err := m.Receive()
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			if test.Check(s, err); !isIgnored(e) {
				got = append(got, e)
			}
		}
		test.Equal(s, "events", got, append([]rdmanl.Event{}, want...))
	}
}

func event(typ rdmanl.EventType, index uint32, name string) rdmanl.Event {
	return rdmanl.Event{Type: typ, DevIndex: index, DevName: name}
}

func attached(index uint32, name string, p inventory.Port) rdmanl.Event {
	return rdmanl.Event{Type: rdmanl.EventNetdevAttach, DevIndex: index, DevName: name, Port: 1, NdevIndex: p.NetdevIndex, NdevName: p.Netdev}
}

func (s *session) events() {
	expect := s.monitor(s.conn)
	rename := func(name string) error { return s.conn.Rename(rdmanl.RenameReq{DevIndex: s.a.Index, DevName: name}) }
	s.ends("a taken name", rename(s.b.Name), os.ErrExist)
	s.ends("the same name", rename(s.a.Name), nil)
	s.setPortState(s.b, rdmanl.PortStateDown)
	expect()

	const odd = "ports %s\n"
	s.ends("Rename", rename(odd), nil)
	expect(event(rdmanl.EventRename, s.a.Index, odd))
	renamed := s.a
	renamed.Name = odd
	test.Equal(s, "renamed device", s.look("renamed", s.config()).Devices[0], renamed, alike)

	added := s.addCard()
	expect(event(rdmanl.EventRegister, added.Index, added.Name), attached(added.Index, added.Name, added.Ports[0]))
	s.remove(s.b)
	expect(event(rdmanl.EventUnregister, s.b.Index, s.b.Name))
	s.look("added and removed", s.config())
	test.Equal(s, "devices", s.list("added and removed", s.conn), []string{odd, s.efa.Name, added.Name})
	s.ends("the netdev of a removed card", test.ErrOf(openHost(s.T, s.config()).Find(s.Context(), s.b.Ports[0].Netdev)), os.ErrNotExist)
}

func (s *session) links() {
	expect := s.monitor(s.conn)
	netdev := s.b.Ports[0].Netdev
	add := func(name, linkType, netdev string) error {
		return s.conn.NewLink(rdmanl.NewLinkReq{DevName: name, LinkType: linkType, NdevName: netdev})
	}
	s.ends("no netdev", add("soft", "rxe", "nothing"), os.ErrNotExist)
	s.ends("no such type", add("soft", "nothing", netdev), errors.ErrUnsupported)
	s.ends("NewLink", add("soft", "rxe", netdev), nil)
	soft := test.Must(s.conn.DeviceByName("soft"))(s)
	s.note("link", []any{soft.Index, soft.Ports, soft.NodeType, soft.Protocol, soft.FWVersion, soft.NameAssignType})
	expect(event(rdmanl.EventRegister, soft.Index, "soft"), attached(soft.Index, "soft", s.b.Ports[0]))
	s.ends("a taken netdev", add("other", "rxe", netdev), os.ErrExist)
	test.Equal(s, "devices on the netdev", len(test.Must(openHost(s.T, s.config()).Find(s.Context(), netdev))(s)), 2)

	s.ends("DelLink", s.conn.DelLink(rdmanl.DelLinkReq{DevIndex: soft.Index}), nil)
	expect(event(rdmanl.EventUnregister, soft.Index, "soft"))
	s.ends("a taken name", add(s.a.Name, "rxe", netdev), os.ErrExist)
	s.look("without the link", s.config())
}

func (s *session) settings() {
	for _, on := range []bool{true, false} {
		test.Check(s, s.conn.SetDim(rdmanl.SetDimReq{DevIndex: s.a.Index, DevDim: on}),
			s.conn.SetPrivilegedQKeyMode(rdmanl.SetPrivilegedQKeyModeReq{PrivilegedQKey: on}))
		test.Equal(s, "Dim", test.Must(s.conn.Device(rdmanl.DeviceReq{DevIndex: s.a.Index}))(s).Dim, on)
		test.Equal(s, "Sys", test.Must(s.conn.Sys())(s), rdmanl.Sys{NetNSShared: true, PrivilegedQKey: on, Monitor: true, CopyOnFork: true})
	}
}

func (s *session) shared() {
	p := s.addPod()
	expect := s.monitor(p.conn)
	s.ends("a move", s.conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: s.a.Index, NetNSFD: p.fd}), errors.ErrUnsupported)
	s.ends("another mode", s.conn.SetNetNSMode(rdmanl.SetNetNSModeReq{}), syscall.EBUSY)
	s.ends("the same mode", s.conn.SetNetNSMode(rdmanl.SetNetNSModeReq{NetNSShared: true}), nil)
	s.remove(s.b)
	expect()
	test.Equal(s, "the pod's devices", s.list("in the pod", p.conn), []string{s.a.Name, s.efa.Name})
	config := s.config()
	config.NetNS = p.fd
	test.Equal(s, "the netdev in the pod", s.look("in the pod", config).Devices[0].Ports[0].Netdev, "")
}

func (s *session) moves() {
	p := s.addPod()
	expect, expectInPod := s.monitor(s.conn), s.monitor(p.conn)
	file := test.Must(os.Open(os.DevNull))(s)
	defer file.Close()
	for _, fd := range []int{int(file.Fd()), -1} {
		s.ends("not a namespace", s.conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: s.a.Index, NetNSFD: fd}), os.ErrInvalid)
	}
	s.ends("a move", s.conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: s.a.Index, NetNSFD: p.fd}), nil)
	s.ends("a move with a name", s.conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: s.b.Index, NetNSFD: p.fd, DevName: "guest"}), nil)
	s.ends("a device that has left", s.conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: s.a.Index, NetNSFD: p.fd}), os.ErrNotExist)
	s.ends("a taken name", s.conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: s.efa.Index, NetNSFD: p.fd, DevName: "guest"}), os.ErrExist)
	test.Equal(s, "the host's devices", s.list("on the host", s.conn), []string{s.efa.Name})
	test.Equal(s, "the pod's devices", s.list("in the pod", p.conn), []string{s.a.Name, "guest"})
	test.Equal(s, "elsewhere", s.look("on the host", s.config()).Elsewhere, []string{"guest", s.a.Name})
	config := s.config()
	config.NetNS = p.fd
	test.Equal(s, "PCI in the pod", s.look("in the pod", config).Devices[0].PCI, s.a.PCI)
	config.NetNS, config.AllNamespaces = 0, true
	test.Equal(s, "pod", s.look("everywhere", config).Devices[1].NetNS.PodUID, somePod)

	s.remove(s.b)
	expect()
	expectInPod(event(rdmanl.EventUnregister, s.b.Index, "guest"))
	s.ends("a move back", p.conn.SetNetNS(rdmanl.SetNetNSReq{DevIndex: s.a.Index, NetNSFD: s.hostFD()}), nil)
	test.Equal(s, "the device that is back", s.look("back", s.config()).Devices[0], s.a, alike)
}
