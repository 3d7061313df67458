package files

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

func (l listing) addPCI(dir string, f inventory.PCI) {
	l.file(dir+"/uevent", "PCI_SLOT_NAME="+f.Address)
	l.addIDs(dir+"/", f.VendorID, f.DeviceID)
	if f.Driver != "" {
		l.link(dir+"/driver", "../../../bus/pci/drivers/"+f.Driver)
	}
	node := -1
	if f.NUMANode != nil {
		node = *f.NUMANode
	}
	l.file(dir+"/numa_node", strconv.Itoa(node))
	if f.VF {
		l.link(dir+"/physfn", "../"+f.PFAddress)
	} else {
		l.addLink(dir+"/current", f.LinkSpeed, f.LinkWidth)
		l.addLink(dir+"/max", f.MaxLinkSpeed, f.MaxLinkWidth)
	}
}

func (l listing) addIDs(prefix, vendor, device string) {
	for name, id := range map[string]string{"vendor": vendor, "device": device} {
		if id != "" {
			l.file(prefix+name, "0x"+id)
		}
	}
}

func (l listing) addLink(prefix string, speed uint64, width int) {
	text := "Unknown"
	if speed != 0 {
		text = giga(speed)
		if speed%1e9 == 0 {
			text += ".0"
		}
		text += " GT/s PCIe"
	}
	l.file(prefix+"_link_speed", text)
	l.file(prefix+"_link_width", strconv.Itoa(width))
}

// A bus is the tree of functions and bridges that bus/pci/devices leads to.
type bus struct {
	listing
	root   string
	dirs   map[string]string // by address, from root
	linked map[string]bool   // the hops whose link or AER a path has given
}

// addBus puts each function where the first path to have it says, or else directly below a host bridge.
func (l listing) addBus(root string, m *machine.Machine) {
	b := bus{l, root, make(map[string]string), make(map[string]bool)}
	for _, d := range m.Devices {
		if d.Info.PCI != nil && d.Info.PCI.Path != nil {
			b.addPath(*d.Info.PCI.Path)
		}
	}
	for _, g := range m.GPUs {
		if g.PCI.Path != nil {
			b.addPath(*g.PCI.Path)
		}
	}
	for _, f := range m.Functions() {
		dir := b.addFunction(f.PCI)
		l.file(dir+"/class", "0x020700") // Inventory lists this class whatever the IDs are.
		if f.HasDevice {
			l.dir(dir + "/infiniband")
		}
	}
	for _, g := range m.GPUs {
		l.file(b.addFunction(g.PCI)+"/class", "0x120000") // And this one for a GPU.
	}
	// What remains is known only from a sub-function or a VF.
	for _, d := range m.Devices {
		if f := d.Info.PCI; f != nil && !f.VF {
			b.addFunction(*f)
		}
	}
	for _, d := range m.Devices {
		if f := d.Info.PCI; f != nil && f.VF {
			pf := b.addFunction(inventory.PCI{Address: f.PFAddress})
			// All namespaces share the bus. Inventory checks each netdev against its own.
			for _, n := range m.PFNetdevs(d) {
				l.file(pf+"/net/"+n.Name+"/ifindex", fmt.Sprint(n.Index))
			}
		}
	}
}

func (b bus) addPath(p inventory.PCIePath) {
	if p.SingleNUMANode {
		b.file(b.root+"/devices/system/node/online", "0")
	}
	parent := "/devices/" + p.Root
	for _, h := range p.Hops {
		if b.dirs[h.Address] == "" {
			dir := b.place(parent, h.Address)
			b.addIDs(dir+"/", h.VendorID, h.DeviceID)
			vendor, device, _ := strings.Cut(h.Subsystem, ":")
			b.addIDs(dir+"/subsystem_", vendor, device)
		}
		// A path that was read only as a tree says nothing of these.
		if ids := (inventory.PCIeHop{Address: h.Address, VendorID: h.VendorID, DeviceID: h.DeviceID, Subsystem: h.Subsystem}); h != ids && !b.linked[h.Address] {
			dir := b.root + b.dirs[h.Address]
			b.linked[h.Address] = true
			b.addLink(dir+"/current", h.LinkSpeed, h.LinkWidth)
			b.addLink(dir+"/max", h.MaxLinkSpeed, h.MaxLinkWidth)
			if h.AER != nil {
				b.file(dir+"/aer_dev_correctable", fmt.Sprint("TOTAL_ERR_COR ", h.AER.Correctable))
				b.file(dir+"/aer_dev_nonfatal", fmt.Sprint("TOTAL_ERR_NONFATAL ", h.AER.NonFatal))
				b.file(dir+"/aer_dev_fatal", fmt.Sprint("TOTAL_ERR_FATAL ", h.AER.Fatal))
			}
		}
		parent = b.dirs[h.Address]
	}
}

// addFunction adds the files that a function does not have yet, and returns its directory.
func (b bus) addFunction(f inventory.PCI) (dir string) {
	if b.dirs[f.Address] == "" {
		b.place("/devices/pci"+f.Address[:strings.LastIndexByte(f.Address, ':')], f.Address)
	}
	dir = b.root + b.dirs[f.Address]
	files := listing{}
	files.addPCI(dir, f)
	for name, e := range files {
		if _, has := b.listing[name]; !has {
			b.listing[name] = e
		}
	}
	return dir
}

// place returns the directory of a new function.
func (b bus) place(parent, address string) string {
	b.dirs[address] = parent + "/" + address
	b.link(b.root+"/bus/pci/devices/"+address, "../../.."+b.dirs[address])
	return b.root + b.dirs[address]
}
