package machine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// A Host holds what a snapshot says that is of no one device. It never changes.
type Host struct {
	BootID string
	// InPod is true if the namespace that the Machine takes for the initial one is not known to be.
	InPod bool

	GPUs []inventory.GPU

	// functions are those that no device of the snapshot is on. The others come and go with their devices.
	functions  []inventory.Function
	hasSRIOV   bool // the snapshot says how many VFs there are, even if none
	incomplete bool
	unread     []inventory.Unread
}

const exampleBootID = "5d1c7a0e-3b64-4f29-8a57-0c9e2b6f41d3"

func (m *Machine) loadHost(s *inventory.Snapshot) error {
	m.Host = Host{BootID: s.BootID, hasSRIOV: s.Parts&inventory.PartSRIOV != 0, incomplete: s.Incomplete}
	if s.Parts&inventory.PartHost != 0 {
		m.InPod = !s.InitialNetNS
	} else {
		m.BootID = cmp.Or(s.BootID, exampleBootID)
	}
	var c checker
	c.text("BootID", s.BootID, maxName)
	taken, listed := make(map[string]bool), make(map[string]bool)
	for _, d := range m.Devices {
		if d.Info.PCI != nil && d.Info.SubFunction == "" {
			taken[d.Info.PCI.Address] = true
		}
	}
	for i, f := range s.Functions {
		path := fmt.Sprintf("Functions[%d].PCI", i)
		c.pci(path, f.PCI)
		c.require(!f.PCI.VF, path+".VF", "Functions has no VFs")
		c.require(!listed[f.PCI.Address], path+".Address", "another function is %s", f.PCI.Address)
		if listed[f.PCI.Address] = true; !taken[f.PCI.Address] {
			m.functions = append(m.functions, inventory.Function{PCI: *clonePCI(&f.PCI), HasDevice: f.HasDevice})
		}
	}
	clear(listed)
	for i, g := range s.GPUs {
		path := fmt.Sprintf("GPUs[%d].PCI", i)
		c.pci(path, g.PCI)
		c.require(!g.PCI.VF, path+".VF", "GPUs has no VFs")
		c.require(!listed[g.PCI.Address], path+".Address", "another GPU is %s", g.PCI.Address)
		listed[g.PCI.Address], m.GPUs = true, append(m.GPUs, inventory.GPU{PCI: *clonePCI(&g.PCI)})
	}
	for _, u := range s.Unread {
		m.unread = append(m.unread, inventory.Unread{Part: u.Part, Err: faultOf(u)})
	}
	return c.err
}

// RecordedOfHost implements the method of platform.Replay.
func (m *Machine) RecordedOfHost(part inventory.Part) error {
	if part == 0 && m.incomplete {
		return fmt.Errorf("a device may be missing from the snapshot that describes this host: %w", rdmanl.ErrIncomplete)
	}
	for _, u := range m.unread {
		if u.Part&part != 0 {
			return u.Err
		}
	}
	return nil
}

// Functions yields the functions of RDMA cards, other than VFs, and whether each has a device.
// An address can be repeated.
func (m *Machine) Functions(yield func(_ *inventory.PCI, hasDevice bool) bool) {
	for i := range m.functions {
		if !yield(&m.functions[i].PCI, m.functions[i].HasDevice) {
			return
		}
	}
	for _, d := range m.Devices {
		if f := d.Info.PCI; f != nil && !f.VF && d.Info.SubFunction == "" && !yield(f, true) {
			return
		}
	}
}

// VFs returns how many VFs a device's function has and can have. If the snapshot does not say,
// they are those that have a device.
func (m *Machine) VFs(d *Device) (enabled, total int) {
	f := d.Info.PCI
	if m.hasSRIOV || f.NumVFs != 0 || f.VF {
		return f.NumVFs, f.TotalVFs
	}
	for _, vf := range m.Devices {
		if vf.Info.PCI != nil && vf.Info.PCI.PFAddress == f.Address && vf.Info.Parent == "" {
			enabled++
		}
	}
	return enabled, max(enabled, f.TotalVFs)
}

// PFNetdevs yields the addresses of the VFs' physical functions with their netdevs, in any
// namespace. If the snapshot does not say, they are those of that function's device.
func (m *Machine) PFNetdevs(yield func(address string, _ *Netdev) bool) {
	unsaid := make(map[string]bool)
	for _, vf := range m.Devices {
		if f := vf.Info.PCI; vf.pfNetdev != nil && !yield(f.PFAddress, vf.pfNetdev) {
			return
		} else if vf.pfNetdev == nil && f != nil && f.VF && !m.hasSRIOV {
			unsaid[f.PFAddress] = true
		}
	}
	for _, pf := range m.Devices {
		f := pf.Info.PCI
		if f == nil || !unsaid[f.Address] || pf.Info.SubFunction+pf.Info.Parent != "" {
			continue
		}
		delete(unsaid, f.Address)
		for _, p := range pf.Ports {
			if p.Netdev != nil && !yield(f.Address, p.Netdev) {
				return
			}
		}
	}
}

func clonePCI(f *inventory.PCI) *inventory.PCI {
	if f = clonePointer(f); f == nil {
		return nil
	}
	f.NUMANode = clonePointer(f.NUMANode)
	if f.Path = clonePointer(f.Path); f.Path != nil {
		f.Path.Hops = slices.Clone(f.Path.Hops)
		for i, h := range f.Path.Hops {
			f.Path.Hops[i].AER = clonePointer(h.AER)
		}
	}
	return f
}
