package health

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on settings that like cards should share.

// A setting is the firmware, with port 0, or a port's MTU, among the devices of one model.
type setting struct {
	first *device
	port  uint32
}

// usual returns the most common of the values that are not zero among the devices of d's model, and
// the greatest of those that tie. It keeps the result in known.
func usual[T cmp.Ordered](known map[setting]T, d *device, port uint32, valueOf func(*device) T) (best T) {
	if d.sameModel == nil {
		return best
	}
	key := setting{d.sameModel[0], port}
	if value, ok := known[key]; ok {
		return value
	}
	var zero T
	counts := make(map[T]int)
	for _, other := range d.sameModel {
		if v := valueOf(other); v != zero {
			if counts[v]++; counts[v] > counts[best] || counts[v] == counts[best] && v > best {
				best = v
			}
		}
	}
	known[key] = best
	return best
}

func firmwareDiffers(f finder) {
	f.require(inventory.PartPCI)
	d := f.device
	want, whose := usual(f.usualFirmware, d, 0, func(peer *device) string { return peer.Firmware }), "others of its model have"
	if good := d.good; good != nil && good.Firmware != "" && (good.BoardID == d.BoardID || good.BoardID == "") {
		want, whose = good.Firmware, "the good host's has"
	}
	if d.Firmware != "" && want != "" && d.Firmware != want {
		f.report("its firmware is %s, and %s %s; give them one version", errs.Printable(d.Firmware), whose, errs.Printable(want))
	}
}

func mtuDiffers(f finder) {
	d, p := f.device, f.port
	mtuOf := func(other *device) int {
		if same := other.port(p.Number); same.isActive() {
			return same.MTU
		}
		return 0
	}
	want, whose := mtuOf(d.good), "the good host's has"
	if want == 0 {
		want, whose = usual(f.usualMTU, d, p.Number, mtuOf), "others of its model have"
	}
	if p.MTU != 0 && want != 0 && p.MTU != want {
		f.report("its RDMA MTU is %d, and %s %d; give %s the MTU of their netdevs", p.MTU, whose, want, errs.Printable(p.Netdev))
	}
}
