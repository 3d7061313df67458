package health

import (
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory"
)

// This file has the rules on settings that like cards should share.

func firmwareDiffers(f finder) {
	f.require(inventory.PartPCI)
	d := f.device
	want, whose := d.sameModel.firmware, "others of its model have"
	if good := d.good; good != nil && good.Firmware != "" && (good.BoardID == d.BoardID || good.BoardID == "") {
		want, whose = good.Firmware, "the good host's has"
	}
	if d.Firmware != "" && want != "" && d.Firmware != want {
		f.report("its firmware is %s, and %s %s; give them one version", errs.Printable(d.Firmware), whose, errs.Printable(want))
	}
}

func mtuDiffers(f finder) {
	d, p := f.device, f.port
	want, whose := d.sameModel.ports[p.Number].mtu, "others of its model have"
	if good := d.good.port(p.Number); good.isActive() && good.MTU != 0 {
		want, whose = good.MTU, "the good host's has"
	}
	if p.MTU != 0 && want != 0 && p.MTU != want {
		f.report("its RDMA MTU is %d, and %s %d; give %s the MTU of their netdevs", p.MTU, whose, want, errs.Printable(p.Netdev))
	}
}
