package files

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// A bus is the tree of functions and bridges that bus/pci/devices leads to, by address. Devices
// share its entries, so it is planned whole. That is cheap, and only the slots that differ are listed.
type bus map[string]*slot

// A slot holds all that decides the files of one address. What it points to never changes.
type slot struct {
	place
	functions []*inventory.PCI  // The first to have a file gives it.
	netdevs   map[string]uint32 // of a physical function: the index for each name
}

type place struct {
	parent    string             // the directory above, from the root of sysfs
	ids, link *inventory.PCIeHop // the first hops to give these
	class     string
	hasDevice bool
	hasVFs    bool
}

func (s *slot) equal(other *slot) bool {
	return other != nil && s.place == other.place && slices.Equal(s.functions, other.functions) && maps.Equal(s.netdevs, other.netdevs)
}

// planBus puts each function where the first path to have it says, or else directly below a host bridge.
// size is about how many slots there will be.
func planBus(m *machine.Machine, size int) (b bus, singleNUMANode bool) {
	b = make(bus, size)
	addPath := func(f *inventory.PCI) {
		if f != nil && f.Path != nil {
			b.addPath(f.Path)
			singleNUMANode = singleNUMANode || f.Path.SingleNUMANode
		}
	}
	for _, d := range m.Devices {
		addPath(d.Info.PCI)
	}
	for i := range m.GPUs {
		addPath(&m.GPUs[i].PCI)
	}
	for f, hasDevice := range m.Functions {
		s := b.addFunction(f)
		s.class = "0x020700" // Inventory lists this class whatever the IDs are.
		s.hasDevice = s.hasDevice || hasDevice
	}
	for i := range m.GPUs {
		b.addFunction(&m.GPUs[i].PCI).class = "0x120000" // And this one for a GPU.
	}
	// What remains is known only from a sub-function or a VF.
	for _, d := range m.Devices {
		if f := d.Info.PCI; f != nil && f.VF {
			b.at(f.PFAddress).hasVFs = true
		} else if f != nil && d.Info.SubFunction != "" {
			b.addFunction(f)
		}
	}
	// All namespaces share the bus. Inventory checks each netdev against its own.
	for address, n := range m.PFNetdevs {
		s := b[address]
		if s.netdevs == nil {
			s.netdevs = make(map[string]uint32)
		}
		s.netdevs[n.Name] = n.Index
	}
	return b, singleNUMANode
}

func (b bus) addPath(p *inventory.PCIePath) {
	for i := range p.Hops {
		h := &p.Hops[i]
		s := b[h.Address]
		if s == nil {
			s = &slot{place: place{parent: "/devices/" + p.Root, ids: h}}
			if i > 0 {
				s.parent = b[p.Hops[i-1].Address].parent + "/" + p.Hops[i-1].Address
			}
			b[h.Address] = s
		}
		// A path that was read only as a tree says nothing of links or AER.
		if s.link == nil && *h != (inventory.PCIeHop{Address: h.Address, VendorID: h.VendorID, DeviceID: h.DeviceID, Subsystem: h.Subsystem}) {
			s.link = h
		}
	}
}

// at returns the slot of an address, and makes it if no path has.
func (b bus) at(address string) *slot {
	s := b[address]
	if s == nil {
		s = &slot{place: place{parent: "/devices/pci" + address[:strings.LastIndexByte(address, ':')]}}
		b[address] = s
	}
	return s
}

func (b bus) addFunction(f *inventory.PCI) *slot {
	s := b.at(f.Address)
	s.functions = append(s.functions, f)
	return s
}

// addSlot adds the weakest source first, so that the others replace its files.
func (l listing) addSlot(root, address string, s *slot) {
	l.link(root+"/bus/pci/devices/"+address, "../../.."+s.parent+"/"+address)
	dir := root + s.parent + "/" + address
	if s.hasVFs {
		l.addPCI(dir, inventory.PCI{Address: address})
	}
	for _, f := range slices.Backward(s.functions) {
		l.addPCI(dir, *f)
	}
	if h := s.ids; h != nil {
		l.addIDs(dir+"/", h.VendorID, h.DeviceID)
		vendor, device, _ := strings.Cut(h.Subsystem, ":")
		l.addIDs(dir+"/subsystem_", vendor, device)
	}
	if h := s.link; h != nil {
		l.addLink(dir+"/current", h.LinkSpeed, h.LinkWidth)
		l.addLink(dir+"/max", h.MaxLinkSpeed, h.MaxLinkWidth)
		if h.AER != nil {
			l.file(dir+"/aer_dev_correctable", fmt.Sprint("TOTAL_ERR_COR ", h.AER.Correctable))
			l.file(dir+"/aer_dev_nonfatal", fmt.Sprint("TOTAL_ERR_NONFATAL ", h.AER.NonFatal))
			l.file(dir+"/aer_dev_fatal", fmt.Sprint("TOTAL_ERR_FATAL ", h.AER.Fatal))
		}
	}
	l.optional(dir+"/class", s.class)
	if s.hasDevice {
		l.dir(dir + "/infiniband")
	}
	for name, index := range s.netdevs {
		l.file(dir+"/net/"+name+"/ifindex", fmt.Sprint(index))
	}
}
