//go:build integration && adapter && linux

package kernel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// These tests check that each of the adapter's cards looks as its table in models.c
// says. They record no fixtures.

// A sysDir is a folder in sysfs.
type sysDir string

func cardDir(c *rdmatest.Card) sysDir { return sysDir("/sys/class/infiniband/" + c.Name) }
func netdevDir(name string) sysDir    { return sysDir("/sys/class/net/" + name) }

func (d sysDir) path(name string) string { return string(d) + "/" + name }

func (d sysDir) read(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(string(test.Must(os.ReadFile(d.path(name)))(t)))
}

// want checks the text of files, and the last element of what links point to.
func (d sysDir) want(t *testing.T, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for name := range want {
		if target, err := os.Readlink(d.path(name)); err == nil {
			got[name] = filepath.Base(target)
		} else {
			got[name] = d.read(t, name)
		}
	}
	test.Equal(t, string(d), got, want)
}

// list returns the names in a folder, or nil if there is no such folder.
func (d sysDir) list(t *testing.T, name string) (names []string) {
	t.Helper()
	for _, path := range test.Must(filepath.Glob(d.path(name) + "/*"))(t) {
		if base := filepath.Base(path); base != "lifespan" {
			names = append(names, base)
		}
	}
	return names
}

func cardPort(t *testing.T, c *rdmatest.Card, port uint32) rdmanl.Port {
	t.Helper()
	return test.Must(guest.OpenConn(t).Port(rdmanl.PortReq{DevIndex: c.Index, PortIndex: port}))(t)
}

func TestCardModels(t *testing.T) {
	type looks struct {
		Name, Vendor, Driver, LinkLayer, Protocol       string
		NodeType                                        rdmanl.NodeType
		DriverID, Ports                                 uint32
		Netdevs, Standard, PortCounters, DeviceCounters int
	}
	const ca = rdmanl.NodeTypeCA
	for model, want := range map[rdmatest.Model]looks{
		rdmatest.MLX5InfiniBand:          {"mlx5_0", "0x15b3", "mlx5_core", "InfiniBand", "ib", ca, 1, 1, 1, 21, 31, 0},
		rdmatest.MLX5RoCE:                {"mlx5_0", "0x15b3", "mlx5_core", "Ethernet", "roce", ca, 1, 1, 1, 21, 31, 0},
		adaptertest.MLX5Bond:             {"mlx5_bond_0", "0x15b3", "mlx5_core", "Ethernet", "roce", ca, 1, 1, 1, 21, 31, 0},
		adaptertest.MLX5Switchdev:        {"mlx5_0", "0x15b3", "mlx5_core", "Ethernet", "", ca, 1, 255, 3, 21, 26, 31},
		adaptertest.MLX5SwitchdevNoVport: {"mlx5_0", "0x15b3", "mlx5_core", "Ethernet", "", ca, 1, 255, 3, 21, 0, 31},
		adaptertest.NVSwitch:             {"mlx5_0", "0x15b3", "mlx5_core", "InfiniBand", "ib", ca, 1, 1, 0, 21, 31, 0},
		rdmatest.EFA:                     {"efa_0", "0x1d0f", "efa", "Unknown", "", rdmanl.NodeTypeUnspecified, 17, 1, 0, 0, 22, 12},
		adaptertest.Mana:                 {"mana_0", "0x1414", "mana", "Ethernet", "roce", ca, 20, 1, 1, 0, 34, 6},
		adaptertest.ManyCounters:         {"bnxt_re0", "0x14e4", "bnxt_en", "Ethernet", "roce", ca, 6, 1, 1, 0, 200, 0},
		adaptertest.Ionic:                {"ionic_0", "0x1dd8", "ionic", "Ethernet", "roce", ca, 21, 1, 1, 0, 13, 0},
		adaptertest.ERDMA:                {"erdma_0", "0x1ded", "erdma", "Ethernet", "roce", ca, 19, 1, 1, 0, 4, 0},
	} {
		t.Run(string(model), func(t *testing.T) {
			c, conn := adaptertest.NewCard(t, model), guest.OpenConn(t)
			dir := cardDir(c.Card)
			dev := test.Must(conn.DeviceByName(c.Name))(t)
			test.Equal(t, "the card", looks{
				Name: c.Name, Vendor: dir.read(t, "device/vendor"), LinkLayer: dir.read(t, "ports/1/link_layer"),
				Driver:   filepath.Base(test.Must(os.Readlink(dir.path("device/driver")))(t)),
				Protocol: dev.Protocol, NodeType: rdmanl.NodeType(dev.NodeType), Ports: dev.Ports,
				DriverID: test.Must(conn.Chardev(rdmanl.ChardevReq{DevIndex: &c.Index, ChardevType: "uverbs"}))(t).DriverID,
				Netdevs:  len(dir.list(t, "device/net")), Standard: len(dir.list(t, "ports/1/counters")),
				PortCounters: len(dir.list(t, "ports/1/hw_counters")), DeviceCounters: len(dir.list(t, "hw_counters")),
			}, want)
			dir.want(t, map[string]string{"device": c.PCIAddress, fmt.Sprintf("ports/%d/state", dev.Ports): "4: ACTIVE"})

			c.Remove(t)
			test.ErrorIs(t, "the device", test.ErrOf(conn.DeviceByName(c.Name)), os.ErrNotExist)
			test.ErrorIs(t, "the function", test.ErrOf(os.Stat("/sys/bus/pci/devices/"+c.PCIAddress)), os.ErrNotExist)
		})
	}
}

