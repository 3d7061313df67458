package rdmafake_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// TestRandomSnapshots reads each random host back. Then it breaks some devices, and checks
// that the snapshot of that comes back too, after passing through JSON.
//
// Every field of a Snapshot must have had a value in one of them, so a new field fails this
// test until both the generator and the fake have it.
func TestRandomSnapshots(t *testing.T) {
	seen := make(map[string]bool)
	for seed := range test.Scale[uint64](150, 3000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
			want := g.snapshot()
			var broken *inventory.Snapshot
			synctest.Test(t, func(t *testing.T) {
				k := rdmafake.New(t, want)
				test.Equal(t, "snapshot", readBack(t, k, want), want, alike, cmpopts.IgnoreFields(inventory.Port{}, "Traffic"))
				g.breakDevices(k, want.Devices)
				broken = throughJSON(t, readBack(t, k, want))
			})
			synctest.Test(t, func(t *testing.T) {
				test.Equal(t, "snapshot with errors", readBack(t, rdmafake.New(t, broken), broken), broken, alike)
			})
			noteFields(seen, "Snapshot", reflect.ValueOf(want))
			noteFields(seen, "Snapshot", reflect.ValueOf(broken))
		})
	}
	maps.DeleteFunc(seen, func(field string, hadValue bool) bool {
		return hadValue || strings.HasSuffix(field, ".Duration") || neverSet.MatchString(field)
	})
	test.Equal(t, "fields that never had a value", slices.Sorted(maps.Keys(seen)), nil)
}

// neverSet matches a measured time, and the fields that a shared type has only elsewhere.
var neverSet = regexp.MustCompile(`^Snapshot\.(CounterTimes\.After|Unread\.Port|Functions\.PCI\.Path|(Functions|GPUs)\.PCI\.(VF|PF.*|.*VFs|.*Link.*|.*AER))$`)

// readBack takes a snapshot of the parts that like has.
func readBack(t *testing.T, k *rdmafake.Kernel, like *inventory.Snapshot) *inventory.Snapshot {
	t.Helper()
	s, err := openHost(t, k.Config()).WithParts(like.Parts).Snapshot(t.Context())
	if like.Incomplete {
		test.ErrorIs(t, "an incomplete snapshot", err, rdmanl.ErrIncomplete)
	} else {
		test.Check(t, err)
	}
	return s
}

// noteFields records for each exported field within v whether it has ever had a value.
func noteFields(seen map[string]bool, path string, v reflect.Value) {
	seen[path] = seen[path] || !v.IsZero()
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			noteFields(seen, path, v.Elem())
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			noteFields(seen, path, element)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				noteFields(seen, path+"."+field.Name, v.Field(i))
			}
		}
	}
}

type generator struct {
	*rand.Rand
	last      uint32           // makes names and numbers distinct
	functions []*inventory.PCI // that the devices choose from
}

func (g *generator) chance() bool { return g.IntN(2) == 0 }

func (g *generator) next() uint32 {
	g.last += 1 + g.Uint32N(3)
	return g.last
}

