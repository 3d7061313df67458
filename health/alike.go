package health

import (
	"cmp"

	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on settings that like cards should share.

// usual returns the most common of the devices' values that are not zero, and the greatest of those that tie.
func usual[T cmp.Ordered](devices []*device, valueOf func(*device) T) (best T) {
	var zero T
	counts := make(map[T]int)
	for _, d := range devices {
		if v := valueOf(d); v != zero {
			if counts[v]++; counts[v] > counts[best] || counts[v] == counts[best] && v > best {
				best = v
			}
		}
	}
	return best
}

func firmwareDiffers(f finder) {
	d := f.device
	want, whose := usual(d.peers, func(peer *device) string { return peer.Firmware }), "like cards have"
	if like := d.like; like != nil && like.Firmware != "" && (like.BoardID == d.BoardID || like.BoardID == "") {
		want, whose = like.Firmware, "the good host's has"
	}
	if d.Firmware != "" && want != "" && d.Firmware != want {
		f.report("its firmware is %s, and %s %s; give them one version", errs.Printable(d.Firmware), whose, errs.Printable(want))
	}
}

func mtuDiffers(f finder) {
	d, p := f.device, f.port
	if p.LinkLayer != inventory.LinkLayerEthernet {
		f.cannotTellAnywhere(NoBasis, "the MTU is known only on Ethernet")
		return
	}
	mtuOf := func(other *device) int {
		if same := other.port(p.Number); same.isActive() {
			return same.MTU
		}
		return 0
	}
	want, whose := mtuOf(d.like), "the good host's has"
	if want == 0 {
		want, whose = usual(d.peers, mtuOf), "like cards have"
	}
	if f.has(inventory.PartNetdev) && p.MTU != 0 && want != 0 && p.MTU != want {
		f.report("its RDMA MTU is %d, and %s %d; give %s the MTU of their netdevs", p.MTU, whose, want, errs.Printable(p.Netdev))
	}
}