func TestCardLinks(t *testing.T) {
	c := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	cardDir(c.Card).want(t, map[string]string{
		"board_id": "MT_0000000838", "hca_type": "MT4129", "hw_rev": "0", "node_desc": "node1 HCA-1", "fw_ver": "28.39.1002",
		"ports/1/rate": "400 Gb/sec (4X NDR)", "device/numa_node": "0",
		"device/current_link_speed": "32.0 GT/s PCIe", "device/current_link_width": "16",
	})
	netdevDir(c.Netdev).want(t, map[string]string{"carrier": "1"})
	c.SetLink(t, 1, adaptertest.Width2X, adaptertest.HDR)
	c.SetPCIeLink(t, 3, 8)
	c.SetPortState(t, 1, rdmanl.PortStateDown)
	cardDir(c.Card).want(t, map[string]string{
		"ports/1/rate": "100 Gb/sec (2X HDR)", "ports/1/state": "1: DOWN", "ports/1/phys_state": "2: Polling",
		"device/current_link_speed": "8.0 GT/s PCIe", "device/current_link_width": "8",
		"device/max_link_speed": "32.0 GT/s PCIe", "device/max_link_width": "16",
	})
	netdevDir(c.Netdev).want(t, map[string]string{"carrier": "0"})
}

func TestCardIPoIB(t *testing.T) {
	c := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	child := c.AddPartition(t, 0x8001)
	test.Equal(t, "the partition", child, c.Netdev+".8001")
	test.Equal(t, "the port's netdev", cardPort(t, c.Card, 1).NdevName, "")
	gid := strings.ReplaceAll(cardDir(c.Card).read(t, "ports/1/gids/0"), ":", "")
	for name, pkey := range map[string]string{c.Netdev: "0xffff", child: "0x8001"} {
		dir := netdevDir(name)
		dir.want(t, map[string]string{
			"type": "32", "dev_port": "0", "device": c.PCIAddress, "iflink": fmt.Sprint(c.NetdevIndex), "pkey": pkey,
		})
		test.Equal(t, "the end of the address", strings.ReplaceAll(dir.read(t, "address"), ":", "")[8:], gid)
	}
	test.Contains(t, string(run(t, "ip", "-d", "link", "show", child)), child+"@"+c.Netdev, "link/infiniband", "ipoib", "0x8001")

	ns, route := newNetNS(t), routes(t)
	test.Check(t, route.Move(test.Must(route.Index(child))(t), int(ns.Fd())))
	test.Equal(t, "the netdevs left", cardDir(c.Card).list(t, "device/net"), []string{c.Netdev})
	test.Check(t, ns.Close())
	test.Eventually(t, "the partition to return", func() bool { return len(cardDir(c.Card).list(t, "device/net")) == 2 })
}

func TestCardSMI(t *testing.T) {
	c := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	smi := c.AddSMI(t, "smi0")
	c.SetCounter(t, 1, "port_xmit_data", 4000)
	dev := test.Must(guest.OpenConn(t).DeviceByName("smi0"))(t)
	test.Equal(t, "the parent", dev.ParentName, c.Name)
	test.Equal(t, "the ports", dev.Ports, 4)
	cardDir(smi.Card).want(t, map[string]string{"device": c.PCIAddress, "ports/4/counters/port_xmit_data": "1000"})
	test.Equal(t, "its hardware counters", cardDir(smi.Card).list(t, "ports/1/hw_counters"), nil)
	c.Remove(t)
	test.ErrorIs(t, "after its parent", test.ErrOf(os.Stat(string(cardDir(smi.Card)))), os.ErrNotExist)
}

