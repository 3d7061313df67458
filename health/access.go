package health

import (
	"maps"
	"slices"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on whether a program can use a device that is up.

func (d *device) uverbs() *inventory.Node {
	if i := slices.IndexFunc(d.Nodes, func(n inventory.Node) bool { return n.Kind == inventory.NodeUverbs }); i >= 0 {
		return &d.Nodes[i]
	}
	return nil
}

func noUverbs(f finder) {
	if f.device.uverbs() == nil {
		f.report("it has no uverbs device, so no program can open it; run: modprobe ib_uverbs")
	}
}

func devNodeMissing(f finder) {
	if f.early {
		f.cannotTellAnywhere(NotRead, "the snapshot does not say what /dev has")
	} else if n := f.device.uverbs(); n != nil && n.Missing {
		f.report("%s is missing; give it to the container, or run: mknod -m 666 %[1]s c %d %d", errs.Printable(n.Path), n.Major, n.Minor)
	}
}

func noUsableGID(f finder) {
	switch p := f.port; {
	case p.GIDTable == nil, p.GIDTable.Usable:
	case p.Netdev != "":
		f.report("no GID has an address of this network namespace, so it cannot send; give %s an IP address", errs.Printable(p.Netdev))
	case f.isInPod() && f.device.main: // Otherwise a pod has the netdev, and uses the port there.
		f.report("no GID has an address of this network namespace, so it cannot send; use the host's network, or give the pod a VF or macvlan on it")
	}
}

func gidTableFull(f finder) {
	if t := f.port.GIDTable; t != nil && t.Full {
		f.report("all %d slots of its GID table are in use, so a new address gets no GID; remove addresses or interfaces from it", t.Size)
	}
}

// nearLimit is the share at which the node-mixin of Prometheus' node_exporter takes file descriptors to be about to run out.
const nearLimit = 0.9

func resourceNearLimit(f finder) {
	limited := false
	for _, kind := range slices.Sorted(maps.Keys(f.device.Resources)) {
		r := f.device.Resources[kind]
		if limited = limited || r.Limit != nil; r.Limit != nil && float64(r.Used) > nearLimit*float64(*r.Limit) {
			f.report("%d of its %d objects of kind %s are in use; see whose with: rdmanl owners", r.Used, *r.Limit, errs.Printable(kind)).Counter = kind
		}
	}
	if !limited && f.device.Resources != nil {
		f.cannotTellAnywhere(NoBasis, "the kernel or a driver gives no limits")
	}
}
