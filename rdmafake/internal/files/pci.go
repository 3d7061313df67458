package files

import (
	"strconv"

	"github.com/rdmanl/rdmanl/inventory"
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
