package inventory_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// The hosts in this file are built by hand.

// onSwitch puts a function below one of the switches of NUMA node 0, each of which has its own host bridge.
func onSwitch(f *inventory.PCI, number int) {
	f.NUMANode, f.Path = new(int), &inventory.PCIePath{Root: fmt.Sprintf("pci%04x:00", 1+number)}
	for _, bridge := range []string{"00:00.0", "01:00.0", "02:" + f.Address[5:7] + ".0"} {
		f.Path.Hops = append(f.Path.Hops, inventory.PCIeHop{Address: fmt.Sprintf("%04x:%s", 1+number, bridge)})
	}
	f.Path.Hops = append(f.Path.Hops, inventory.PCIeHop{Address: f.Address})
}

// withGPUs has the cards a, b, c and d on switches 0 to 3, and a GPU on each of the first two.
func withGPUs() *inventory.Snapshot {
	s := rdmafake.GPUNode(4)
	for i := range s.Devices {
		s.Devices[i].Name = string(rune('a' + i))
		onSwitch(s.Devices[i].PCI, i)
	}
	s.GPUs = []inventory.GPU{{PCI: inventory.PCI{Address: "0000:10:00.0"}}, {PCI: inventory.PCI{Address: "0000:11:00.0"}}}
	for i := range s.GPUs {
		onSwitch(&s.GPUs[i].PCI, i)
	}
	return s
}

func TestNearestChoosesForAJob(t *testing.T) {
	type devices = []inventory.Device
	const own, others = "=a:1", "=b:1,c:1,d:1"
	down := func(d devices) {
		for i := range d {
			d[i].Ports[0].State = rdmanl.PortStateDown
		}
	}
	toRoCE := func(d devices) {
		for i := range d {
			d[i].Protocol, d[i].Ports[0].LinkLayer = "roce", inventory.LinkLayerEthernet
		}
	}
	dIsVFOfA := func(d devices) {
		d[3].PCI.VF, d[3].PCI.PFAddress, d[3].PCI.Path = true, d[0].PCI.Address, d[0].PCI.Path
	}
	switchdev := func(uplink bool) func(devices) {
		return func(d devices) {
			toRoCE(d)
			d[0].Ports = slices.Repeat(d[0].Ports, 2)
			d[0].Ports[0].Uplink, d[0].Ports[1].Number, d[0].Ports[1].Represents = uplink, 2, "0000:18:00.2"
		}
	}
	for name, c := range map[string]struct {
		change func(devices)
		want   string // for the first GPU
		err    error
	}{
		"its own card":        {func(devices) {}, own, nil},
		"both ports":          {func(d devices) { d[0].Ports = slices.Repeat(d[0].Ports, 2); d[0].Ports[1].Number = 2 }, "=a:1,a:2", nil},
		"down":                {func(d devices) { down(d[:1]) }, others, nil},
		"all down":            {down, "", os.ErrNotExist},
		"no subnet manager":   {func(d devices) { d[0].Ports[0].State = rdmanl.PortStateInit }, others, nil},
		"sub-device":          {func(d devices) { d[0].Parent = "x" }, others, nil},
		"in a pod":            {func(d devices) { d[0].NetNS = &inventory.NetNS{} }, others, nil},
		"software":            {func(d devices) { d[0].PCI = nil }, others, nil},
		"uplink":              {switchdev(true), own, nil},
		"representors":        {switchdev(false), others, nil},
		"raw Ethernet":        {func(d devices) { toRoCE(d); d[0].Protocol = "" }, others, nil},
		"no GID":              {func(d devices) { toRoCE(d); d[0].Ports[0].GIDTable = &inventory.GIDTable{} }, others, nil},
		"InfiniBand's GIDs":   {func(d devices) { d[0].Ports[0].GIDTable = &inventory.GIDTable{} }, own, nil},
		"VF beside its PF":    {dIsVFOfA, own, nil},
		"sub-function":        {func(d devices) { d[3].PCI, d[3].SubFunction = d[0].PCI, "mlx5_core.sf.2" }, own, nil},
		"VF given to the pod": {func(d devices) { dIsVFOfA(d); d[0].Nodes[0].Missing = true }, "=d:1", nil},
		"no nodes at all": {func(d devices) {
			for i := range d {
				d[i].Nodes[0].Missing = true
			}
		}, own, nil},
		"NVSwitches": {func(d devices) {
			down(d[:1])
			d[3].PCI.Address, d[3].Ports[0].Capabilities, d[2].Ports[0].Capabilities = "0000:28:00.2", 0xa740ec48, 0xa750e84a
		}, "=b:1", nil},
		"no subnet manager may run": {func(d devices) { d[0].Ports[0].Capabilities = 0xa740ec48 }, own, nil},
		"RoCE for storage":          {func(d devices) { toRoCE(d[3:]); onSwitch(d[3].PCI, 0) }, own, nil},
		"and its own card is down":  {func(d devices) { toRoCE(d[3:]); onSwitch(d[3].PCI, 0); down(d[:1]) }, "=d:1", nil},
		"InfiniBand for storage":    {func(d devices) { toRoCE(d[:3]); onSwitch(d[3].PCI, 0) }, own, nil},
		"as near, and faster":       {func(d devices) { down(d[:2]); toRoCE(d[3:]); *d[2].Ports[0].Rate = 100e9 }, "=d:1", nil},
		"its card has no path":      {func(d devices) { d[0].PCI.Path = nil }, "", errors.ErrUnsupported},
		"another has no path":       {func(d devices) { d[1].PCI.Path = nil }, own, nil},
		"its card hangs": {func(d devices) {
			d[0].Ports, d[0].Unread = nil, []inventory.Unread{{Part: inventory.PartLink, Kind: inventory.UnreadHung}}
		}, "", errors.ErrUnsupported},
		"a name that NCCL would split": {func(d devices) { d[0].Name = "a:1" }, "", nil},
	} {
		s := withGPUs()
		c.change(s.Devices)
		before := string(test.Must(json.Marshal(s))(t))
		nearest, err := s.Nearest(s.GPUs[0])
		test.Equal(t, name, []any{nearest.IBHCA(), errors.Is(err, c.err)}, []any{c.want, true})
		test.Equal(t, name+": the snapshot", string(test.Must(json.Marshal(s))(t)), before)
	}
}

func TestDistancesAreOrderedAndSurviveJSON(t *testing.T) {
	var all []inventory.Distance
	const text = `["PIX","PXB","PHB","NODE","SYS","unknown"]`
	test.Check(t, json.Unmarshal([]byte(text), &all))
	test.Equal(t, "sorted, and the last", []any{slices.IsSorted(all), all[5]}, []any{true, inventory.Distance(0)})
	test.Equal(t, "written", string(test.Must(json.Marshal(all))(t)), text)
	test.ErrorIs(t, "another word", json.Unmarshal([]byte(`["NV4"]`), &all), os.ErrInvalid)
	test.Equal(t, "out of range", fmt.Sprint(inventory.Distance(-128), inventory.Distance(1)), "unknown unknown")
	empty := &inventory.PCI{Path: &inventory.PCIePath{}}
	test.Equal(t, "without paths", min(inventory.DistanceBetween(nil, empty), inventory.DistanceBetween(empty, empty)), inventory.DistanceUnknown)
}