func oneOf[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// counters returns some of the named counters, or nil.
func (g *generator) counters(names ...string) (counters map[string]uint64) {
	if g.chance() {
		counters = map[string]uint64{names[0]: g.Uint64()}
		for _, name := range names[1:] {
			if g.chance() {
				counters[name] = g.Uint64() >> g.IntN(65)
			}
		}
	}
	return counters
}

func (g *generator) snapshot() *inventory.Snapshot {
	s := &inventory.Snapshot{Parts: inventory.DefaultParts() | inventory.PartGIDs | inventory.PartNetdevCounters | inventory.PartPKeys | inventory.PartGIDTable, Exclusive: g.chance(), Devices: []inventory.Device{}}
	g.host(s)
	namespaces := []*inventory.NetNS{nil}
	if s.Exclusive && g.chance() {
		namespaces = append(namespaces, &inventory.NetNS{Inode: 4026532001, Path: "/run/netns/a b"},
			&inventory.NetNS{Inode: 4026532002, Path: "/proc/77/ns/net", PodUID: somePod, ContainerID: oneOf(g, someContainer, "", "web")})
	}
	withRDMACM, lacksRDMACM := g.chance(), g.chance()
	for range g.IntN(5) {
		d := g.device(oneOf(g, namespaces...))
		if len(s.Devices) > 0 {
			// A device of another namespace can have the same name, and one of the same can be its parent.
			if other := s.Devices[0]; other.NetNS == d.NetNS && len(d.Ports) == 1 && d.Protocol == "" {
				d.Parent = other.Name
			} else if other.NetNS != d.NetNS && len(s.Devices) == 1 {
				d.Name = other.Name
			}
		}
		if withRDMACM {
			d.Nodes = append(d.Nodes, inventory.Node{Kind: inventory.NodeRDMACM, Path: "/dev/infiniband/rdma_cm", Major: 10, Minor: 122, Missing: lacksRDMACM})
		}
		if d.PCI != nil && d.PCI.PFNetdev != "" && d.NetNS != nil { // The uplink stays on the host.
			vf := *d.PCI
			vf.PFNetdev, d.PCI = "", &vf
		}
		s.Devices = append(s.Devices, d)
	}
	g.listFunctions(s)
	if s.Exclusive && g.chance() {
		s.Elsewhere = []string{"away", "away", "far/away"}[g.IntN(3):]
	}
	return s
}

func (g *generator) device(ns *inventory.NetNS) inventory.Device {
	index := g.next()
	d := inventory.Device{
		Index: index, Name: fmt.Sprint(oneOf(g, "mlx5_", "ports", " %s\n", "ü\x1b["), index), NetNS: ns,
		NodeType: oneOf(g, rdmanl.NodeTypeCA, rdmanl.NodeTypeRNIC, rdmanl.NodeTypeUnspecified, rdmanl.NodeTypeSwitch),
		Protocol: oneOf(g, "", "ib", "opa", "roce", "iw"), Firmware: oneOf(g, "", "1.2 (3)"),
		NodeGUID: rdmanl.GUID(oneOf(g, 0, g.Uint64())), SysImageGUID: rdmanl.GUID(g.Uint64()),
		BoardID: oneOf(g, "", "MT_1"), AdapterType: oneOf(g, "", "MT4129"), NodeDescription: oneOf(g, "", "a host\n"),
		SubFunction: oneOf(g, "", "", "mlx5_core.sf.4"), PCI: oneOf(g, g.functions...), Counters: g.counters("cmds_err", "tx_bytes", "rx_pkts"),
	}
	if g.chance() {
		d.Resources = map[string]inventory.Resource{
			"qp": {Used: g.Uint64N(1 << 20), Limit: oneOf(g, nil, test.Ptr(g.Uint64()|1))}, "pd": {Used: g.Uint64N(3)},
			"cm_id": {Used: g.Uint64N(3)}, oneOf(g, "srq", "comp_cntr"): {Used: g.Uint64()},
		}
	}
	d.Nodes = []inventory.Node{{Kind: inventory.NodeUverbs, Path: fmt.Sprint("/dev/infiniband/uverbs", index), Major: 231, Minor: g.Uint32N(1 << 20), Missing: g.chance()}}
	numbers := []uint32{1, 2, 3}[:1+g.IntN(3)]
	if d.NodeType == rdmanl.NodeTypeSwitch {
		numbers = []uint32{0}
	} else if g.chance() {
		for _, kind := range []inventory.NodeKind{inventory.NodeISSM, inventory.NodeUMAD} {
			d.Nodes = append(d.Nodes, inventory.Node{Kind: kind, Path: fmt.Sprint("/dev/infiniband/", kind, index), Major: 231, Minor: g.next(), Port: 1})
		}
	}
	for _, number := range numbers {
		d.Ports = append(d.Ports, g.port(d, number))
	}
	if d.Protocol == "" && len(d.Ports) > 1 {
		asSwitchdev(d.Ports)
		if p := &d.Ports[0]; p.LinkLayer == inventory.LinkLayerEthernet && p.Netdev != "" {
			p.Uplink = true
		}
		if p := &d.Ports[1]; p.Netdev != "" && d.PCI != nil && d.SubFunction == "" {
			p.Represents = oneOf(g, "0000:3b:00.2", "mlx5_core.sf.2")
		}
	}
	for _, part := range []inventory.Part{inventory.PartNetdev, inventory.PartNetdevCounters} {
		for _, p := range d.Ports {
			// Netlink gives the first port's link layer, and sysfs the others' after their netdevs are read.
			known := part == inventory.PartNetdevCounters || p.Number <= 1 && d.Protocol != ""
			if known && p.LinkLayer == inventory.LinkLayerEthernet && p.Netdev == "" && !p.Unused {
				d.Unread = append(d.Unread, inventory.Unread{Part: part, Port: &p.Number, Kind: inventory.UnreadHidden, Err: errors.ErrUnsupported})
			}
		}
	}
	return d
}

// host fills in the parts that are of no one device, and makes two physical functions and a VF for the devices.
func (g *generator) host(s *inventory.Snapshot) {
	s.Parts |= inventory.PartPCIePath | inventory.PartSRIOV | inventory.PartFunctions | inventory.PartHost | inventory.PartPCIeTree | inventory.PartGPUs
	s.BootID, s.InitialNetNS, s.Incomplete = oneOf(g, "", somePod), g.chance(), g.IntN(8) == 0
	if g.IntN(8) == 0 {
		s.Unread = []inventory.Unread{{Part: oneOf(g, inventory.PartFunctions, inventory.PartGPUs), Kind: inventory.UnreadFailed, Err: syscall.EIO}}
	}
	bridges := []inventory.PCIeHop{g.hop("0000:38:01.0"), g.hop("0000:39:00.0"), g.hop("0000:3a:00.0")}
	g.functions = []*inventory.PCI{nil}
	single := g.chance()
	for _, address := range []string{"0000:3b:00.0", "10000:01:1f.7"} {
		h := g.hop(address)
		g.functions = append(g.functions, &inventory.PCI{
			Address: address, VendorID: h.VendorID, DeviceID: h.DeviceID, Driver: oneOf(g, "", "mlx5_core"), NUMANode: oneOf(g, nil, test.Ptr(0), test.Ptr(3)),
			LinkSpeed: h.LinkSpeed, MaxLinkSpeed: h.MaxLinkSpeed, LinkWidth: h.LinkWidth, MaxLinkWidth: h.MaxLinkWidth, NumVFs: g.IntN(2), TotalVFs: g.IntN(2) * 127,
			Path: &inventory.PCIePath{Root: "pci0000:38", Hops: append(slices.Clone(bridges[:g.IntN(4)]), h), SingleNUMANode: single},
		})
	}
	pf := g.functions[1]
	g.functions = append(g.functions, &inventory.PCI{Address: "0000:3b:00.2", VF: true, PFAddress: pf.Address, PFNetdev: oneOf(g, "", "uplink"), Path: pf.Path})
	for _, address := range []string{"0000:3c:00.0", "0009:01:00.0"}[g.IntN(3):] {
		path := &inventory.PCIePath{Root: "pci0000:38", SingleNUMANode: single}
		for _, h := range append(slices.Clone(bridges[:g.IntN(4)]), g.hop(address)) {
			path.Hops = append(path.Hops, inventory.PCIeHop{Address: h.Address, VendorID: h.VendorID, DeviceID: h.DeviceID, Subsystem: h.Subsystem})
		}
		h := path.Hops[len(path.Hops)-1]
		s.GPUs = append(s.GPUs, inventory.GPU{PCI: inventory.PCI{
			Address: address, VendorID: h.VendorID, DeviceID: h.DeviceID, Driver: oneOf(g, "", "nvidia"), NUMANode: oneOf(g, nil, test.Ptr(1)), Path: path,
		}})
	}
}

func (g *generator) hop(address string) inventory.PCIeHop {
	return inventory.PCIeHop{
		Address: address, VendorID: oneOf(g, "", "15b3"), DeviceID: oneOf(g, "", "00ba"), Subsystem: oneOf(g, "", "1000:a096"),
		LinkSpeed: oneOf[uint64](g, 0, 2.5e9), MaxLinkSpeed: 32e9, LinkWidth: g.IntN(33), MaxLinkWidth: 16,
		AER: oneOf(g, nil, &inventory.AER{}, &inventory.AER{Correctable: g.Uint64(), NonFatal: g.Uint64N(3), Fatal: g.Uint64N(3)}),
	}
}

// listFunctions lists the functions of the devices, and some others.
func (g *generator) listFunctions(s *inventory.Snapshot) {
	for _, f := range g.functions[1:3] {
		has := slices.ContainsFunc(s.Devices, func(d inventory.Device) bool { return d.PCI == f && d.SubFunction == "" })
		if has || g.chance() {
			pci := inventory.PCI{Address: f.Address, VendorID: f.VendorID, DeviceID: f.DeviceID, Driver: f.Driver, NUMANode: f.NUMANode}
			s.Functions = append(s.Functions, inventory.Function{PCI: pci, HasDevice: has || g.chance()})
		}
	}
}

func (g *generator) port(d inventory.Device, number uint32) inventory.Port {
	p := inventory.Port{
		Number: number, State: rdmanl.PortState(g.IntN(6)), PhysState: rdmanl.PhysState(g.IntN(8)),
		LinkLayer:        oneOf(g, "", inventory.LinkLayerEthernet, inventory.LinkLayerInfiniBand),
		Counters:         g.counters("out_of_buffer", "RNR sent", "cc_rx_ce_pkts", "rx_bytes"),
		StandardCounters: g.counters("port_xmit_data", "port_xmit_packets", "port_rcv_packets", "link_downed"),
	}
	switch {
	case number > 1 || d.Protocol == "":
	case d.Protocol == "ib" || d.Protocol == "opa":
		p.LinkLayer = inventory.LinkLayerInfiniBand
	default:
		p.LinkLayer = inventory.LinkLayerEthernet
	}
	if p.LinkLayer == inventory.LinkLayerInfiniBand {
		p.Subnet = &inventory.Subnet{Prefix: 0xfe80 << 48, LID: g.Uint32N(3), SMLID: g.Uint32(), LMC: uint8(g.IntN(8))}
		p.Capabilities = g.Uint32()
		p.PKeys = []inventory.PKey{{Index: g.IntN(2), Key: 0x7fff}, {Index: 2 + g.IntN(3), Key: 0x8001}}[g.IntN(3):]
	}
	if p.State > rdmanl.PortStateDown && g.chance() {
		p.Rate = test.Ptr(1 + g.Uint64N(1e13))
		if p.Width = g.IntN(3); p.Width > 0 {
			p.Speed = oneOf(g, "", "FDR10")
		}
	}
	if g.chance() {
		p.NetdevIndex = g.next()
		if p.Netdev = fmt.Sprint("net.", p.NetdevIndex); p.LinkLayer == inventory.LinkLayerEthernet {
			p.NetdevCounters = g.counters("rx_prio3_pause", "a/b")
			p.CarrierUps, p.PhysPortName = g.Uint32N(3), oneOf(g, "", "p0", "pf0vf1")
			if g.chance() {
				p.NetdevUp, p.MTU = test.Ptr(g.chance()), oneOf(g, 0, 256, 1024, 4096)
			}
			bond := fmt.Sprint("bond", p.NetdevIndex)
			members := []inventory.BondMember{{Name: fmt.Sprint("member", p.NetdevIndex), Up: g.chance()}, {Name: p.Netdev, Up: true}}
			p.Bond = oneOf(g, nil, &inventory.Bond{Name: bond, Members: members}, &inventory.Bond{Name: bond, Members: members[:1]}, &inventory.Bond{Name: p.Netdev})
		} else if p.Subnet != nil && d.PCI != nil && d.Protocol != "" && number > 0 { // It is an IPoIB interface.
			p.NetdevUp = oneOf(g, nil, test.Ptr(g.chance()))
		}
	}
	if d.Protocol != "" || g.chance() {
		p.GIDTable = &inventory.GIDTable{Size: 1 + g.IntN(1024), Full: g.chance(), Usable: g.chance()}
	}
	p.GIDs = oneOf(g, []inventory.GID{}, []inventory.GID{{Index: g.IntN(3), Addr: netip.MustParseAddr("fe80::1"), Type: inventory.GIDTypeRoCEv2, Netdev: "vlan", Usable: oneOf(g, inventory.UsabilityUnknown, inventory.Unusable)}})
	for p.Counters != nil && g.chance() {
		c := inventory.QPCounter{ID: g.next(), Auto: g.chance(), QPs: oneOf(g, nil, []uint32{g.next(), g.next()}), Counters: g.counters("out_of_buffer")}
		if c.Auto {
			c.QPType, c.ThreadID = oneOf(g, nil, test.Ptr(rdmanl.QPTypeUD)), g.Uint32N(3)
		}
		p.QPCounters = append(p.QPCounters, c)
	}
	return p
}

// asSwitchdev makes the first port the one in use that has the standard counters.
func asSwitchdev(ports []inventory.Port) {
	ports[0].State = rdmanl.PortStateActive
	for i := range ports[1:] {
		p := &ports[1+i]
		p.StandardCounters = nil
		if p.LinkLayer == inventory.LinkLayerInfiniBand {
			p.Netdev, p.NetdevIndex, p.NetdevUp = "", 0, nil
		}
		if p.Unused = p.State == rdmanl.PortStateDown && p.Netdev == ""; p.Unused {
			p.Counters, p.QPCounters, p.GIDs, p.GIDTable = nil, nil, nil, nil
		}
	}
}

func (g *generator) breakDevices(k *rdmafake.Kernel, devices []inventory.Device) {
	type request struct {
		command      uint16
		device, port uint32
	}
	var refused []request
	for _, d := range devices {
		control := k.NetNS(d.NetNS).Device(d.Name)
		query := oneOf(g, rdmafake.QueryPort, rdmafake.QueryCounters)
		switch g.IntN(6) {
		case 0:
			control.Fail(oneOf(g, syscall.EIO, syscall.EINVAL, syscall.ENOENT), query)
		case 1:
			control.Hang(query)
		case 2:
			refused = append(refused, request{nldev.CmdPortGet, d.Index, oneOf(g, d.Ports...).Number})
		case 3:
			refused = append(refused, request{nldev.CmdResGet, d.Index, 0})
		}
	}
	hook.Intercept(k, func(r hook.Request) error {
		asked := request{command: r.Command}
		if r.Port != nil {
			asked.port = *r.Port
		}
		if r.Device == nil {
			return nil
		}
		if asked.device = *r.Device; slices.Contains(refused, asked) {
			return syscall.ENOMEM
		}
		return nil
	})
}