// awaitGIDs gives a netdev an address, and waits for its RoCE v1 and v2 GIDs.
func awaitGIDs(t *testing.T, c *rdmatest.Card, netdev, address string) {
	t.Helper()
	addr, route := netip.MustParseAddr(address), routes(t)
	test.Check(t, route.AddAddr(test.Must(route.Index(netdev))(t), addr))
	dir, gid := cardDir(c), netip.AddrFrom16(addr.As16()).StringExpanded()
	test.Eventually(t, "the GIDs of "+netdev, func() bool {
		var found []string
		for i := range 24 {
			if dir.read(t, fmt.Sprint("ports/1/gids/", i)) == gid {
				// The core may still be moving a new bond's GIDs, and an emptied entry cannot be read.
				kind, _ := os.ReadFile(dir.path(fmt.Sprint("ports/1/gid_attrs/types/", i)))
				ndev, _ := os.ReadFile(dir.path(fmt.Sprint("ports/1/gid_attrs/ndevs/", i)))
				found = append(found, string(bytes.TrimSpace(kind))+" on "+string(bytes.TrimSpace(ndev)))
			}
		}
		slices.Sort(found)
		return slices.Equal(found, []string{"IB/RoCE v1 on " + netdev, "RoCE v2 on " + netdev})
	})
}

func TestCardRoCE(t *testing.T) {
	c := rdmatest.NewCard(t, rdmatest.MLX5RoCE)
	test.Equal(t, "the port's netdev", cardPort(t, c, 1).NdevName, c.Netdev)
	awaitGIDs(t, c, c.Netdev, "192.0.2.1")
	run(t, "ip", "link", "add", "cardvlan", "up", "link", c.Netdev, "type", "vlan", "id", "10")
	awaitGIDs(t, c, "cardvlan", "192.0.2.2")
}

func TestCardBond(t *testing.T) {
	c := adaptertest.NewCard(t, adaptertest.MLX5Bond)
	test.Equal(t, "the port's netdev", cardPort(t, c.Card, 1).NdevName, c.Netdevs[0])
	for i, member := range c.Netdevs {
		function := fmt.Sprint(strings.TrimSuffix(c.PCIAddress, "0"), i)
		netdevDir(member).want(t, map[string]string{"master": c.Bond, "device": function})
	}
	awaitGIDs(t, c.Card, c.Bond, "192.0.2.1")
}

func TestCardSubFunctionAndVF(t *testing.T) {
	pf := adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	sf, vf := pf.AddSubFunction(t, 88), pf.AddVF(t)
	test.Contains(t, sf.SubFunction, "mlx5_core.sf.")
	cardDir(sf.Card).want(t, map[string]string{
		"device": sf.SubFunction, "device/sfnum": "88", "device/subsystem": "auxiliary", "device/driver": "mlx5_core.sf",
	})
	test.Contains(t, cardDir(sf.Card).read(t, "device/../uevent"), "PCI_SLOT_NAME="+pf.PCIAddress)
	for _, c := range []*rdmatest.Card{pf.Card, sf.Card, vf} {
		test.Equal(t, "the netdevs of "+c.Name, cardDir(c).list(t, "device/net"), []string{c.Netdev})
	}
	cardDir(pf.Card).want(t, map[string]string{"device/virtfn0": vf.PCIAddress})
	cardDir(vf).want(t, map[string]string{
		"device/physfn": pf.PCIAddress, "device/current_link_width": "0", "hca_type": "MT4126", "ports/1/state": "1: DOWN",
	})
	test.Check(t, routes(t).SetUp(vf.NetdevIndex, true))
	cardDir(vf).want(t, map[string]string{"ports/1/state": "4: ACTIVE"})
	pf.Remove(t)
	test.ErrorIs(t, "after its parent", test.ErrOf(os.Stat(string(cardDir(sf.Card)))), os.ErrNotExist)
}

