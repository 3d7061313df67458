package inventory

import (
	"cmp"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// A GIDTable sums up a port's GID table, usually at the cost of a few of its entries. Only RoCE
// makes GIDs from addresses, so on any other port Full and Usable are false and mean nothing.
type GIDTable struct {
	// Size is the number of slots.
	Size int `json:"size"`
	// Full is true if a further address would not get a GID of each RoCE version that the port
	// has. A slot that the kernel shows as empty counts as free, and NVIDIA's OFED can show those
	// of other network namespaces so.
	Full bool `json:"full"`
	// Usable is false if every entry is [Unusable]. So that it raises no false alarm, an entry
	// counts that has an address and an interface name of this namespace, even if it may be another's.
	Usable bool `json:"usable"`
}

func (r *deviceReader) readGIDSummary(port *Port) error {
	if port.Unused {
		return nil
	}
	dir, err := r.dir()
	if err != nil {
		return err
	}
	var summary GIDTable
	if recorded := platform.ReplayOf(r.host.locator.System).GIDTable(r.listed.Index, port.Number); recorded != nil {
		summary = GIDTable(*recorded)
	} else if summary, err = r.sumUpGIDs(dir, port); err != nil {
		return err
	}
	if summary.Size > 0 {
		port.GIDTable = &summary
	}
	return nil
}

func (r *deviceReader) sumUpGIDs(dir *sysfs.Device, port *Port) (summary GIDTable, _ error) {
	table, err := openGIDTable(r.step, r.listed, dir, port.Number)
	if err != nil {
		return summary, err
	}
	if summary.Size = table.Size; !table.isRoCE {
		return summary, nil
	}
	// A host can have hundreds of idle VFs, and finding no usable entry takes reading every slot.
	if summary.Full, err = table.IsFull(); err != nil || port.State == rdmanl.PortStateDown {
		return summary, err
	}
	// The judge gets each entry as it is read. The default GIDs come first, and they are what
	// ties the port to a netdev in another namespace.
	judge := r.host.newGIDJudge(r.step, r.listed, *port, nil)
	var linksErr error
	err = table.each(func(g GID) bool {
		judge.device.gids = append(judge.device.gids, g)
		own, doubt, err := judge.isOwn(g)
		// A pod without privilege cannot see what its macvlan is on, so its name and address must do.
		summary.Usable, linksErr = (own || doubt != nil) && !judge.isOnLinkThatIsDown(g), err
		return !summary.Usable && err == nil
	})
	return summary, cmp.Or(err, explainSandbox(linksErr))
}
