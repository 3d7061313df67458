package nlserver

import (
	"encoding/binary"
	"net/netip"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// cmIDAttrs follows fill_res_cm_id_entry.
func cmIDAttrs(run *machine.Run) (attrs []wire.Attr) {
	if run.Port != 0 {
		attrs = append(attrs, wire.U32(nldev.AttrPortIndex, run.Port))
	}
	if run.Listens.IsValid() {
		attrs = append(attrs, wire.U32(nldev.AttrResPS, uint32(rdmanl.PortSpaceTCP)),
			wire.U8(nldev.AttrResState, uint8(rdmanl.CMStateListen)), wire.Attr{Type: nldev.AttrResSrcAddr, Value: sockaddr(run.Listens)})
	}
	return attrs
}

// sockaddr returns a struct sockaddr_storage.
func sockaddr(a netip.AddrPort) []byte {
	family, offset := uint16(10), 8 // AF_INET6
	if a.Addr().Is4() {
		family, offset = 2, 4
	}
	b := make([]byte, 128)
	binary.NativeEndian.PutUint16(b, family)
	binary.BigEndian.PutUint16(b[2:], a.Port())
	copy(b[offset:], a.Addr().AsSlice())
	return b
}
