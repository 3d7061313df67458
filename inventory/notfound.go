package inventory

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// nameElsewhere returns the name of a device that the query names and that has a uverbs node,
// or "". Those nodes are visible from every namespace.
func (h *Host) nameElsewhere(ctx context.Context, q query) string {
	// This only improves the text of an error, so its own errors do not matter.
	name, _ := readDevice(ctx, h, kindFindElsewhere, locate.Device{}, func(stepFunc, locate.Device) (string, error) {
		for name, node := range h.locator.UverbsNodes() {
			if h.filtersOut(name) {
				continue
			}
			if q.match.tries(MatchName) && (name == q.text || name == q.device) {
				return name, nil
			}
			if q.canBeBusName() {
				address, subFunction, _ := node.Function()
				if q.isBusNameOf(Device{PCI: &PCI{Address: address}, SubFunction: subFunction}) {
					return name, nil
				}
			}
		}
		return "", nil
	})
	return name
}

// notFound lists each device with what else was seen to name it.
func (h *Host) notFound(ctx context.Context, q query, s search, exclusive bool) error {
	devices := s.read
	if i := slices.IndexFunc(devices, func(d Device) bool { return d.Name == q.device }); s.onePort && i >= 0 {
		var ports []string
		for _, p := range devices[i].Ports {
			ports = append(ports, fmt.Sprint(p.Number))
		}
		return errs.New(os.ErrNotExist, "inventory: %s has no port %d; %s", errs.Printable(q.device), q.port, listChoices("ports", ports))
	}
	if exclusive && h.withSysfs {
		if name := h.nameElsewhere(ctx, q); name != "" {
			return errs.New(os.ErrNotExist, "inventory: %q names the RDMA device %s, which is in another network namespace", q.text, errs.Printable(name))
		}
	}
	items := make([]string, len(devices))
	for i, d := range devices {
		var aliases []string
		for _, p := range d.Ports {
			if p.Netdev != "" {
				aliases = append(aliases, errs.Printable(p.Netdev))
			}
		}
		if d.PCI != nil {
			aliases = append(aliases, d.PCI.Address)
		}
		if d.SubFunction != "" {
			aliases = append(aliases, d.SubFunction)
		}
		if q.guid != 0 && d.NodeGUID != 0 {
			aliases = append(aliases, d.NodeGUID.String())
		}
		items[i] = errs.Printable(d.Name)
		if aliases != nil {
			items[i] += fmt.Sprintf(" (%s)", strings.Join(aliases, ", "))
		}
	}
	return errs.New(os.ErrNotExist, "inventory: no RDMA device has the %s %q; %s", matchTexts[q.match], q.text, listChoices("devices", items))
}
