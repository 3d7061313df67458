package machine

import (
	"fmt"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file gives a port its GID and partition tables. They are not read by default, so most
// descriptions lack them, and then they are those of a healthy port.

// GIDTable returns the summary of a port's GID table, or nil if it follows from the port's GIDs.
// Its Size is zero if there is no table.
func (m *Machine) GIDTable(index, number uint32) *inventory.GIDTable {
	d := m.Device(index)
	if d == nil || d.Port(number) == nil {
		return nil
	}
	switch p := d.Port(number); {
	case p.Info.GIDTable != nil:
		return clonePointer(p.Info.GIDTable)
	case d.Info.Protocol == "", d.Recorded(inventory.PartGIDTable, &number) != nil:
		return &inventory.GIDTable{}
	case p.GIDs != nil:
		return nil
	case d.Info.Protocol == "iw":
		return &inventory.GIDTable{Size: 1}
	case d.isInfiniBand(p):
		return &inventory.GIDTable{Size: 8}
	default:
		return &inventory.GIDTable{Size: 255, Usable: p.Info.State != rdmanl.PortStateDown}
	}
}

// UsableGIDs implements the method of platform.Replay.
func (m *Machine) UsableGIDs(index, number uint32) map[int]bool {
	d := m.Device(index)
	if d == nil || d.Port(number) == nil || d.Port(number).GIDs == nil {
		return nil
	}
	usable := make(map[int]bool)
	for _, g := range d.Port(number).GIDs {
		if g.Usable != inventory.UsabilityUnknown {
			usable[g.Index] = g.Usable == inventory.Usable
		}
	}
	return usable
}

// PKeys returns the entries of a port's partition table, or nil if sysfs is to show none.
func (d *Device) PKeys(p *Port) []inventory.PKey {
	if p.Info.PKeys == nil && d.isInfiniBand(p) && d.Recorded(inventory.PartPKeys, &p.Info.Number) == nil {
		return []inventory.PKey{{Index: 0, Key: 0xffff}}
	}
	return p.Info.PKeys
}

// isInfiniBand goes by the device's protocol if the port has no link layer.
func (d *Device) isInfiniBand(p *Port) bool {
	return p.Info.LinkLayer == inventory.LinkLayerInfiniBand || p.Info.LinkLayer == "" && (d.Info.Protocol == "ib" || d.Info.Protocol == "opa")
}

func (c *checker) tables(path string, p inventory.Port) {
	const mostPKeys = 4096 // far more than any card has
	for i, k := range p.PKeys {
		path := fmt.Sprintf("%s.PKeys[%d]", path, i)
		c.require(k.Index >= 0 && k.Index < mostPKeys, path+".Index", "%d is outside any table", k.Index)
		c.require(i == 0 || k.Index > p.PKeys[i-1].Index, path+".Index", "%d is out of order", k.Index)
		c.require(k.Key&0x7fff != 0, path+".Key", "%#x marks an empty slot", k.Key)
	}
	c.require(len(p.PKeys) == 0 || p.LinkLayer != inventory.LinkLayerEthernet, path+".PKeys", "only an InfiniBand port has them")
	c.require(p.GIDTable == nil || p.GIDTable.Size > 0, path+".GIDTable.Size", "a table has slots (use nil for none)")
}
