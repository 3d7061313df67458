package nlserver

import (
	"path"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/inventory"
)

func getSys(r *request) ([]wire.Attr, error) {
	return []wire.Attr{
		flag(nldev.AttrSysNetNSMode, !r.machine.Exclusive),
		flag(nldev.AttrSysPrivilegedQKeyMode, r.machine.PrivilegedQKey),
		flag(nldev.AttrSysMonitorMode, true),
		flag(nldev.AttrSysCopyOnFork, true),
	}, nil
}

func setSys(r *request) ([]wire.Attr, error) {
	switch {
	case r.has(nldev.AttrSysNetNSMode):
		return nil, r.machine.SetExclusive(!r.bool(nldev.AttrSysNetNSMode))
	case r.has(nldev.AttrSysPrivilegedQKeyMode):
		r.machine.PrivilegedQKey = r.bool(nldev.AttrSysPrivilegedQKeyMode)
		return nil, nil
	}
	return nil, syscall.EINVAL
}

// getChardev follows nldev_get_chardev and the get_nl_info of each client.
func getChardev(r *request) ([]wire.Attr, error) {
	kind := inventory.NodeKind(r.string(nldev.AttrChardevType))
	if !r.has(nldev.AttrDevIndex) {
		if kind != inventory.NodeRDMACM || r.machine.RDMACM == nil {
			return nil, syscall.EOPNOTSUPP
		}
		return chardevAttrs(*r.machine.RDMACM), nil
	}
	d, err := r.device()
	hasPort := r.has(nldev.AttrPortIndex)
	if err == nil && hasPort {
		_, err = r.port(d)
	}
	if err != nil {
		return nil, err
	}
	for _, node := range d.Info.Nodes {
		switch {
		case node.Kind != kind:
		case kind == inventory.NodeISSM:
			// The kernel never gives an issm node: its issm client keeps no data for any
			// device, so get_port in user_mad.c fails.
		case hasPort != (kind == inventory.NodeUMAD):
			return nil, syscall.EINVAL
		case kind == inventory.NodeUverbs && d.DriverID() != 0:
			return append(chardevAttrs(node), wire.U32(nldev.AttrUverbsDriverID, d.DriverID())), nil
		case node.Port == r.u32(nldev.AttrPortIndex):
			return chardevAttrs(node), nil
		}
	}
	return nil, syscall.EOPNOTSUPP
}

// abiVersions lacks uverbs, whose version is its driver's.
var abiVersions = map[inventory.NodeKind]uint64{inventory.NodeUMAD: 5, inventory.NodeRDMACM: 4}

func chardevAttrs(n inventory.Node) []wire.Attr {
	major, minor := uint64(n.Major), uint64(n.Minor)
	return []wire.Attr{
		wire.U64(nldev.AttrChardev, minor&0xff|major<<8|minor&^0xff<<12), // huge_encode_dev
		wire.U64(nldev.AttrChardevABI, abiVersions[n.Kind]),
		wire.String(nldev.AttrChardevName, path.Base(n.Path)),
	}
}