func TestCardSwitchdev(t *testing.T) {
	c := adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
	inUse := map[uint32]string{}
	for _, p := range test.Must(guest.OpenConn(t).Ports(rdmanl.PortReq{DevIndex: c.Index}))(t) {
		if rdmanl.PortState(p.State) != rdmanl.PortStateDown || p.NdevName != "" {
			inUse[p.Index] = netdevDir(p.NdevName).read(t, "phys_port_name")
		}
	}
	test.Equal(t, "the ports in use", inUse, map[uint32]string{2: "pf0vf0", 3: "pf0vf1", adaptertest.UplinkPort: "p0"})
	c.SetCounter(t, 1, "port_rcv_data", 7)
	c.SetCounter(t, 0, "out_of_buffer", 8)
	c.SetCounter(t, 2, "vport_out_of_buffer", 9)
	cardDir(c.Card).want(t, map[string]string{
		"ports/1/counters/port_rcv_data": "7", "ports/255/counters/port_rcv_data": "7", "hw_counters/out_of_buffer": "8",
		"ports/2/hw_counters/vport_out_of_buffer": "9", "ports/3/hw_counters/vport_out_of_buffer": "0",
	})
	c.Inject(t, adaptertest.FailGetStats, adaptertest.DeviceCounters)
	test.ErrorIs(t, "a fault", test.ErrOf(os.ReadFile(cardDir(c.Card).path("hw_counters/out_of_buffer"))), adaptertest.Errno)
}

func TestCardCounters(t *testing.T) {
	c := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
	dir, want := cardDir(c), map[string]string{}
	for i, name := range dir.list(t, "ports/1/counters") {
		value := uint64(i%15 + 1) // The narrowest counters have 4 bits.
		c.SetCounter(t, 1, name, value)
		want["ports/1/counters/"+name] = fmt.Sprint(value)
	}
	dir.want(t, want)

	const value = 1<<40 + 5
	for _, name := range []string{"link_downed", "port_xmit_discards", "port_xmit_data"} {
		c.SetCounter(t, 1, name, value)
	}
	c.SetCounter(t, 1, "out_of_buffer", value)
	c.SetCounter(t, 1, "np_cnp_sent", value)
	dir.want(t, map[string]string{
		"ports/1/counters/link_downed": "255", "ports/1/counters/port_xmit_discards": "65535",
		"ports/1/counters/port_xmit_data":   "1099511627781",
		"ports/1/hw_counters/out_of_buffer": "5", "ports/1/hw_counters/np_cnp_sent": "1099511627781",
	})
}

func TestCardRefusesStandardCounters(t *testing.T) {
	refused := func(c *rdmatest.Card) (n int) {
		for _, name := range cardDir(c).list(t, "ports/1/counters") {
			if _, err := os.ReadFile(cardDir(c).path("ports/1/counters/" + name)); err != nil {
				test.ErrorIs(t, name, err, unix.EINVAL)
				n++
			}
		}
		return n
	}
	test.Equal(t, "an NVSwitch", refused(adaptertest.NewCard(t, adaptertest.NVSwitch).Card), 13)
	c := adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
	c.Inject(t, adaptertest.RefuseTrafficCounters, 1)
	test.Equal(t, "traffic", refused(c.Card), 8)
	c.Inject(t, adaptertest.RefuseErrorCounters, 1)
	test.Equal(t, "both groups", refused(c.Card), 21)
}

func TestCardManyCounters(t *testing.T) {
	c := adaptertest.NewCard(t, adaptertest.ManyCounters)
	c.SetCounter(t, 1, "padding_199", 3)
	cardDir(c.Card).want(t, map[string]string{"ports/1/hw_counters/padding_199": "3"})
	_, err := guest.OpenConn(t).Counters(rdmanl.CountersReq{DevIndex: c.Index, PortIndex: 1})
	test.ErrorIs(t, "netlink", err, unix.EMSGSIZE)
}

