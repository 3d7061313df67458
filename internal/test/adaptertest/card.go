package adaptertest

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

// A Model is a kind of real card that the module imitates. Its table is in
// models.c.
type Model string

// The models. All but the switchdev ones have one port.
const (
	// MLX5InfiniBand has an IPoIB netdev, and can have partitions and an SMI
	// sub-device.
	MLX5InfiniBand Model = "mlx5_ib"
	// MLX5RoCE has an Ethernet netdev, whose addresses fill its GID table.
	MLX5RoCE Model = "mlx5_roce"
	// MLX5Bond has two netdevs, each on a PCI function of its own, in an
	// active-backup bond. The port names the first. The guest needs the bonding
	// module and the ip program.
	MLX5Bond Model = "mlx5_bond"
	// MLX5Switchdev has 255 ports. Its netdevs are the uplink, on [UplinkPort],
	// and representors on ports 2 and 3. The other ports are down. mlx5's usual
	// counters are device-wide, and those of a port start with "vport_".
	MLX5Switchdev Model = "mlx5_switchdev"
	// MLX5SwitchdevNoVport is like MLX5Switchdev, with firmware that gives the
	// ports no hardware counters.
	MLX5SwitchdevNoVport Model = "mlx5_switchdev_no_vport"
	// MLX5FourUplinks is like MLX5SwitchdevNoVport, with 12 ports. Its uplinks are on ports
	// 3, 6, 9 and 12, and representors on 1, 4, 7 and 10.
	MLX5FourUplinks Model = "mlx5_switchdev_four_uplinks"
	// NVSwitch is an mlx5 InfiniBand function with no netdev. It always has the
	// fault [RefuseErrorCounters].
	NVSwitch Model = "nvswitch"
	// EFA has no netdev. Its SRD QPs have the type [rdmanl.QPTypeDriver].
	EFA Model = "efa"
	// Mana cannot query any QP.
	Mana Model = "mana"
	// ManyCounters is a bnxt_re card with 200 counters, too many for netlink.
	ManyCounters Model = "many_counters"
	// Ionic counts unicast and multicast traffic apart.
	Ionic Model = "ionic"
	// ERDMA has the names that Alibaba's own driver gives its traffic counters.
	ERDMA Model = "erdma"
)

// UplinkPort is the port of a switchdev card that has its first netdev.
const UplinkPort = 255

// A Card is an RDMA device that imitates a real one. It starts with no objects
// and with every counter at 0. The fields keep the values that it was made with.
type Card struct {
	// Device has the first of Netdevs, if there are any.
	Device
	// PCIAddress is that of the function that the device is on, or below.
	PCIAddress string
	// SubFunction is a name like "mlx5_core.sf.2", or "" for other cards.
	SubFunction string
	// Netdevs are those that came with the card. All but a VF's start up.
	Netdevs []string
	// Bond is the bond above the Netdevs of an [MLX5Bond], and otherwise "".
	Bond string

	children []*Card
	removed  bool
}

// NewCard adds a card, on a new PCI function. The kernel names the device and the
// netdevs, as in mlx5_0 and eth0. The clean-up removes the card, in whichever
// namespaces its parts are, and fails the test if the kernel logged a warning.
func NewCard(tb testing.TB, model Model) *Card {
	tb.Helper()
	return NewCardIn(tb, model, Slot{})
}

// NewCardIn is [NewCard] with a choice of slot.
func NewCardIn(tb testing.TB, model Model, slot Slot) *Card {
	tb.Helper()
	requireModule(tb)
	hasSwitch := 0
	if slot.Switch {
		hasSwitch = 1
	}
	c := newCard(tb, askKnob(tb, "add_card", model, cmp.Or(slot.Generation, 5), cmp.Or(slot.Lanes, 16), hasSwitch))
	if model == MLX5Bond {
		c.addBond(tb)
	}
	return c
}

// AddSubFunction adds an mlx5 RoCE device and its netdev, on an auxiliary device
// below c's PCI function. As on a real host, the number in the auxiliary device's
// name is not sfnum.
func (c *Card) AddSubFunction(tb testing.TB, sfnum uint32) *Card {
	tb.Helper()
	return c.addChild(tb, "mlx5_sf", sfnum)
}

