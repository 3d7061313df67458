package adaptertest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/adapter"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// The odd models, whose tables are in models.c. All but the switchdev ones have one port.
const (
	// MLX5Bond has two netdevs, each on a PCI function of its own, in an
	// active-backup bond. The port names the first. The guest needs the bonding
	// module and the ip program.
	MLX5Bond rdmatest.Model = "mlx5_bond"
	// MLX5Switchdev has 255 ports. Its netdevs are the uplink, on [UplinkPort],
	// and representors on ports 2 and 3. The other ports are down. mlx5's usual
	// counters are device-wide, and those of a port start with "vport_".
	MLX5Switchdev rdmatest.Model = "mlx5_switchdev"
	// MLX5SwitchdevNoVport is like MLX5Switchdev, with firmware that gives the
	// ports no hardware counters.
	MLX5SwitchdevNoVport rdmatest.Model = "mlx5_switchdev_no_vport"
	// MLX5FourUplinks is like MLX5SwitchdevNoVport, with 12 ports. Its uplinks are on ports
	// 3, 6, 9 and 12, and representors on 1, 4, 7 and 10.
	MLX5FourUplinks rdmatest.Model = "mlx5_switchdev_four_uplinks"
	// NVSwitch is an mlx5 InfiniBand function with no netdev. It always has the
	// fault [RefuseErrorCounters].
	NVSwitch rdmatest.Model = "nvswitch"
	// Mana cannot query any QP.
	Mana rdmatest.Model = "mana"
	// ManyCounters is a bnxt_re card with 200 counters, too many for netlink.
	ManyCounters rdmatest.Model = "many_counters"
	// Ionic counts unicast and multicast traffic apart.
	Ionic rdmatest.Model = "ionic"
	// ERDMA has the names that Alibaba's own driver gives its traffic counters.
	ERDMA rdmatest.Model = "erdma"
)

// UplinkPort is the port of a switchdev card that has its first netdev.
const UplinkPort = 255

// A Card is an [rdmatest.Card] of any model, with the private knobs. It starts with no objects.
type Card struct {
	*rdmatest.Card
	driver
	NodeGUID uint64
	// SubFunction is a name like "mlx5_core.sf.2", or "" for other cards.
	SubFunction string
	// Netdevs are those that came with the card. All but a VF's start up.
	Netdevs []string
	// Bond is the bond above the Netdevs of an [MLX5Bond], and otherwise "".
	Bond string
}

// NewCard is [rdmatest.NewCard] for a test that needs an odd model or a private knob.
func NewCard(tb testing.TB, model rdmatest.Model) *Card {
	tb.Helper()
	return NewCardIn(tb, model, Slot{})
}

// NewCardIn is [NewCard] with a choice of slot.
func NewCardIn(tb testing.TB, model rdmatest.Model, slot Slot) *Card {
	tb.Helper()
	hasSwitch := 0
	if slot.Switch {
		hasSwitch = 1
	}
	c := addCard(tb, "add_card", model, cmp.Or(slot.Generation, 5), cmp.Or(slot.Lanes, 16), hasSwitch)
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
	return addCard(tb, "add_child", c.Index, "mlx5_sf", sfnum)
}

// addCard writes to a knob that makes a card, and removes the card when the test ends.
func addCard(tb testing.TB, knob string, values ...any) *Card {
	tb.Helper()
	requireModule(tb)
	made := test.Must(adapter.AddCard(knob, values...))(tb)
	c := &Card{
		Card:   &rdmatest.Card{Name: made.Name, Index: made.Index, PCIAddress: made.PCIAddress, Netdev: made.Netdev, NetdevIndex: made.NetdevIndex},
		driver: driver{made.Index}, NodeGUID: made.NodeGUID, Netdevs: made.Netdevs,
	}
	tb.Cleanup(func() { c.Remove(tb) })
	if made.Parent != made.PCIAddress {
		c.SubFunction = made.Parent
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

// AddSMI adds the SMI sub-device of an [rdmatest.MLX5InfiniBand] card. Each of its four
// ports is a plane, and counts a quarter of c's traffic again. It has c's PCI
// function and GUID, and no netdev.
func (c *Card) AddSMI(tb testing.TB, name string) *Card {
	tb.Helper()
	conn := guest.OpenConn(tb)
	test.Check(tb, conn.NewDev(rdmanl.NewDevReq{DevIndex: c.Index, DevName: name, DevType: rdmanl.DevTypeSMI}))
	dev := test.Must(conn.DeviceByName(name))(tb)
	tb.Cleanup(func() { test.Check(tb, ignore(conn.DelDev(rdmanl.DelDevReq{DevIndex: dev.Index}), os.ErrNotExist)) })
	return &Card{Card: &rdmatest.Card{Name: name, Index: dev.Index, PCIAddress: c.PCIAddress}, driver: driver{dev.Index}, NodeGUID: dev.NodeGUID}
}

// AddPartition adds a child of an [rdmatest.MLX5InfiniBand] card's IPoIB netdev, and
// returns its name, such as "ib0.8001". It is up, and lasts as long as the card.
func (c *Card) AddPartition(tb testing.TB, pkey uint16) string {
	tb.Helper()
	return askKnob(tb, "add_partition", c.Index, pkey)
}

// SetEthtoolCounter sets a statistic of one of c.Netdevs.
func (c *Card) SetEthtoolCounter(tb testing.TB, netdev, name string, value uint64) {
	tb.Helper()
	setKnob(tb, "ethtool_counter", c.Index, slices.Index(c.Netdevs, netdev), name, value)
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
	answer := askKnob(tb, "queries", c.Index)
	test.Must(fmt.Sscan(answer, &q.Port, &q.HWCounters, &q.StandardCounters, &q.QP))(tb)
	return q
}