func TestCardObjects(t *testing.T) {
	c, conn := adaptertest.NewCard(t, rdmatest.EFA), guest.OpenConn(t)
	pid := os.Getpid()
	srd := adaptertest.QPs{First: 10, Count: 5, Stride: 1, Type: rdmanl.QPTypeDriver, Port: 1, PID: pid}
	c.AddQPs(t, srd)
	release := c.AddProcess(t, adaptertest.Process{PDs: 2, CQs: 3, MRs: 4, MRBytes: 1 << 33})
	counts := func() []int {
		return []int{
			len(test.Must(conn.Contexts(rdmanl.ContextReq{DevIndex: c.Index}))(t)),
			len(test.Must(conn.PDs(rdmanl.PDReq{DevIndex: c.Index}))(t)),
			len(test.Must(conn.CQs(rdmanl.CQReq{DevIndex: c.Index}))(t)),
			len(test.Must(conn.MRs(rdmanl.MRReq{DevIndex: c.Index}))(t)),
			len(test.Must(conn.QPs(rdmanl.QPReq{DevIndex: c.Index, DriverDetails: true}))(t)),
			len(test.Must(conn.QPs(rdmanl.QPReq{DevIndex: c.Index}))(t)),
		}
	}
	test.Equal(t, "contexts, PDs, CQs, MRs, all QPs and plain QPs", counts(), []int{1, 2, 3, 4, 5, 0})
	qp := test.Must(conn.QPs(rdmanl.QPReq{DevIndex: c.Index, DriverDetails: true}))(t)[0]
	mr := test.Must(conn.MRs(rdmanl.MRReq{DevIndex: c.Index}))(t)[0]
	test.Equal(t, "the owners", []int{int(qp.PID), int(mr.PID)}, []int{pid, pid})
	test.Equal(t, "the MR's length", mr.Length, 1<<33)
	release()
	c.DeleteQPs(t, srd)
	test.Equal(t, "afterwards", counts(), make([]int, 6))
}

func TestCardCannotQueryQPs(t *testing.T) {
	c := adaptertest.NewCard(t, adaptertest.Mana)
	c.AddQPs(t, adaptertest.QPs{First: 10, Count: 1, Port: 1, User: true})
	c.AddProcess(t, adaptertest.Process{PDs: 1, CQs: 1, MRs: 1})
	test.ErrorIs(t, "the list", test.ErrOf(guest.OpenConn(t).QPs(rdmanl.QPReq{DevIndex: c.Index})), unix.EOPNOTSUPP)
}

func TestCardQueries(t *testing.T) {
	c, conn := adaptertest.NewCard(t, rdmatest.MLX5RoCE), guest.OpenConn(t)
	c.AddQPs(t, adaptertest.QPs{First: 10, Count: 1, Port: 1})
	c.TakeQueries(t)
	cardDir(c.Card).read(t, "ports/1/state")
	for range 2 {
		test.Must(conn.Counters(rdmanl.CountersReq{DevIndex: c.Index, PortIndex: 1}))(t)
	}
	for range 3 {
		cardDir(c.Card).read(t, "ports/1/counters/link_downed")
	}
	for range 4 {
		test.Must(conn.QP(rdmanl.QPReq{DevIndex: c.Index, PortIndex: 1, LQPN: 10}))(t)
	}
	test.Equal(t, "the queries", c.TakeQueries(t), adaptertest.Queries{Port: 1, HWCounters: 2, StandardCounters: 3, QP: 4})
}

// ethtoolList returns the count and the items of a command's reply. Its header has
// that many 32-bit words, of which the last is the count.
func ethtoolList(t *testing.T, netdev string, header ...uint32) (count int, items []byte) {
	t.Helper()
	fd := test.Must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))(t)
	defer unix.Close(fd)
	buffer := make([]byte, 1<<16)
	size := test.Must(binary.Encode(buffer, binary.NativeEndian, header))(t)
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *byte
		_    [24]byte
	}{data: &buffer[0]}
	copy(request.name[:], netdev)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		t.Fatal(errno)
	}
	runtime.KeepAlive(buffer)
	return int(binary.NativeEndian.Uint32(buffer[size-4:])), buffer[size:]
}

func TestCardEthtool(t *testing.T) {
	c := adaptertest.NewCard(t, rdmatest.MLX5RoCE)
	c.SetEthtoolCounter(t, c.Netdev, "rx_prio3_pause", 1<<40)
	const setOfStats, nameSize = 1, 32 // ETH_SS_STATS, ETH_GSTRING_LEN
	count, names := ethtoolList(t, c.Netdev, unix.ETHTOOL_GSTRINGS, setOfStats, 0)
	_, values := ethtoolList(t, c.Netdev, unix.ETHTOOL_GSTATS, 0)
	nonZero := map[string]uint64{}
	for i := range count {
		if value := binary.NativeEndian.Uint64(values[8*i:]); value != 0 {
			nonZero[string(bytes.TrimRight(names[nameSize*i:][:nameSize], "\x00"))] = value
		}
	}
	test.Equal(t, "the number of statistics", count, 94)
	test.Equal(t, "those that are not 0", nonZero, map[string]uint64{"rx_prio3_pause": 1 << 40})
}