// AddVF adds an idle mlx5 RoCE VF of c's PCI function, which can have six. Its
// port is down until its netdev is set up.
func (c *Card) AddVF(tb testing.TB) *Card {
	tb.Helper()
	return c.addChild(tb, "mlx5_vf", 0)
}

func (c *Card) addChild(tb testing.TB, model Model, sfnum uint32) *Card {
	tb.Helper()
	child := newCard(tb, askKnob(tb, "add_child", c.Index, model, sfnum))
	c.children = append(c.children, child)
	return child
}

// newCard takes the module's description of a card that it has just made.
func newCard(tb testing.TB, description []string) *Card {
	tb.Helper()
	index := uint32(test.Must(strconv.ParseUint(description[0], 10, 32))(tb))
	c := &Card{Device: Device{Index: index}, PCIAddress: description[1], Netdevs: description[3:]}
	tb.Cleanup(func() { c.Remove(tb) })
	if parent := description[2]; parent != c.PCIAddress {
		c.SubFunction = parent
	}
	dev := test.Must(guest.OpenConn(tb).Device(rdmanl.DeviceReq{DevIndex: index}))(tb)
	c.Name, c.NodeGUID = dev.Name, dev.NodeGUID
	if len(c.Netdevs) > 0 {
		c.Netdev = c.Netdevs[0]
		c.NetdevIndex = uint32(test.Must(net.InterfaceByName(c.Netdev))(tb).Index)
	}
	return c
}

func (c *Card) addBond(tb testing.TB) {
	tb.Helper()
	c.Bond = fmt.Sprint("cardbond", c.Index)
	guest.IP(tb, "link add "+c.Bond+" up type bond mode active-backup")
	tb.Cleanup(func() { guest.IP(tb, "link delete "+c.Bond) })
	for _, member := range c.Netdevs {
		guest.IP(tb, "link set "+member+" down", "link set "+member+" master "+c.Bond)
	}
}

// AddSMI adds the SMI sub-device of an [MLX5InfiniBand] card. Each of its four
// ports is a plane, and counts a quarter of c's traffic again. It has c's PCI
// function and GUID, and no netdev.
func (c *Card) AddSMI(tb testing.TB, name string) *Card {
	tb.Helper()
	conn := guest.OpenConn(tb)
	test.Check(tb, conn.NewDev(rdmanl.NewDevReq{DevIndex: c.Index, DevName: name, DevType: rdmanl.DevTypeSMI}))
	dev := test.Must(conn.DeviceByName(name))(tb)
	tb.Cleanup(func() { test.Check(tb, ignore(conn.DelDev(rdmanl.DelDevReq{DevIndex: dev.Index}), os.ErrNotExist)) })
	return &Card{Device: Device{Name: name, Index: dev.Index, NodeGUID: dev.NodeGUID}, PCIAddress: c.PCIAddress}
}

// AddPartition adds a child of an [MLX5InfiniBand] card's IPoIB netdev, and
// returns its name, such as "ib0.8001". It is up, and lasts as long as the card.
func (c *Card) AddPartition(tb testing.TB, pkey uint16) string {
	tb.Helper()
	return askKnob(tb, "add_partition", c.Index, pkey)[0]
}

// Remove takes the card off the bus, with its netdevs, VFs, sub-functions and SMI
// sub-device. An SMI sub-device alone is removed with [rdmanl.Conn.DelDev].
func (c *Card) Remove(tb testing.TB) {
	tb.Helper()
	if c.removed {
		return
	}
	for _, child := range c.children {
		child.Remove(tb)
	}
	// The module cannot find a card while it returns from a pod that has just ended.
	test.Eventually(tb, "the card to be found and removed", func() bool {
		err := writeKnob("del_card", c.Index)
		test.Check(tb, ignore(err, syscall.ENODEV))
		return err == nil
	})
	c.removed = true
}

// SetCounter sets a hardware counter. Port 0 means the whole device. A counter
// that has 32 bits on the real card keeps the low 32 bits of value.
func (c *Card) SetCounter(tb testing.TB, port uint32, name string, value uint64) {
	tb.Helper()
	setKnob(tb, "hw_counter", c.Index, port, name, value)
}

