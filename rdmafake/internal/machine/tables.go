package machine

import (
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
	case p.Info.LinkLayer == inventory.LinkLayerInfiniBand, p.Info.LinkLayer == "" && d.Info.Protocol != "roce":
		return &inventory.GIDTable{Size: 8}
	default:
		return &inventory.GIDTable{Size: 255, Usable: p.Info.State != rdmanl.PortStateDown}
	}
}
