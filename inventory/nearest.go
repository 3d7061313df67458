package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// Nearest holds the ports that are nearest to a GPU. The zero value has none.
type Nearest struct {
	Distance Distance
	// Devices is in the snapshot's order, and each has only those of its Ports.
	Devices []Device
}

// IBHCA returns the value of NCCL_IB_HCA that selects exactly these ports, such as
// "=mlx5_1:1,mlx5_2:1". Without the "=", NCCL would take mlx5_10 for mlx5_1 too. It returns ""
// if there are none, or if a name has a comma or a colon, for which NCCL has no escape.
func (n Nearest) IBHCA() string {
	var value strings.Builder
	separator := "="
	for _, d := range n.Devices {
		if strings.ContainsAny(d.Name, ",:") {
			return ""
		}
		for _, p := range d.Ports {
			fmt.Fprintf(&value, "%s%s:%d", separator, d.Name, p.Number)
			separator = ","
		}
	}
	return value.String()
}

// Nearest returns the ports nearest to one of s.GPUs, of those that a job can use in the Host's own
// network namespace. s should have [DefaultParts], [PartGPUs] and [PartGIDTable].
//
// A job can use an active port of a PCI function. That leaves out representors, sub-devices, the
// functions that manage NVSwitches, and RoCE ports without a usable GID. Then:
//
//   - If /dev has the uverbs nodes of only some devices, as in a pod, only those count.
//   - A VF or sub-function counts only if its physical function does not, since they share a link.
//   - A process cannot mix link layers, so of the nearest ports only those of one count: that
//     which has the most bandwidth on the host.
//
// The error matches [os.ErrNotExist] if there is no such port. It matches [errors.ErrUnsupported] if
// the nearest are not known, because a distance is not or a device could not be read. A port
// at PIX or PXB is returned even then.
func (s *Snapshot) Nearest(gpu GPU) (Nearest, error) {
	var n Nearest
	doubt := s.doubtAboutPorts()
	devices := s.devicesForJobs()
	for _, d := range devices {
		switch distance := DistanceBetween(&gpu.PCI, d.PCI); {
		case distance == DistanceUnknown:
			doubt = cmp.Or(doubt, "the PCI tree does not show how far away "+errs.Printable(d.Name)+" is")
		case distance < n.Distance:
			n = Nearest{distance, []Device{d}}
		case distance == n.Distance:
			n.Devices = append(n.Devices, d)
		}
	}
	switch {
	case doubt != "" && n.Distance > DistancePXB:
		return Nearest{}, errs.New(errors.ErrUnsupported, "inventory: the nearest ports are not known: %s", doubt)
	case n.Devices == nil:
		return Nearest{}, errs.New(os.ErrNotExist, "inventory: no PCI device has an active port that a job can use")
	}
	n.Devices = onOneLinkLayer(n.Devices, devices)
	return n, nil
}

// doubtAboutPorts says why s may lack a port that a job can use, or returns "".
func (s *Snapshot) doubtAboutPorts() string {
	if s.Incomplete {
		return "a device may be missing"
	}
	for _, d := range s.Devices {
		if d.NetNS == nil && slices.ContainsFunc(d.Unread, func(u Unread) bool { return u.Part&(PartPCI|PartLink) != 0 && u.Kind != UnreadGone }) {
			return errs.Printable(d.Name) + " could not be read"
		}
	}
	return ""
}

// devicesForJobs returns the devices that a job can use, each with only the ports that it can.
func (s *Snapshot) devicesForJobs() []Device {
	managers := s.nvSwitchManagers()
	devices := keepPorts(s.Devices, func(d Device, p Port) bool {
		isRawEthernet := p.LinkLayer == LinkLayerEthernet && d.Protocol == ""
		lacksGID := d.IsRoCE(p) && p.GIDTable != nil && !p.GIDTable.Usable
		return p.State == rdmanl.PortStateActive && d.PCI != nil && d.NetNS == nil && d.Parent == "" && d.NodeType != rdmanl.NodeTypeSwitch &&
			!d.MayBeRepresentor(p) && !isRawEthernet && !lacksGID && !isOnOneOf(d, managers)
	})
	// If no device has a uverbs node, as in a monitoring container, keep them all.
	if given := slices.DeleteFunc(slices.Clone(devices), lacksUverbsNode); len(given) > 0 {
		devices = given
	}
	physical := make(map[string]bool)
	for _, d := range devices {
		physical[d.PCI.Address] = physical[d.PCI.Address] || d.function() == ""
	}
	return slices.DeleteFunc(devices, func(d Device) bool { return d.function() != "" && physical[cmp.Or(d.PCI.PFAddress, d.PCI.Address)] })
}

func lacksUverbsNode(d Device) bool {
	return slices.ContainsFunc(d.Nodes, func(n Node) bool { return n.Kind == NodeUverbs && n.Missing })
}

// ManagesNVSwitches reports whether d is on the ConnectX-7 that leads to the NVSwitches of an HGX
// B200 or B300, and so carries no job's traffic. It needs [PartPCI] and [PartLink].
//
// That card has four functions, and the last two cannot run a subnet manager. That flag
// alone would not do: VFs and the ports of a multi-plane ConnectX-8 have it too.
func (s *Snapshot) ManagesNVSwitches(d Device) bool {
	return s != nil && isOnOneOf(d, s.nvSwitchManagers())
}

// nvSwitchManagers returns the address of each function that marks its card as the one of [Snapshot.ManagesNVSwitches].
func (s *Snapshot) nvSwitchManagers() (addresses []string) {
	const smDisabled = 1 << 10
	for i := range s.Devices {
		f := s.Devices[i].PCI
		if f != nil && !f.VF && (strings.HasSuffix(f.Address, ".2") || strings.HasSuffix(f.Address, ".3")) &&
			slices.ContainsFunc(s.Devices[i].Ports, func(p Port) bool { return p.Capabilities&smDisabled != 0 }) {
			addresses = append(addresses, f.Address)
		}
	}
	return addresses
}

func isOnOneOf(d Device, managers []string) bool {
	return d.PCI != nil && d.PCI.VendorID == "15b3" && d.PCI.DeviceID == "1021" &&
		slices.ContainsFunc(managers, func(address string) bool { return sysfs.SameSlot(address, d.PCI.Address) })
}

// onOneLinkLayer keeps those of the nearest ports whose link layer has the most bandwidth among all.
func onOneLinkLayer(nearest, all []Device) (best []Device) {
	var bestRate uint64
	for _, layer := range []LinkLayer{LinkLayerInfiniBand, LinkLayerEthernet, ""} {
		onLayer := func(_ Device, p Port) bool { return p.LinkLayer == layer }
		if these, rate := keepPorts(nearest, onLayer), totalRate(keepPorts(all, onLayer)); best == nil || these != nil && rate > bestRate {
			best, bestRate = these, rate
		}
	}
	return best
}

func totalRate(devices []Device) (sum uint64) {
	for _, d := range devices {
		for _, p := range d.Ports {
			if p.Rate != nil {
				sum += *p.Rate
			}
		}
	}
	return sum
}

// keepPorts returns copies of the devices that have a port to keep, with only those ports.
func keepPorts(devices []Device, keep func(Device, Port) bool) (kept []Device) {
	for _, d := range devices {
		ports := slices.DeleteFunc(slices.Clone(d.Ports), func(p Port) bool { return !keep(d, p) })
		if d.Ports = ports; len(ports) > 0 {
			kept = append(kept, d)
		}
	}
	return kept
}