// SetStandardCounter sets a file of the counters folder, on all ports alike. A
// value too large for the counter leaves it at its largest.
func (c *Card) SetStandardCounter(tb testing.TB, name string, value uint64) {
	tb.Helper()
	setKnob(tb, "standard_counter", c.Index, name, value)
}

// SetEthtoolCounter sets a statistic of one of c.Netdevs.
func (c *Card) SetEthtoolCounter(tb testing.TB, netdev, name string, value uint64) {
	tb.Helper()
	setKnob(tb, "ethtool_counter", c.Index, slices.Index(c.Netdevs, netdev), name, value)
}

// SetPortState sets a port's state, and its netdevs' carrier to match. An
// Ethernet port is down regardless, unless it has a netdev or bond that is up.
func (c *Card) SetPortState(tb testing.TB, port uint32, state rdmanl.PortState) {
	tb.Helper()
	setKnob(tb, "port_state", c.Index, port, uint8(state))
}

// A Width is a number of lanes, encoded as in enum ib_port_width.
type Width uint8

// The widths.
const (
	Width1X  Width = 1
	Width2X  Width = 16
	Width4X  Width = 2
	Width8X  Width = 4
	Width12X Width = 8
)

// A Speed is that of one lane, encoded as in enum ib_port_speed.
type Speed uint16

// The speeds, from 2.5 to 200 Gb/s.
const (
	SDR Speed = 1 << iota
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

// SetLink sets a port's width and speed. An MLX5InfiniBand card starts at 4X NDR,
// and the other models at 4X EDR.
func (c *Card) SetLink(tb testing.TB, port uint32, width Width, speed Speed) {
	tb.Helper()
	setKnob(tb, "port_link", c.Index, port, width, speed)
}

// SetPCIeLink sets the present state of the physical function's link, at both ends. It starts at
// the most that both can do: generation 5 (32 GT/s) with 16 lanes, unless the [Slot] has less.
func (c *Card) SetPCIeLink(tb testing.TB, generation, lanes int) {
	tb.Helper()
	setKnob(tb, "pcie_link", c.Index, generation, lanes)
}

// A Process describes what a program holds on a card, beside its QPs: one context
// and these objects.
type Process struct {
	// PID is the owner. Zero means the test's own process.
	PID int
	// MRs need at least one PD.
	PDs, CQs, MRs int
	// MRBytes is the length of each MR.
	MRBytes uint64
}

// AddProcess makes p's objects. They last until release is called or the card is
// removed, even if the process ends. Release frees all that AddProcess has made
// for that PID.
func (c *Card) AddProcess(tb testing.TB, p Process) (release func()) {
	tb.Helper()
	if p.PID == 0 {
		p.PID = os.Getpid()
	}
	setKnob(tb, "add_process", c.Index, p.PID, p.PDs, p.CQs, p.MRs, p.MRBytes)
	return func() { setKnob(tb, "del_process", c.Index, p.PID) }
}

// Queries counts the calls to a driver that a real one would pass on to its
// firmware. The kernel's own background work is left out.
type Queries struct {
	Port int // query_port
	// HWCounters counts get_hw_stats. As for real cards, reads of sysfs within
	// 10 ms of each other share one call.
	HWCounters       int
	StandardCounters int // process_mad: one for each file read
	QP               int // query_qp
}

// TakeQueries returns the queries since the last call. The first call includes
// those of adding the card.
func (c *Card) TakeQueries(tb testing.TB) (q Queries) {
	tb.Helper()
	answer := strings.Join(askKnob(tb, "queries", c.Index), " ")
	test.Must(fmt.Sscan(answer, &q.Port, &q.HWCounters, &q.StandardCounters, &q.QP))(tb)
	return q
}

// answerMu guards the module's one answer, from a write until it is read.
var answerMu sync.Mutex

// askKnob is like setKnob, and returns the words of the module's answer.
func askKnob(tb testing.TB, knob string, values ...any) []string {
	tb.Helper()
	answerMu.Lock()
	defer answerMu.Unlock()
	setKnob(tb, knob, values...)
	return strings.Fields(string(test.Must(os.ReadFile(parameters + "answer"))(tb)))
}
